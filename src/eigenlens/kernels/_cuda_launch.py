"""Compiles the GPU's loops with numba-cuda-mlir, and launches them on CuPy arrays."""

import warnings
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from eigenlens._device import cupy
from eigenlens._messages import InputError
from eigenlens.kernels import _cuda, _lbp
from eigenlens.kernels._sampling import Samples

_PIXEL_BLOCK = (32, 8)
_IMAGE_BLOCK = 128
_MOST_BLOCKS = 65535  # along a grid's second axis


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
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # about small inputs
        kernel[grid, block](*arguments)
    # The kernel runs on the default stream, and the caller's CuPy code may be on another.
    cupy().cuda.Stream.null.synchronize()


def _pixel_grid(shape: tuple[int, ...]) -> tuple[int, int]:
    n_rows, (across, down) = shape[0] * shape[1], _PIXEL_BLOCK
    if shape[2] > across * _MOST_BLOCKS or n_rows >= 2**32:
        raise InputError(f"A stack of shape {shape} is too large for one GPU launch. Cut it up.")
    return -(-n_rows // down), -(-shape[2] // across)


_code_kernel = cache(_cuda.make_code_kernel)


def compute_codes(stack: Any, samples: Samples, bars: Any, mapping: int, out: Any) -> None:
    loop = _code_kernel(
        samples.n_on_pixel, len(samples.bits), samples.n_points, samples.reach, mapping
    )
    tables = map(cupy().asarray, (samples.taps, samples.weights, samples.bits, bars))
    arguments = stack.reshape(-1), *stack.shape[1:], *tables, out.reshape(-1)
    _launch(
        compile_kernel(loop, stack.dtype.kind == "u"),
        _pixel_grid(stack.shape),
        _PIXEL_BLOCK,
        *arguments,
    )


def count_bins(bins: Any, row_starts: Any, column_starts: Any, counts: Any) -> None:
    starts = (cupy().asarray(part.astype(np.int64)) for part in (row_starts, column_starts))
    arguments = cupy().ascontiguousarray(bins).reshape(-1), *starts, counts
    _launch(compile_kernel(_cuda.count_bins), _pixel_grid(bins.shape), _PIXEL_BLOCK, *arguments)


def sum_terms(probes: Any, gallery: Any) -> Any:
    """``probes`` are floats on the host, and ``gallery`` is (n_bins, n_images) on the device."""
    width = -(-max(int(np.count_nonzero(probes, 1).max()), 1) // 4) * 4
    bins, values = (
        np.zeros((len(probes), width), np.int64),
        np.ones((len(probes), width), probes.dtype),
    )
    squares = np.zeros_like(values)  # so the padding adds terms of zero
    for index, probe in enumerate(probes):
        used = np.flatnonzero(probe)
        bins[index, : len(used)], values[index, : len(used)] = used, probe[used]
        squares[index, : len(used)] = probe[used] ** 2
    out = cupy().empty((len(probes), gallery.shape[1]), np.float64)
    grid = len(probes), -(-gallery.shape[1] // _IMAGE_BLOCK)
    _launch(
        compile_kernel(_cuda.sum_terms),
        grid,
        _IMAGE_BLOCK,
        *map(cupy().asarray, (bins, values, squares)),
        gallery,
        out,
    )
    return out
