"""Counts bins over a grid of cells."""

from functools import lru_cache
from typing import Any

import numpy as np

from eigenlens._device import on_gpu_call
from eigenlens._types import Array, Size
from eigenlens.kernels import _gpu
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._pixels import count_bins


@lru_cache(maxsize=256)
def cell_of_pixel(length: int, n_cells: int) -> Array:
    """Cell i runs from ``i * length // n_cells``, so no pixel is left out and finer grids nest."""
    edges = np.arange(n_cells + 1) * length // n_cells
    return readonly(np.repeat(np.arange(n_cells, dtype=np.uint64), np.diff(edges)))


def count_cells(bins: Array, n_bins: int, grid: Size, dtype: Any = np.uint32) -> Array:
    """Histograms ``(n_images, rows, columns, n_bins)`` of a stack of bin numbers."""
    rows, columns = cell_of_pixel(bins.shape[1], grid[0]), cell_of_pixel(bins.shape[2], grid[1])
    counts = np.zeros((len(bins), *grid, n_bins), dtype)
    add_counts(bins, rows, columns, counts)
    return counts


def add_counts(bins: Array, row_cells: Array, column_cells: Array, counts: Array) -> None:
    """Add pixels to contiguous histograms, given the cell of each of their rows and columns."""
    n_columns, n_bins = counts.shape[2:]
    starts = row_cells * (n_columns * n_bins), column_cells * n_bins
    _count_bins(bins, *starts, counts.reshape(len(counts), -1))


@on_gpu_call(_gpu.count_bins)
def _count_bins(bins: Array, row_starts: Array, column_starts: Array, counts: Array) -> None:
    count_bins(readonly(np.ascontiguousarray(bins)), row_starts, column_starts, counts)


@lru_cache(maxsize=64)
def soft_cells(n_blocks: int, n_cells: int) -> Array:
    """``(n_cells, n_blocks)`` weights of overlapping Gaussian cells along one axis.

    A feature that moves a little then changes the cells a little, where a hard edge would jump.
    """
    gaps = (np.arange(n_blocks) + 0.5) * n_cells / n_blocks - (np.arange(n_cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (gaps / 0.4) ** 2)
    weights[weights < 1e-4] = 0  # denormal numbers would slow the products down
    return readonly((weights / weights.sum(1, keepdims=True)).astype(np.float32))


def pool_softly(blocks: Array, grid: Size) -> Array:
    """Average ``(n, block rows, block columns, channels)`` over a grid of `soft_cells`."""
    n_images, n_rows, n_columns, n_channels = blocks.shape
    down, across = soft_cells(n_rows, grid[0]), soft_cells(n_columns, grid[1])
    rows = down @ blocks.reshape(n_images, n_rows, -1).astype(np.float32, copy=False)
    return np.asarray(across @ rows.reshape(n_images, -1, n_columns, n_channels))
