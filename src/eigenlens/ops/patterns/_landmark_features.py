"""Histograms of local patterns round the landmarks of upright faces."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._landmarks import count_round_points
from eigenlens.ops.patterns._face_codes import Channel, cosine_signs, even_out, slopes, ternary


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
    bins = np.array([np.arange(starts[-1]), mirrored], np.uint16)
    out = np.zeros((len(views), points.shape[2], 4, starts[-1]), np.float32)
    stack = np.stack([codes for codes, _ in images])
    count_round_points(stack, starts, np.ascontiguousarray(points), float(reach), bins, out)
    return out


def compile_slowest() -> None:
    """Run the two kernels that take longest to compile, with the types that faces give them."""
    codes = np.stack(ternary(np.zeros((1, 8, 8), np.float32), 2).codes)
    bins, out = np.zeros((2, 118), np.uint16), np.zeros((1, 1, 4, 118), np.float32)
    count_round_points(codes, np.zeros(3, np.intp), np.zeros((1, 2, 1), complex), 1.0, bins, out)
