"""Histograms of images that are in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._machine import require_memory
from eigenlens._settings import check_choice
from eigenlens._types import Array, Images
from eigenlens.ops.patterns._levels import Coder, Level
from eigenlens.ops.pixels._batches import for_batches
from eigenlens.ops.pixels._cells import count_cells, count_dtype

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


def hide_masked(bins: Array, mask: Array, n_bins: int) -> Array:
    """Send masked pixels to one more bin, which the caller drops."""
    return np.where(mask, bins, np.uint32(n_bins))


def describe(
    images: Images, levels: Sequence[Level], norm: str, mask: Any = None, n_jobs: int | None = None
) -> Array:
    """The joined histograms of checked images, one row each."""
    check_choice("norm", norm, NORMS)
    shapes = {images.shape[1:]} if isinstance(images, np.ndarray) else {i.shape for i in images}
    for shape in shapes:
        check_grids(shape, levels)
        if mask is not None:
            check_mask(mask, (len(images), *shape))
            mask = np.broadcast_to(np.asarray(mask, bool), (len(images), *shape))
    counter = np.result_type(*{count_dtype(s, level.grid) for s in shapes for level in levels})
    dtype = counter if norm == "count" else np.dtype(np.float32)
    length = sum(level.size for level in levels)
    require_memory(
        len(images) * length * dtype.itemsize,
        f"{len(images):,} histograms of {length:,} values",
        "Use mapping='u2', a coarser grid or fewer images at a time.",
    )
    out = np.empty((len(images), length), dtype)
    # Narrow counters pay only where they are the result; one type for the rest compiles less.
    counter = counter if norm == "count" else np.promote_types(counter, np.uint32)

    def fill(stack: Array, span: slice) -> None:
        coded: dict[Coder, list[Array]] = {}
        start = 0
        for level in levels:
            if level.coder not in coded:
                coded = {level.coder: level.coder.bins(stack)}
            n_bins = level.coder.n_bins
            for bins in coded[level.coder]:
                shown = bins if mask is None else hide_masked(bins, mask[span], n_bins)
                counts = count_cells(shown, n_bins + (mask is not None), level.grid, counter)
                values = normalize_counts(counts[..., :n_bins], norm).reshape(len(stack), -1)
                out[span, start : start + values.shape[1]] = values
                start += values.shape[1]

    if len(images):
        for_batches(fill, images, n_jobs)
    return out
