"""`FaceDescriptor`: local patterns of an evenly lit face in a fixed grid, folded in half."""

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.ops.patterns._face_codes import Channel, cosine_signs, even_out, ternary
from eigenlens.ops.pixels._cells import count_cells, pool_softly
from eigenlens.ops.pixels._depth import as_8_bit_floats

GRID_SIZE, GRID_VALUES = (80, 64), 20_864  # the crop that the filters suit, and what it gives
_BLOCK = 4
_GRIDS = (10, 8), (8, 6), (10, 8), (6, 4)


def channels(stack: Array) -> list[Channel]:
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
    for (_, images, mirror_bins), grid in zip(channels(stack), _GRIDS, strict=True):
        cells = np.concatenate([_folded_cells(codes, mirror_bins, grid) for codes in images], -1)
        cells -= cells.mean((1, 2), keepdims=True)  # what is everywhere says little about who it is
        rows = cells.reshape(len(stack), -1)
        lengths = np.sqrt(np.square(rows).sum(1, keepdims=True))
        parts.append(rows * np.where(lengths > 1e-2, 0.5 / np.maximum(lengths, 1e-2), 0))
    features = np.concatenate(parts, 1)
    features[np.ptp(stack.reshape(len(stack), -1), 1) == 0] = 0
    return features
