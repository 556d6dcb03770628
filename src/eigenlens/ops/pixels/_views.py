"""Small turned and scaled views of an image, which do not alias."""

import cmath
import math

import numpy as np
from PIL import Image

from eigenlens._types import Array, Size
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._pixels import sample_views
from eigenlens.ops.pixels._resize import resize

_SLACK = 1.4  # how much further a view may reach than the one that was planned for


def warp(image: Array, centre: complex, step: complex, shape: Size) -> Array:
    """A float32 view of a uint8 or float32 image, with or without channels. It may alias.

    ``centre`` is x + iy, where pixel i covers i to i + 1. ``step`` leads to a row's next pixel.
    """
    if image.ndim == 3:
        return np.dstack([warp(plane, centre, step, shape) for plane in np.moveaxis(image, 2, 0)])
    out, (centres, steps) = np.empty((1, *shape), np.float32), np.array([[centre], [step]], complex)
    pixels = readonly(np.ascontiguousarray(image))
    sample_views(pixels, 1.0, 1.0, centres, steps, np.arange(1), np.inf, out)
    return np.asarray(out[0])


class Pyramid:
    """``levels`` begin ``shrink`` times smaller than the uint8 image, and go down by √2.

    They end before a side is under ``least`` pixels.
    """

    def __init__(self, image: Array, shrink: float, least: float) -> None:
        self.size = complex(*image.shape[::-1])
        self.levels: list[Array] = []
        self.image = level = np.ascontiguousarray(image)
        self._all = [level]
        while shrink > 2 ** len(self._all) * 1.2 and min(level.shape) > 1:
            self._all.append(level := np.asarray(Image.fromarray(level).reduce(2)))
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


class Surroundings:
    """The part of an image round (x, y), shrunk for views of ``shape`` and about this ``step``.

    A step is the distance, in the image's pixels, between two pixels of a view.
    """

    def __init__(self, image: Array, x: float, y: float, step: float, shape: Size) -> None:
        reach = _SLACK * step * (math.hypot(*shape) / 2 + 2)
        top = int(np.clip(y - reach, 0, image.shape[0] - 1))
        left = int(np.clip(x - reach, 0, image.shape[1] - 1))
        bottom, right = max(math.ceil(y + reach), top + 1), max(math.ceil(x + reach), left + 1)
        part = image[top:bottom, left:right]
        # Sampling alone would alias, so first shrink to about twice the views' detail. A whole
        # factor keeps the scale the same in both directions.
        factor = max(int(step / 2 + 0.5), 1)
        if factor > 1:
            part = np.pad(part, [(0, -n % factor) for n in part.shape], "edge")
            part = resize(part, (part.shape[0] // factor, part.shape[1] // factor))
        dtype = np.uint8 if part.dtype == np.uint8 else np.float32
        self._pixels = readonly(np.ascontiguousarray(part, dtype))
        self._corner, self._scale, self._shape = complex(left, top), 1 / factor, shape

    def view(self, x: float, y: float, step: float, angle: float) -> Array:
        """float32, centred on (x, y), where pixel i covers i to i + 1, and turned clockwise."""
        place = np.array([complex(x, y) - self._corner]), np.array([cmath.rect(step, angle)])
        out = np.empty((1, *self._shape), np.float32)
        sample_views(self._pixels, self._scale, self._scale, *place, np.arange(1), 0.0, out)
        return np.asarray(out[0])
