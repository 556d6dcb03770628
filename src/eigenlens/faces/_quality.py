"""Pictures that must never be given a name, whatever they score."""

import numpy as np

from eigenlens._types import Array
from eigenlens.ops.pixels._resize import own_white

_SMALLEST_SIDE = 24


def fault_of(crop: Array) -> str | None:
    """ "too small", "blank", "noise", or None for a picture that could show a face."""
    if min(crop.shape) < _SMALLEST_SIDE:
        return "too small"
    values = crop[:: max(len(crop) // 64, 1)].astype(np.float32)
    spread = float(values.var())
    if spread < (own_white(crop) / 500) ** 2:
        return "blank"
    # Independent neighbours differ by twice the variance; those of a photo, by far less.
    return "noise" if np.square(np.diff(values, axis=1)).mean() > 1.6 * spread else None
