"""The answer of `defects`: its map and its boxes, at the picture's own size."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import ndimage

from eigenlens._answer import Answer, Box
from eigenlens._types import Array, Size
from eigenlens.ops.pixels._resize import cast_pixels, resize

GOOD, DEFECT = "good", "defect"


@dataclass(frozen=True)
class Inspection(Answer):
    """Holds the map coarsely, and enlarges it when it is asked for, so that answers stay small."""

    coarse: Array = field(kw_only=True, repr=False, compare=False)
    size: Size = field(kw_only=True, repr=False)

    @property
    def map(self) -> Array:
        return np.array(resize(self.coarse, self.size))

    def overlay(self, size: Size) -> Array:
        """Clear up to 70% of the threshold, yellow at the threshold, and orange from twice that."""
        shares = resize(self.coarse / np.float32(self.threshold), size)
        channels = [255, 255, 255], [230, 210, 110], [60, 0, 0], [0, 120, 170]
        table = [np.interp(np.linspace(0, 2, 256), [0.7, 1, 2], own) for own in channels]
        return np.column_stack(table).astype(np.uint8)[cast_pixels(shares * 127.5, np.uint8)]

    def within(self, size: Size) -> Self:
        """A flaw has a peak above the threshold. Its box holds the upper half of that peak."""
        assert self.threshold
        boxes, scale = [], np.divide(size, self.coarse.shape)
        if self.label == DEFECT:
            usual = min(float(np.median(self.coarse)), self.threshold / 2)
            flaws = ndimage.label(self.coarse > 0.9 * self.threshold, np.ones((3, 3)))[0]
            peaks = []
            for number, area in enumerate(ndimage.find_objects(flaws), 1):
                values = np.where(flaws[area] == number, self.coarse[area], 0)
                if (peak := values.max()) > self.threshold:
                    cells = np.argwhere(values > (peak + usual) / 2) + [s.start for s in area]
                    corners = np.rint(scale * [cells.min(0), cells.max(0) + 1]).astype(int)
                    (top, left), (bottom, right) = corners.tolist()
                    peaks.append((peak, Box(left, top, right - left, bottom - top)))
            boxes = [box for _, box in sorted(peaks, reverse=True)]
        return replace(self, size=size, boxes=boxes)
