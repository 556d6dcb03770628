"""A stand-in for a GPU: Numba's CUDA simulator for the kernels, and a strict imitation of CuPy.

Its arrays compute with NumPy but, like CuPy's, refuse to mix with NumPy arrays or to turn into
them. It shows that the logic is right and that every array is where it should be. It cannot show
that the real libraries behave alike; ``benchmarks/gpu.py`` does that.
"""

import sys
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from types import FunctionType, SimpleNamespace

import numba
import numpy as np
import scipy.linalg
from numba import cuda

from eigenlens import _device
from eigenlens.kernels import _gpu, _lbp


def _unwrap(value, strict=True):
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(item, strict) for item in value)
    if strict and isinstance(value, np.ndarray):
        raise TypeError("A host array met a device array.")
    if getattr(value, "card", None) not in (None, DeviceArray.current_card):
        raise ValueError("An array was used while another card was current.")
    return value.values if isinstance(value, DeviceArray) else value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _call(function, *arguments, **options):
    return _wrap(function(*_unwrap(arguments), **{k: _unwrap(v) for k, v in options.items()}))


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    downloads = 0
    current_card = 0

    def __init__(self, values):
        self.values, self.card = values, DeviceArray.current_card

    def __array__(self, *_, **__):
        raise TypeError("A device array was converted to NumPy implicitly.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _call(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function, _, arguments, options):
        return _call(function, *arguments, **options)

    def __dlpack_device__(self):
        return 2, self.card

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self.values, name)
        return partial(_call, value) if callable(value) else _wrap(value)

    def __getitem__(self, key):
        return _wrap(self.values[_unwrap(key, strict=False)])

    def __setitem__(self, key, value):
        self.values[_unwrap(key, strict=False)] = _unwrap(value)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.values)

    def __float__(self):
        return float(self.values)

    def get(self):
        DeviceArray.downloads += self.values.size
        return self.values.copy()


class ForeignTensor:
    """Another library's array on the GPU, which offers only DLPack."""

    def __init__(self, values):
        self.memory = values

    def __dlpack_device__(self):
        return 2, 0


class OutOfMemoryError(MemoryError):
    pass


@contextmanager
def card(number):
    before, DeviceArray.current_card = DeviceArray.current_card, number
    try:
        yield
    finally:
        DeviceArray.current_card = before


def upload(values):
    return values if isinstance(values, DeviceArray) else DeviceArray(np.array(values))


@cache
def _callable_rule(function):
    return numba.njit(error_model="numpy")(function)


@cache
def _simulate(function, whole_pixels=True):
    """The loop runs in the simulator, and its rules run compiled, with their true types."""
    scope = function.__globals__ | {"cuda": cuda}
    scope |= {
        name: _callable_rule(rule.py_func)
        for name, rule in scope.items()
        if hasattr(rule, "py_func")
    }
    scope["step"] = _callable_rule(_lbp.whole_step if whole_pixels else _lbp.step)
    scope["difference"] = _callable_rule(_lbp.whole_difference if whole_pixels else _lbp.difference)
    kernel = cuda.jit(FunctionType(function.__code__, scope, closure=function.__closure__))

    class Launcher:
        def __getitem__(self, shape):
            return lambda *arguments: kernel[shape](*_unwrap(arguments))

    return Launcher()


def install(monkeypatch):
    """Gives the imitation; its ``free_bytes`` is the card's memory."""
    cupy = SimpleNamespace(
        free_bytes=1 << 30,
        ndarray=DeviceArray,
        asarray=upload,
        from_dlpack=lambda tensor: DeviceArray(tensor.memory),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
        cuda=SimpleNamespace(
            runtime=SimpleNamespace(
                getDeviceCount=lambda: 1, memGetInfo=lambda: (cupy.free_bytes, 0)
            ),
            Stream=SimpleNamespace(null=SimpleNamespace(synchronize=lambda: None)),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            Device=card,
        ),
        **{
            name: partial(_call, getattr(np, name))
            for name in ("empty", "zeros", "eye", "arange", "ascontiguousarray")
        },
    )
    linalg = SimpleNamespace(solve_triangular=partial(_call, scipy.linalg.solve_triangular))
    modules = {
        "cupy": cupy,
        "cupyx": SimpleNamespace(errstate=lambda **_: nullcontext()),
        "cupyx.scipy.linalg": linalg,
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(_device, "find_spec", lambda _: True)
    monkeypatch.setattr(_gpu, "compile_kernel", _simulate)
    # Each simulated thread is a real one, so blocks are small.
    monkeypatch.setattr(_gpu, "_PIXEL_BLOCK", (4, 3))
    monkeypatch.setattr(_gpu, "_IMAGE_BLOCK", 4)
    return cupy
