"""Pictures that must never be given a name, whatever they score."""

from collections.abc import Sequence

import numpy as np

from eigenlens._types import Array
from eigenlens.ops.pixels._depth import as_8_bit_floats

SMALLEST_SIDE = 24


def smallest_side_for(training: Sequence[Array]) -> int | None:
    """A lower limit than usual, for a set whose crops are all tiny, as in textbooks."""
    typical = int(np.median([min(image.shape) for image in training]))
    return max(2 * typical // 3, 1) if typical < SMALLEST_SIDE else None


def fault_of(crop: Array, smallest_side: int) -> str | None:
    """ "too small", "blank", "noise", or None for a picture that could show a face."""
    if min(crop.shape) < smallest_side:
        return "too small"
    values = as_8_bit_floats(crop[None, :: max(len(crop) // 64, 1)])[0]
    spread = float(values.var())
    if spread < (255 / 500) ** 2:
        return "blank"
    # Independent neighbours differ by twice the variance; those of a photo, by far less.
    return "noise" if np.square(np.diff(values, axis=1)).mean() > 1.6 * spread else None
