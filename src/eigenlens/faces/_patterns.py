"""Local patterns of evenly lit faces, counted round landmarks or in a fixed grid."""

from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.kernels._face_codes import count_round_points, filter_signs, gradients, slope_codes
from eigenlens.ops.patterns._lbp import make_operator
from eigenlens.ops.patterns._variants import ternary_codes
from eigenlens.ops.pixels._cells import count_cells, pool_softly
from eigenlens.ops.pixels._grey import smooth, with_border
from eigenlens.ops.pixels._picture import as_8_bit_floats

_DEAD_ZONE = 0.4
_FREQUENCIES = ((0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (2, 2))  # down, across
_ODD_ACROSS = sum(1 << bit for bit, (_, columns) in enumerate(_FREQUENCIES) if columns % 2)
GRID_SIZE, GRID_VALUES = (80, 64), 20_864  # the crop that the filters suit, and what it gives
_BLOCK = 4
_GRIDS = (10, 8), (8, 6), (10, 8), (6, 4)


class Channel(NamedTuple):
    title: str
    codes: tuple[Array, ...]
    mirror_bins: Array  # the bin that each bin becomes in a mirror

    def pictures(self) -> list[tuple[str, Array]]:
        """The first face's code images, with titles."""
        suffixes = (", +", ", -") if self.codes[1:] else ("",)
        return [(self.title + s, codes[0]) for s, codes in zip(suffixes, self.codes, strict=True)]


def even_out(stack: Array, blur: float) -> tuple[Array, Array]:
    """From float32 up to 255: blurred logarithms, and their detail over the local contrast."""
    logs = np.log(stack + 4)
    logs -= logs.max((1, 2), keepdims=True)  # a flat image becomes exactly zero
    soft = smooth(logs, blur)
    band = soft - smooth(logs, 3)
    # Dividing by the local contrast gives shadowed and lit parts the same say.
    return soft, band / (smooth(np.abs(band), 4) + 0.005)


@cache
def _mirrored_u2() -> Array:
    """Read off a picture of every code, as the neighbours of a middle pixel, and its mirror."""
    rows, columns = np.array([[1, 0, 0, 0, 1, 2, 2, 2], [2, 2, 1, 0, 0, 0, 1, 2]])
    pictures = np.zeros((256, 3, 3), np.float32)
    pictures[:, rows, columns] = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1)
    operator = make_operator(mapping="u2", sampling="square")
    plain = ternary_codes(pictures, operator, 1)[0, :, 1, 1]
    mirrored = ternary_codes(pictures[..., ::-1].copy(), operator, 1)[0, :, 1, 1]
    table = np.empty(operator.n_bins, np.intp)
    table[plain] = mirrored
    return table


def ternary(even: Array, radius: int) -> Channel:
    codes = ternary_codes(even, make_operator(8, radius, "u2"), _DEAD_ZONE)
    return Channel(f"Ternary\nradius {radius}", tuple(codes), _mirrored_u2())


def cosine_signs(stack: Array, length: int) -> Channel:
    """One bit for the sign of each of eight separable cosine filters."""
    taps = np.cos(np.pi * np.outer(range(3), np.arange(length) + 0.5) / length, dtype=np.float32)
    padded = with_border(stack, length // 2, np.float32)
    wide = np.zeros((*stack.shape[:2], padded.shape[2]), np.uint8)
    # The margin keeps rounding noise in a flat patch from setting bits.
    filter_signs(padded, taps, np.array(_FREQUENCIES), 1e-3, wide)
    codes = np.ascontiguousarray(wide[..., : stack.shape[2]])
    return Channel(f"Cosine signs\n{length} x {length}", (codes,), np.arange(256) ^ _ODD_ACROSS)


def slopes(stack: Array) -> Channel:
    """The gradient's direction, of 16, and its length against the local mean, of 4 levels."""
    down, across, lengths = np.zeros((3, *stack.shape), np.float32)
    gradients(stack, down, across, lengths)
    codes = np.empty(stack.shape, np.uint8)
    slope_codes(*map(np.ravel, (down, across, lengths, smooth(lengths, 4), codes)))
    return Channel("Slopes", (codes,), np.arange(64) ^ 4)


def channels(views: Array) -> list[Channel]:
    soft, even = even_out(views, 0.5)
    return [ternary(even, 2), cosine_signs(soft, 5), slopes(soft)]


def patch_histograms(views: Array, points: Array, reach: float) -> Array:
    """Shape (face, patch, cell, bin), from ``points`` of shape (face, side, patch).

    Each patch is the sum of one round a point and the mirror image of one round its twin.
    """
    images = [(codes, c.mirror_bins) for c in channels(views) for codes in c.codes]
    starts = np.cumsum([0, *(len(mirror) for _, mirror in images)])
    mirrored = np.concatenate([m + start for (_, m), start in zip(images, starts, strict=False)])
    firsts = np.array([starts[:-1], starts[:-1] + starts[-1]], np.uint64)
    out = np.empty((len(views), points.shape[2], 4, starts[-1]), np.float32)
    stack = np.stack([codes for codes, _ in images])
    count_round_points(stack, firsts, np.ascontiguousarray(points), float(reach), mirrored, out)
    return out


def grid_channels(stack: Array) -> list[Channel]:
    soft, even = even_out(as_8_bit_floats(stack), 0.7)
    return [ternary(even, 3), ternary(even, 5), cosine_signs(soft, 7), cosine_signs(even, 11)]


def _folded_cells(codes: Array, mirror_bins: Array, grid: Size) -> Array:
    blocks = codes.shape[1] // _BLOCK, codes.shape[2] // _BLOCK
    cells = np.sqrt(pool_softly(count_cells(codes, len(mirror_bins), blocks, np.uint8), grid))
    half = grid[1] // 2
    return np.asarray(cells[:, :, :half] + cells[:, :, : half - 1 : -1][..., mirror_bins])


def face_features(stack: Array) -> Array:
    """A unit vector for each crop, the same for its mirror image; zeros for a flat crop."""
    parts = []
    for (_, images, mirror_bins), grid in zip(grid_channels(stack), _GRIDS, strict=True):
        cells = np.concatenate([_folded_cells(codes, mirror_bins, grid) for codes in images], -1)
        cells -= cells.mean((1, 2), keepdims=True)  # what is everywhere says little about who it is
        rows = cells.reshape(len(stack), -1)
        lengths = np.sqrt(np.square(rows).sum(1, keepdims=True))
        parts.append(rows * np.where(lengths > 1e-2, 0.5 / np.maximum(lengths, 1e-2), 0))
    features = np.concatenate(parts, 1)
    features[np.ptp(stack.reshape(len(stack), -1), 1) == 0] = 0
    return features
