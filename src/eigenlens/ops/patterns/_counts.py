"""What all histograms share: their checks, masks and norms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._types import Array
from eigenlens.ops._arrays import as_stack, has_masked
from eigenlens.ops.patterns._levels import Level

NORMS = ("l1", "sqrt", "count")


def normalize_counts(counts: Array, norm: str) -> Array:
    """Apply a norm along the last axis."""
    if norm == "count":
        return counts
    shares = counts.astype(np.float32)
    shares /= np.maximum(counts.sum(-1, keepdims=True), 1).astype(np.float32)
    return np.sqrt(shares, out=shares) if norm == "sqrt" else shares


def check_grids(shape: tuple[int, ...], levels: Sequence[Level]) -> None:
    for rows, columns in (level.grid for level in levels):
        if shape[0] < rows or shape[1] < columns:
            raise InputError(
                f"A {rows} x {columns} grid needs at least that many pixels, got a "
                f"{shape[0]} x {shape[1]} image. Enlarge the image or use a coarser grid."
            )


def check_mask(mask: Any, shape: tuple[int, ...]) -> None:
    if tuple(np.shape(mask)) not in (shape, shape[-2:]):
        raise InputError(f"Expected a mask of shape {shape[-2:]}, got {np.shape(mask)}.")


def split_masked(images: Any, mask: Any) -> tuple[Any, Any]:
    """A masked array as plain values, and a ``mask`` that also leaves out what it hides."""
    mask = np.ma.filled(mask, False) if has_masked(mask) else mask
    if not has_masked(images):
        return images, mask
    as_stack([np.ma.filled(image, 0) for image in images])  # checks all but the hidden values
    masked = np.ma.array(images, copy=True)
    values, hidden = masked.data, np.ma.getmaskarray(masked)
    for index in np.ndindex(values.shape[:-2]):
        _fill_gaps(values[index], hidden[index])
    if mask is None:
        return values, ~hidden
    check_mask(mask, values.shape)
    return values, ~hidden & np.asarray(mask, bool)


def _fill_gaps(image: Array, hidden: Array) -> None:
    """Hidden pixels are still neighbours, so marks such as NaN and -9999 become the median."""
    if hidden.all():
        image[:] = 0
    elif image.dtype != np.uint8:
        shown = image[~hidden]
        low, high = np.float64(shown.min()), np.float64(shown.max())
        image[~((2 * low - high <= image) & (image <= 2 * high - low))] = np.median(shown)


def hide_masked(bins: Array, mask: Array, n_bins: int) -> Array:
    """Send masked pixels to one more bin, which the caller drops."""
    return np.where(mask, bins, np.uint32(n_bins))
