"""Dense features: what is round each cell of a picture, at several scales.

They are the pooled responses of eigenfilters, which are the principal axes of the training
pictures' patches, and of fixed filters for lines, spots and edges.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eigenlens._messages import InputError
from eigenlens._types import Array, Size
from eigenlens.kernels._cells import blur_cells
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._convolve import LANES, pool_responses

CELL, N_LEVELS, N_FILTERS, SIDE = 8, 4, 32, 5
N_ENERGIES = 52  # of a level's features. Its colour, and that less its surroundings', follow.
REACH = 7  # in cells: no pixel further away changes a feature
_N_PEAKS = (N_ENERGIES - N_FILTERS) // 2
_OPPONENTS = np.array([[1 / 3, 0.5, -0.25], [1 / 3, 0, 0.5], [1 / 3, -0.5, -0.25]], np.float32)
_GRAIN = 1e-5  # the variance that rounding to 8 bits adds to a pixel's logarithm
_FLOOR = 0.15  # of a pooled response, in which good pictures have a deviation of 1
_N_PATCHES = 16_000


@cache
def _gaussian(sigma: float) -> Array:
    reach = math.ceil(2 * sigma - 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.asarray(weights / weights.sum(), np.float32)


def blur(cells: Array, sigma: float) -> Array:
    """A Gaussian blur of (rows, columns) or (rows, columns, features), cut at 2 sigma."""
    grid = np.ascontiguousarray(np.atleast_3d(cells), np.float32)
    blur_cells(readonly(grid), _gaussian(sigma), out := np.empty_like(grid))
    return out.reshape(cells.shape)


def cell_grid(shape: tuple[int, ...]) -> Size:
    """The last cell overlaps its neighbour if need be. Padding would be taken for a flaw."""
    return -(-shape[0] // CELL), -(-shape[1] // CELL)


def shadow_offset(images: Sequence[Array]) -> float:
    return float(np.mean([image.mean() for image in images]) / 4 + 2)


def pyramid(pixels: Array, offset: float, n_levels: int = N_LEVELS) -> list[Array]:
    """Logarithms in opponent channels, so that exposure only shifts them, and gain drops out.

    ``offset`` keeps the shadows' noise down. The first level has only brightness, since JPEG and
    most sensors keep no colour at that size.
    """
    planes = np.moveaxis(np.atleast_3d(pixels), 2, 0).astype(np.float32, order="C")
    np.log(np.add(planes, offset, out=planes), out=planes)
    if len(planes) == 3:
        planes = np.tensordot(_OPPONENTS.T, planes, 1)
    levels = [planes[:1]]
    for _ in range(n_levels - 1):
        planes = planes[:, :-1:2] + planes[:, 1::2]
        levels.append(planes := (planes[..., :-1:2] + planes[..., 1::2]) / 4)
    return [np.moveaxis(level, 0, 2) for level in levels]


def _fixed_filters() -> Array:
    """Lines at eight angles, two spots and two edges."""
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE // 2
    square, angles = x**2 + y**2, np.arange(8)[:, None, None] * np.pi / 8
    window, lines = np.exp(-square / 12), np.exp(-((x * np.cos(angles) + y * np.sin(angles)) ** 2))
    lines = window * (lines - np.average(lines, (1, 2), window, keepdims=True))
    spots = [spot - spot.mean() for spot in (np.exp(-square), np.exp(-square / 3))]
    return np.array([*lines, *spots, x * np.exp(-square / 4), y * np.exp(-square / 4)])


def _large_enough(level: Array, least: int) -> Array:
    """Only a tiny level is padded, since a seam in a pattern is taken for a flaw."""
    missing = [(0, max(least - n, 0)) for n in level.shape[:2]]
    return np.pad(level, [*missing, (0, 0)], "edge") if min(level.shape[:2]) < least else level


def learn_filters(levels: Sequence[Array], random: np.random.Generator) -> Array:
    """From one level of some pictures. The result is (taps, `N_FILTERS`)."""
    samples = []
    for level in levels:
        every = sliding_window_view(_large_enough(level, SIDE), (SIDE, SIDE), (0, 1))
        places = (random.integers(n, size=_N_PATCHES // len(levels)) for n in every.shape[:2])
        samples.append(np.moveaxis(every[*places], 1, 3))
    patches = np.concatenate(samples, dtype=float)
    rows = (patches - patches.mean((1, 2), keepdims=True)).reshape(len(patches), -1)
    covariance = rows.T @ rows / len(rows)
    fixed = _fixed_filters()[..., None] * (np.arange(patches.shape[3]) == 0)
    axes = np.linalg.eigh(covariance)[1].T[::-1].reshape(-1, *patches.shape[1:])
    filters = np.concatenate([fixed, axes - axes.mean((1, 2), keepdims=True)])[:N_FILTERS]
    filters = filters.reshape(N_FILTERS, -1).T
    return np.asarray(filters / np.sqrt((filters * (covariance @ filters)).sum(0) + _GRAIN), "f")


def learn_all_filters(
    pyramids: Sequence[Sequence[Array]], random: np.random.Generator
) -> list[Array]:
    return [learn_filters(levels, random) for levels in zip(*pyramids, strict=True)]


STORED_FILTERS = {
    "offset_": "number",
    "fine_filters_": "float patch filter",
    "filters_": "float coarser tap filter",
}


def restored_filters(fields: dict[str, Any]) -> tuple[float, list[Array], int]:
    """The offset, each level's filters, and the number of channels. Kernels check no bounds."""
    offset, fine, coarser = (fields[name] for name in STORED_FILTERS)
    n_channels = 1 if coarser.shape[1] == SIDE**2 else 3
    expected = (SIDE**2, N_FILTERS), (N_LEVELS - 1, SIDE**2 * n_channels, N_FILTERS)
    if (fine.shape, coarser.shape) != expected or offset <= 0:
        raise InputError("the filters are damaged")
    return offset, [own.astype(np.float32) for own in (fine, *coarser)], n_channels


def cell_features(levels: Sequence[Array], filters: Sequence[Array]) -> Array:
    """(`N_LEVELS`, rows, columns, features), on the grid that `cell_grid` gives."""
    (rows, columns), (height, width, n_channels) = cell_grid(levels[0].shape), levels[-1].shape
    colour = levels[-1][
        np.ix_(np.arange(rows).clip(0, height - 1), np.arange(columns).clip(0, width - 1))
    ]
    out = np.empty((N_LEVELS, rows, columns, N_ENERGIES + 2 * n_channels), np.float32)
    pooled = np.empty((rows, columns, N_ENERGIES), np.float32)
    for index, (level, own) in enumerate(zip(levels, filters, strict=True)):
        blocks = np.moveaxis(own.reshape(SIDE, -1, N_FILTERS // LANES, LANES), 2, 0)
        side = CELL >> index
        pixels = np.ascontiguousarray(_large_enough(level, side + SIDE - 1))[None]
        pool_responses(pixels, np.ascontiguousarray(blocks), side, _N_PEAKS, pooled)
        # A coarse level has few pixels in a cell, so it takes more from the neighbours.
        energies = blur(pooled, 0.75 if index < 2 else 1) + np.float32(_FLOOR)
        surroundings = blur(colour, 1 + 0.8 * index)
        parts = np.log(energies, out=energies), colour, colour - surroundings
        np.concatenate(parts, 2, out=out[index])
    return out
