"""Histograms of images that are counted tile by tile."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from eigenlens._device import is_on_gpu, like, may_use_gpu, namespace, to_device
from eigenlens._errors import InputError
from eigenlens._machine import require_memory
from eigenlens._parallel import limit_threads
from eigenlens._settings import check_choice
from eigenlens._types import Array, Size
from eigenlens.ops._arrays import check_image_shape
from eigenlens.ops.patterns._counts import (
    NORMS,
    check_grids,
    check_mask,
    hide_masked,
    normalize_counts,
)
from eigenlens.ops.patterns._levels import Coder, Level
from eigenlens.ops.pixels._cells import add_counts, cell_of_pixel, count_dtype
from eigenlens.ops.pixels._tiles import Tile, is_lazy, map_tiles

Cells = tuple[Coder, Array, Array]
"""What to count, and the cell of each row and of each column."""


@may_use_gpu
def _count_tile(
    plan: Sequence[Cells],
    means: dict[Coder, Array],
    device: str,
    stack: Array,
    tile: Tile,
    mask: Array | None,
) -> list[Array]:
    """For each level, counts (images, channels, rows, columns, bins) of the cells that are met."""
    results, given = [], stack
    stack = to_device(stack, device)
    mask = None if mask is None else like(mask, stack)
    coded: dict[Coder, list[Array]] = {}
    for coder, row_cells, column_cells in plan:
        if coder not in coded:
            own = means[coder][tile.place[0]] if coder in means else None
            coded = {coder: [bins[tile.inner] for bins in coder.bins(stack, own)]}
        rows, columns = (c - c[0] for c in (row_cells[tile.place[1]], column_cells[tile.place[2]]))
        shape = len(stack), int(rows[-1]) + 1, int(columns[-1]) + 1, coder.n_bins + 1
        counts = namespace(stack).zeros((coder.n_channels, *shape), np.uint32)
        for bins, channel in zip(coded[coder], counts, strict=True):
            shown = bins if mask is None else hide_masked(bins, mask, coder.n_bins)
            add_counts(shown, rows, columns, channel)
        results.append(like(counts[..., :-1].swapaxes(0, 1), given))
    return results


def _tile_totals(coders: Sequence[Coder], stack: Array, tile: Tile, _: Any) -> list[Array]:
    return [coder.totals(stack, tile.inner) for coder in coders]


def _counted_parts(images: Any, plan: Sequence[Cells], mask: Any, device: str) -> Any:
    """Patterns that compare with means of the whole image take a pass for those first."""
    halo = max(coder.halo for coder, _, _ in plan)
    means: dict[Coder, Array] = {}
    plain = all(coder.pattern == "binary" and not coder.smoothing for coder, _, _ in plan)
    shrink = 1 if plain else 2  # the others take 8 bytes a pixel, some of them twice
    if coders := list({coder: None for coder, _, _ in plan if coder.uses_means}):
        for tile, totals in map_tiles(partial(_tile_totals, coders), images, halo, None, shrink):
            for coder, sums in zip(coders, totals, strict=True):
                blank = np.zeros((math.prod(images.shape[:-2]), sums.shape[1]))
                means.setdefault(coder, blank)[tile.place[0]] += sums
    means = {coder: sums / math.prod(images.shape[-2:]) for coder, sums in means.items()}
    return map_tiles(partial(_count_tile, plan, means, device), images, halo, mask, shrink)


def _count(
    images: Any,
    plan: Sequence[Cells],
    dtype: Any,
    norm: str,
    mask: Any,
    n_jobs: int | None,
    device: str,
) -> list[Array]:
    check_choice("norm", norm, NORMS)
    for coder, _, _ in plan:
        coder.check_runs_on("cuda" if is_on_gpu(images) else device)
    if mask is not None:
        mask = to_device(mask, "cpu") if is_lazy(mask) or is_on_gpu(mask) else np.asarray(mask)
        check_mask(mask, images.shape)
    n_images = math.prod(images.shape[:-2])
    shapes = [
        (n_images, c.n_channels, int(rows[-1]) + 1, int(columns[-1]) + 1, c.n_bins)
        for c, rows, columns in plan
    ]
    require_memory(
        12 * sum(map(math.prod, shapes)), "These histograms", "Use larger cells or mapping='riu2'."
    )
    totals = [namespace(images).zeros(shape, dtype) for shape in shapes]
    with limit_threads(n_jobs):
        for tile, results in _counted_parts(images, plan, mask, device):
            for total, counts, (_, rows, columns) in zip(totals, results, plan, strict=True):
                top, left = int(rows[tile.place[1].start]), int(columns[tile.place[2].start])
                cells = total[
                    tile.place[0], :, top : top + counts.shape[2], left : left + counts.shape[3]
                ]
                cells += counts.astype(dtype)
    return [normalize_counts(total, norm) for total in totals]


def describe_tiled(
    images: Any, levels: Sequence[Level], norm: str, mask: Any, n_jobs: int | None, device: str
) -> Array:
    check_image_shape(images.shape)
    height, width = images.shape[-2:]
    check_grids((height, width), levels)
    plan = [
        (lv.coder, cell_of_pixel(height, lv.grid[0]), cell_of_pixel(width, lv.grid[1]))
        for lv in levels
    ]
    dtype = np.result_type(*(count_dtype(images.shape, level.grid) for level in levels))
    parts = _count(images, plan, dtype, norm, mask, n_jobs, device)
    rows = [p.reshape(*images.shape[:-2], lv.size) for p, lv in zip(parts, levels, strict=True)]
    return np.concatenate(rows, -1)


def describe_patches(
    image: Any,
    patch: Size,
    levels: Sequence[Level],
    norm: str,
    mask: Any,
    n_jobs: int | None,
    device: str,
) -> Array:
    if len(image.shape) != 2 or 0 in image.shape:
        raise InputError(f"Expected one grey image (height, width), got shape {image.shape}.")
    rows, columns = (
        np.arange(n, dtype=np.uint64) // side for n, side in zip(image.shape, patch, strict=True)
    )
    plan = [(level.coder, rows, columns) for level in levels]
    parts = _count(image, plan, np.min_scalar_type(patch[0] * patch[1]), norm, mask, n_jobs, device)
    return np.concatenate([channel for part in parts for channel in part[0]], -1)
