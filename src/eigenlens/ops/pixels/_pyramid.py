"""An image at ever smaller sizes, and small turned views of it that do not alias."""

import math

import numpy as np
from PIL import Image

from eigenlens._types import Array
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._pixels import sample_views
from eigenlens.ops.pixels._resize import resize


class Pyramid:
    """``levels`` begin ``shrink`` times smaller than the uint8 image, and go down by √2.

    They end before a side is under ``least`` pixels.
    """

    def __init__(self, image: Array, shrink: float, least: float) -> None:
        self.size = complex(*image.shape[::-1])
        self.levels: list[Array] = []
        self._all = [level := np.ascontiguousarray(image)]
        picture = Image.fromarray(level)
        while shrink > 2 ** len(self._all) * 1.2 and min(picture.size) > 1:
            picture = picture.reduce(2)
            self._all.append(level := np.asarray(picture))
        while min(image.shape) / shrink >= least:
            level = resize(level, (round(len(image) / shrink), round(image.shape[1] / shrink)))
            self.levels.append(level)
            self._all += self.levels[-1:] if shrink > 1 else []
            shrink *= math.sqrt(2)
        self._shrinks = np.array([len(image) / len(level) for level in self._all])

    def views(self, centres: Array, steps: Array, side: int) -> Array:
        """Square float32 views. A place is x + iy, and a step leads to the next pixel of a row."""
        chosen = np.maximum(np.searchsorted(self._shrinks, np.abs(steps)) - 1, 0)
        out = np.empty((len(centres), side, side), np.float32)
        for index in set(chosen.tolist()):
            level, which = self._all[index], np.flatnonzero(chosen == index)
            scale = level.shape[1] / self.size.real, level.shape[0] / self.size.imag
            sample_views(readonly(level), *scale, centres, steps, which, 1.5, out)
        return out
