"""A turned and scaled view of a place in an image."""

import cmath
import math

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._pixels import sample_views
from eigenlens.ops.pixels._resize import resize


def turned_view(image: Array, x: float, y: float, step: float, angle: float, shape: Size) -> Array:
    """A float32 view of ``shape``, centred on (x, y), where pixel i covers i to i + 1.

    It has ``step`` image pixels to a pixel, and is turned clockwise by ``angle`` radians.
    """
    reach = step * (math.hypot(*shape) / 2 + 2)
    top, left = (
        int(np.clip(at - reach, 0, n - 1)) for at, n in zip((y, x), image.shape, strict=True)
    )
    part = image[
        top : max(math.ceil(y + reach), top + 1), left : max(math.ceil(x + reach), left + 1)
    ]
    # Sampling alone would alias, so first shrink to about twice the view's detail. A whole
    # factor keeps the scale the same in both directions.
    factor = max(int(step / 2 + 0.5), 1)
    if factor > 1:
        part = np.pad(part, [(0, -n % factor) for n in part.shape], "edge")
        part = resize(part, (part.shape[0] // factor, part.shape[1] // factor))
    pixels = np.ascontiguousarray(part, None if part.dtype == np.uint8 else np.float32)
    place = np.array([complex(x - left, y - top)]), np.array([cmath.rect(step, angle)])
    out = np.empty((1, *shape), np.float32)
    sample_views(readonly(pixels), 1 / factor, 1 / factor, *place, np.arange(1), 0.0, out)
    return np.asarray(out[0])
