"""Histograms of images that are in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._machine import require_memory
from eigenlens._settings import check_choice
from eigenlens._types import Array, Images
from eigenlens.ops.patterns._counts import (
    NORMS,
    check_grids,
    check_mask,
    hide_masked,
    normalize_counts,
)
from eigenlens.ops.patterns._levels import Coder, Level
from eigenlens.ops.patterns._tiled_histograms import describe_tiled
from eigenlens.ops.pixels._batches import for_batches
from eigenlens.ops.pixels._cells import count_cells, count_dtype

_TILED_FROM = 1 << 22  # pixels, past which a whole image of floats takes too much memory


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
        if stack[0].size > _TILED_FROM:
            own = None if mask is None else mask[span]
            out[span] = describe_tiled(stack, levels, norm, own, None, "cpu")
            return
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
