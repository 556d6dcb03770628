"""Turned and scaled views of a place in an image."""

import math
from typing import Any

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.kernels._pixels import sample_views
from eigenlens.ops.pixels._resize import resize


def turned_views(image: Array, x: float, y: float, steps: Any, angles: Any, shape: Size) -> Array:
    """float32 views of ``shape``, centred on (x, y), where pixel i covers i to i + 1.

    A view has ``steps[v]`` image pixels to a pixel, and is turned clockwise by ``angles[v]``
    radians. The steps of one call should be within a factor of two.
    """
    steps, angles = np.atleast_1d(steps), np.atleast_1d(angles)
    reach = steps.max() * (math.hypot(*shape) / 2 + 2)
    top, left = (
        int(np.clip(at - reach, 0, n - 1)) for at, n in zip((y, x), image.shape, strict=True)
    )
    part = image[
        top : max(math.ceil(y + reach), top + 1), left : max(math.ceil(x + reach), left + 1)
    ]
    # Sampling alone would alias, so first shrink to about twice the views' detail. A whole
    # factor keeps the scale the same in both directions.
    factor = max(int(steps.min() / 2 + 0.5), 1)
    if factor > 1:
        part = np.pad(part, [(0, -n % factor) for n in part.shape], "edge")
        part = resize(part, (part.shape[0] // factor, part.shape[1] // factor))
    axes = np.column_stack([steps * np.cos(angles), steps * np.sin(angles)]) / factor
    out = np.empty((len(axes), *shape), np.float32)
    sample_views(
        np.array(part, np.float32, order="C"), (x - left) / factor, (y - top) / factor, axes, out
    )
    return out
