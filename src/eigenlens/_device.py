"""Where arrays live: in NumPy on the host, or in CuPy on a CUDA device."""

import dataclasses
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar

import numpy as np

from eigenlens._messages import InputError
from eigenlens._settings import check_choice

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_CUDA_MEMORY = (2, 13)  # DLPack's codes for device and for managed memory


def check_device(device: Any) -> None:
    check_choice("device", device, ("cpu", "cuda"))


@cache
def cupy() -> Any:
    """The CuPy module, once a GPU has answered. Nothing ever falls back to the CPU."""
    if not (find_spec("cupy") and find_spec("numba_cuda_mlir")):
        raise InputError(
            "CUDA needs the extra 'cuda'. In eigenlens's folder: pip install '.[cuda]'"
        )
    try:
        module = import_module("cupy")
        module.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise InputError(f"CUDA was asked for, but no GPU can be used ({error}).") from None
    return module


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _CUDA_MEMORY


def may_use_gpu(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs on the card that an argument is on, and says so if a card's memory runs out.

    CuPy allocates, launches and synchronises on the current card, wherever the input is.
    """

    @wraps(work)
    def guarded(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        held: Any = next(filter(is_on_gpu, (*arguments, *options.values())), None)
        try:
            if held is None:
                return work(*arguments, **options)
            with cupy().cuda.Device(held.__dlpack_device__()[1]):
                return work(*arguments, **options)
        except MemoryError as error:
            if "cupy" in sys.modules and isinstance(
                error, sys.modules["cupy"].cuda.memory.OutOfMemoryError
            ):
                raise InputError(f"This step does not fit in the GPU's memory ({error}).") from None
            raise

    return guarded


def namespace(array: Any) -> Any:
    """The module whose functions make arrays like this one."""
    return cupy() if is_on_gpu(array) else np


def to_device(array: Any, device: str) -> Any:
    """An array that is on a GPU already, such as PyTorch's, stays there without a copy."""
    if is_on_gpu(array):
        return array if isinstance(array, cupy().ndarray) else cupy().from_dlpack(array)
    return cupy().asarray(array) if device == "cuda" else array


@may_use_gpu
def to_host(value: Any) -> Any:
    """Bring back an array, or those in a tuple, a list or a dataclass."""
    if is_on_gpu(value):
        return to_device(value, "cuda").get()
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([to_host(item) for item in value])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value)(*(to_host(getattr(value, f.name)) for f in dataclasses.fields(value)))
    return value


def like(array: Any, other: Any) -> Any:
    """``array``, in the kind of memory that ``other`` is in."""
    return to_device(array, "cuda") if is_on_gpu(other) else to_host(array)


@may_use_gpu
def run_on(device: str, work: Callable[..., Result], *arguments: Any) -> Result:
    """Call array code with its arrays on a device, and bring the result to the host."""
    if device == "cpu" and not any(map(is_on_gpu, arguments)):
        return work(*arguments)
    placed = [to_device(a, "cuda") if isinstance(a, np.ndarray) else a for a in arguments]
    with import_module("cupyx").errstate(linalg="raise"):  # by default, failures give NaN
        result: Result = to_host(work(*placed))
    return result


def rows_that_fit(row_bytes: float, device: str) -> int:
    """How many rows to put on a device at once, with room for float64 working copies."""
    if device == "cpu":
        return 1 << 62
    free = cupy().cuda.runtime.memGetInfo()[0] + cupy().get_default_memory_pool().free_bytes()
    return max(int(free // (6 * row_bytes)), 1)
