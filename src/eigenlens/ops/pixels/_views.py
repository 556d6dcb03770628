"""Turned and scaled views of one place in an image."""

import cmath
import math

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._pixels import sample_views
from eigenlens.ops.pixels._resize import resize

_SLACK = 1.4  # how much further a view may reach than the one that was planned for


class Surroundings:
    """What views of ``shape`` near (x, y) need, at about ``step`` image pixels to a pixel."""

    def __init__(self, image: Array, x: float, y: float, step: float, shape: Size) -> None:
        reach = _SLACK * step * (math.hypot(*shape) / 2 + 2)
        top, left = (
            int(np.clip(at - reach, 0, n - 1)) for at, n in zip((y, x), image.shape, strict=True)
        )
        part = image[
            top : max(math.ceil(y + reach), top + 1), left : max(math.ceil(x + reach), left + 1)
        ]
        # Sampling alone would alias, so first shrink to about twice the views' detail. A whole
        # factor keeps the scale the same in both directions.
        factor = max(int(step / 2 + 0.5), 1)
        if factor > 1:
            part = np.pad(part, [(0, -n % factor) for n in part.shape], "edge")
            part = resize(part, (part.shape[0] // factor, part.shape[1] // factor))
        self._pixels = np.ascontiguousarray(part, None if part.dtype == np.uint8 else np.float32)
        self._corner, self._scale, self._shape = complex(left, top), 1 / factor, shape

    def view(self, x: float, y: float, step: float, angle: float) -> Array:
        """float32, centred on (x, y), where pixel i covers i to i + 1, and turned clockwise."""
        place = np.array([complex(x, y) - self._corner]), np.array([cmath.rect(step, angle)])
        out = np.empty((1, *self._shape), np.float32)
        sample_views(
            readonly(self._pixels), self._scale, self._scale, *place, np.arange(1), 0.0, out
        )
        return np.asarray(out[0])
