"""The GPU's loops, one pixel or one gallery image a thread, round the CPU's scalar rules.

They are plain functions here; `_cuda_launch` compiles them. Every small unsigned value that
indexes an array goes through int64 first, because the compiler would sign-extend it.
"""

from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._chi_square import four_terms
from eigenlens.kernels._lbp import (
    RI,
    RIU2,
    U2,
    bit_if,
    difference,
    least_turn,
    ri_plan,
    riu2_bin,
    step,
    u2_bin,
)

cuda: Any = None  # the compiler's module takes this name's place


def make_code_kernel(
    n_on_pixel: int, n_samples: int, n_points: int, reach: int, mapping: int
) -> Any:
    """With the operator's sizes as constants, the loop over samples unrolls."""

    def codes(
        pixels: Array,
        height: int,
        width: int,
        taps: Array,
        weights: Array,
        bits: Array,
        bars: Array,
        out: Array,
    ) -> None:
        """``pixels`` and ``out`` are flat stacks. Rows are counted through the whole stack."""
        row = np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y
        x = np.int64(cuda.blockIdx.y) * cuda.blockDim.x + cuda.threadIdx.x
        at = row * width + x
        if x >= width or at >= len(pixels):
            return
        y = np.int64(np.uint32(row) % np.uint32(height))
        inside = x >= reach and y >= reach and x < width - reach and y < height - reach
        centre, code = pixels[at], np.uint32(0)
        for k in range(n_samples):
            # The four taps lie on two rows and two columns.
            near_y, near_x, far_y, far_x = (
                taps[k, 0, 0],
                taps[k, 0, 1],
                taps[k, 1, 0],
                taps[k, 1, 1],
            )
            if not inside:
                near_y, far_y = (
                    min(max(near_y, -y), height - 1 - y),
                    min(max(far_y, -y), height - 1 - y),
                )
                near_x, far_x = (
                    min(max(near_x, -x), width - 1 - x),
                    min(max(far_x, -x), width - 1 - x),
                )
            near, far = at + near_y * width, at + far_y * width
            a = pixels[near + near_x]
            if k < n_on_pixel:
                code = np.uint32(code | bit_if(step(centre, a), bars[0], bits[k]))
            else:
                b, c, d = pixels[far + far_x], pixels[near + far_x], pixels[far + near_x]
                four = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3]
                code = np.uint32(
                    code | bit_if(difference(centre, a, b, c, d, four), bars[1], bits[k])
                )
        if mapping == U2:
            code = u2_bin(code, n_points)
        elif mapping == RIU2:
            code = riu2_bin(code, n_points)
        elif mapping == RI:
            n_turns, repeater = ri_plan(n_points)
            least = code
            for first in range(0, n_points, n_turns):
                least = min(least, least_turn(code, n_points, first, n_turns, repeater))
            code = least
        out[at] = code

    return codes


def count_bins(bins: Array, row_starts: Array, column_starts: Array, counts: Array) -> None:
    """As the CPU's, for a flat stack of bins and uint32 counts."""
    height, width = len(row_starts), len(column_starts)
    row = np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y
    x = np.int64(cuda.blockIdx.y) * cuda.blockDim.x + cuda.threadIdx.x
    if x < width and row * width + x < len(bins):
        place = row_starts[row % height] + column_starts[x] + np.int64(bins[row * width + x])
        cuda.atomic.add(counts, (row // height, place), np.uint32(1))


def sum_terms(bins: Array, values: Array, squares: Array, gallery: Array, out: Array) -> None:
    """Σa²/(a+b) into ``out[probe, image]``. Each probe lists its bins, in whole fours.

    Neighbouring blocks take other probes to the same images, which are then in cache.
    """
    probe = np.int64(cuda.blockIdx.x)
    image = np.int64(cuda.blockIdx.y) * cuda.blockDim.x + cuda.threadIdx.x
    if image < gallery.shape[1]:
        total = np.float64(0)
        for j in range(0, bins.shape[1], 4):
            a = values[probe, j], values[probe, j + 1], values[probe, j + 2], values[probe, j + 3]
            above = (
                squares[probe, j],
                squares[probe, j + 1],
                squares[probe, j + 2],
                squares[probe, j + 3],
            )
            b0, b1 = gallery[bins[probe, j], image], gallery[bins[probe, j + 1], image]
            b2, b3 = gallery[bins[probe, j + 2], image], gallery[bins[probe, j + 3], image]
            total += np.float64(four_terms(a, above, b0, b1, b2, b3))
        out[probe, image] = total
