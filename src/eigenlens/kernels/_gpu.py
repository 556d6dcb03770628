"""The GPU's loops, one pixel or one gallery image a thread, and their launches on CuPy arrays.

The loops are plain functions that call the CPU's scalar rules, and numba-cuda-mlir compiles them on
first use. Every small unsigned value that indexes an array goes through int64 first, because the
compiler would sign-extend it.
"""

import warnings
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from eigenlens._device import cupy
from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.kernels import _lbp
from eigenlens.kernels._chi_square import four_terms
from eigenlens.kernels._lbp import bit_if, difference, least_turn, ri_plan, riu2_bin, step, u2_bin
from eigenlens.kernels._sampling import Samples

_PIXEL_BLOCK = (32, 8)
_IMAGE_BLOCK = 128
_MOST_BLOCKS = 65535  # along a grid's second axis

cuda: Any = None  # the compiler's module takes this name's place


def _shift_left(code: Any, count: Any) -> Any:
    return np.uint32(np.uint32(code) << np.uint32(count))


def _shift_right(code: Any, count: Any) -> Any:
    return np.uint32(np.uint32(code) >> np.uint32(count))


@cache
def compile_kernel(function: Any, whole_pixels: bool = True) -> Any:
    """Compile a loop, and again from their Python source the rules that it calls."""
    cuda = import_module("numba_cuda_mlir.cuda")
    # A product by libdevice is never fused with the next sum, which would change some bits.
    ready = {"cuda": cuda, "times": cuda.libdevice.dmul_rn}
    sources = {
        "_left": _shift_left,
        "_right": _shift_right,
        "step": _lbp.whole_step if whole_pixels else _lbp.step,
        "difference": _lbp.whole_difference if whole_pixels else _lbp.difference,
    }

    def build(plain: Any, **options: Any) -> Any:
        scope = plain.__globals__ | ready
        for name in set(plain.__code__.co_names) - set(ready):
            if source := sources.get(name) or getattr(scope.get(name), "py_func", None):
                scope[name] = build(source, device=True)
        return cuda.jit(**options)(
            FunctionType(plain.__code__, scope, plain.__name__, None, plain.__closure__)
        )

    return build(function)


def _launch(kernel: Any, grid: tuple[int, int], block: Any, *arguments: Any) -> None:
    placed = [cupy().asarray(a) if isinstance(a, np.ndarray) else a for a in arguments]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # about small inputs
        kernel[grid, block](*placed)
    # The kernel runs on the default stream, and the caller's CuPy code may be on another.
    cupy().cuda.Stream.null.synchronize()


def _pixel_grid(shape: tuple[int, ...]) -> tuple[int, int]:
    n_rows, (across, down) = shape[0] * shape[1], _PIXEL_BLOCK
    if shape[2] > across * _MOST_BLOCKS or n_rows >= 2**32:
        raise InputError(f"A stack of shape {shape} is too large for one GPU launch. Cut it up.")
    return -(-n_rows // down), -(-shape[2] // across)


@cache
def code_loop(n_on_pixel: int, n_samples: int, n_points: int, reach: int, mapping: int) -> Any:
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
            near_y, far_y = taps[k, 0, 0], taps[k, 1, 0]
            near_x, far_x = taps[k, 0, 1], taps[k, 1, 1]
            if not inside:
                near_y = min(max(near_y, -y), height - 1 - y)
                far_y = min(max(far_y, -y), height - 1 - y)
                near_x = min(max(near_x, -x), width - 1 - x)
                far_x = min(max(far_x, -x), width - 1 - x)
            near, far = at + near_y * width, at + far_y * width
            a = pixels[near + near_x]
            if k < n_on_pixel:
                code = np.uint32(code | bit_if(step(centre, a), bars[0], bits[k]))
            else:
                b, c, d = pixels[far + far_x], pixels[near + far_x], pixels[far + near_x]
                four = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3]
                gap = difference(centre, a, b, c, d, four)
                code = np.uint32(code | bit_if(gap, bars[1], bits[k]))
        if mapping == _lbp.U2:
            code = u2_bin(code, n_points)
        elif mapping == _lbp.RIU2:
            code = riu2_bin(code, n_points)
        elif mapping == _lbp.RI:
            n_turns, repeater = ri_plan(n_points)
            least = code
            for first in range(0, n_points, n_turns):
                least = min(least, least_turn(code, n_points, first, n_turns, repeater))
            code = least
        out[at] = code

    return codes


def compute_codes(stack: Any, samples: Samples, bars: Array, mapping: int, dtype: Any) -> Array:
    out: Array = cupy().empty(stack.shape, dtype)
    if stack.size:
        sizes = samples.n_on_pixel, len(samples.bits), samples.n_points, samples.reach
        kernel = compile_kernel(code_loop(*sizes, mapping), stack.dtype.kind == "u")
        tables = samples.taps, samples.weights, samples.bits, bars
        arguments = stack.reshape(-1), *stack.shape[1:], *tables, out.reshape(-1)
        _launch(kernel, _pixel_grid(stack.shape), _PIXEL_BLOCK, *arguments)
    return out


def count_loop(bins: Array, row_starts: Array, column_starts: Array, counts: Array) -> None:
    """As the CPU's, for a flat stack of bins and uint32 counts."""
    height, width = len(row_starts), len(column_starts)
    row = np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y
    x = np.int64(cuda.blockIdx.y) * cuda.blockDim.x + cuda.threadIdx.x
    if x < width and row * width + x < len(bins):
        place = row_starts[row % height] + column_starts[x] + np.int64(bins[row * width + x])
        cuda.atomic.add(counts, (row // height, place), np.uint32(1))


def count_bins(bins: Any, row_starts: Array, column_starts: Array, counts: Any) -> None:
    starts = row_starts.astype(np.int64), column_starts.astype(np.int64)
    arguments = cupy().ascontiguousarray(bins).reshape(-1), *starts, counts
    _launch(compile_kernel(count_loop), _pixel_grid(bins.shape), _PIXEL_BLOCK, *arguments)


def term_loop(bins: Array, values: Array, squares: Array, gallery: Array, out: Array) -> None:
    """Σa²/(a+b) into ``out[probe, image]``. Each probe lists its bins, in whole fours.

    Neighbouring blocks take other probes to the same images, which are then in cache.
    """
    probe = np.int64(cuda.blockIdx.x)
    image = np.int64(cuda.blockIdx.y) * cuda.blockDim.x + cuda.threadIdx.x
    if image < gallery.shape[1]:
        total = np.float64(0)
        for j in range(0, bins.shape[1], 4):
            a = values[probe, j], values[probe, j + 1], values[probe, j + 2], values[probe, j + 3]
            s0, s1 = squares[probe, j], squares[probe, j + 1]
            s2, s3 = squares[probe, j + 2], squares[probe, j + 3]
            b0, b1 = gallery[bins[probe, j], image], gallery[bins[probe, j + 1], image]
            b2, b3 = gallery[bins[probe, j + 2], image], gallery[bins[probe, j + 3], image]
            total += np.float64(four_terms(a, (s0, s1, s2, s3), b0, b1, b2, b3))
        out[probe, image] = total


def pack_gallery(rows: Any) -> tuple[Any, Array]:
    """Histograms as (n_bins, n_images) on the device, and each one's total on the host."""
    return rows.T.copy(order="C"), rows.sum(1, dtype=np.float64).get()


def sum_terms(gallery: Any, probes: Array) -> Any:
    """Σa²/(a+b) for each probe and image. ``probes`` and the result are floats on the host."""
    width = -(-max(int(np.count_nonzero(probes, 1).max()), 1) // 4) * 4
    bins = np.zeros((len(probes), width), np.int64)
    values = np.ones((len(probes), width), probes.dtype)
    squares = np.zeros_like(values)  # so the padding adds terms of zero
    for index, probe in enumerate(probes):
        used = np.flatnonzero(probe)
        bins[index, : len(used)], values[index, : len(used)] = used, probe[used]
        squares[index, : len(used)] = probe[used] ** 2
    out = cupy().empty((len(probes), gallery.shape[1]), np.float64)
    grid = len(probes), -(-gallery.shape[1] // _IMAGE_BLOCK)
    _launch(compile_kernel(term_loop), grid, _IMAGE_BLOCK, bins, values, squares, gallery, out)
    return out.get()
