"""The descriptor of the ``faces`` recipe: local patterns of an evenly lit face, folded in half."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.ops.patterns._operator import make_operator
from eigenlens.ops.patterns._variants import ternary_codes
from eigenlens.ops.pixels._cells import count_cells, pool_softly
from eigenlens.ops.pixels._grey import smooth
from eigenlens.ops.pixels._resize import as_8_bit_floats

_BLOCK = 4
_DEAD_ZONE = 0.4
_FREQUENCIES = ((0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (2, 2))  # down, across


class Channel(NamedTuple):
    title: str
    codes: tuple[Array, ...]
    mirror_bins: Array  # the bin that each bin becomes in a mirror
    grid: Size


@cache
def _mirrored_u2() -> Array:
    operator, codes = make_operator(mapping="u2"), np.arange(256)
    mirrored = sum(((codes >> point) & 1) << ((4 - point) % 8) for point in range(8))
    table = np.empty(operator.n_bins, np.intp)
    table[operator.map(codes)] = operator.map(np.asarray(mirrored))
    return table


@cache
def _cosine_filters(size: int, length: int) -> Array:
    """Three matrices that filter a line by a cosine of 0, 1 and 2 half waves."""
    taps = np.cos(np.pi * np.outer(range(3), np.arange(length) + 0.5) / length)
    sources = np.clip(np.arange(size)[:, None] + np.arange(length) - length // 2, 0, size - 1)
    return np.array(np.einsum("kt,its->kis", taps, np.eye(size)[sources]), np.float32, order="C")


def _cosine_codes(stack: Array, length: int) -> Array:
    """One bit for the sign of each of eight separable cosine filters."""
    down, across = (_cosine_filters(size, length) for size in stack.shape[1:])
    filtered = [matrix @ stack for matrix in down]
    codes = np.zeros(stack.shape, np.uint8)
    for bit, (rows, columns) in enumerate(_FREQUENCIES):
        # The margin keeps rounding noise in a flat patch from setting bits.
        codes |= (filtered[rows] @ across[columns].T > 1e-3).view(np.uint8) * np.uint8(1 << bit)
    return codes


def channels(stack: Array) -> Iterator[Channel]:
    logs = np.log(as_8_bit_floats(stack) + 4)
    logs -= logs.max((1, 2), keepdims=True)  # a flat image becomes exactly zero
    soft = smooth(logs, 0.7)
    band = soft - smooth(logs, 3)
    # Dividing by the local contrast gives shadowed and lit parts the same say.
    even = band / (smooth(np.abs(band), 4) + 0.005)
    for radius, grid in ((3, (10, 8)), (5, (8, 6))):
        codes = ternary_codes(even, make_operator(8, radius, "u2"), _DEAD_ZONE)
        yield Channel(f"Ternary\nradius {radius}", codes, _mirrored_u2(), grid)
    odd_across = sum(1 << bit for bit, (_, columns) in enumerate(_FREQUENCIES) if columns % 2)
    for source, length, grid in ((soft, 7, (10, 8)), (even, 11, (6, 4))):
        codes_only = (_cosine_codes(source, length),)
        yield Channel(
            f"Cosine signs\n{length} x {length}", codes_only, np.arange(256) ^ odd_across, grid
        )


def _folded_cells(codes: Array, channel: Channel) -> Array:
    blocks = codes.shape[1] // _BLOCK, codes.shape[2] // _BLOCK
    cells = np.sqrt(
        pool_softly(count_cells(codes, len(channel.mirror_bins), blocks, np.uint8), channel.grid)
    )
    half = channel.grid[1] // 2
    return np.asarray(cells[:, :, :half] + cells[:, :, : half - 1 : -1][..., channel.mirror_bins])


def face_features(stack: Array) -> Array:
    """A unit vector for each crop, the same for its mirror image; zeros for a flat crop."""
    parts = []
    for channel in channels(stack):
        cells = np.concatenate([_folded_cells(codes, channel) for codes in channel.codes], -1)
        cells -= cells.mean((1, 2), keepdims=True)  # what is everywhere says little about who it is
        rows = cells.reshape(len(stack), -1)
        lengths = np.sqrt(np.square(rows).sum(1, keepdims=True))
        parts.append(rows * np.where(lengths > 1e-2, 0.5 / np.maximum(lengths, 1e-2), 0))
    features = np.concatenate(parts, 1)
    features[np.ptp(stack.reshape(len(stack), -1), 1) == 0] = 0
    return features
