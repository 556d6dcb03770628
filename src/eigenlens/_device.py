"""Where arrays live: in NumPy on the host, or in CuPy on a CUDA device.

Only this file and `kernels._gpu` know CuPy. An entry point that has a ``device`` is decorated with
`may_use_gpu`, which sets the device in use for that call. The array code below it then takes no
device as an argument, and calls the functions here, which do nothing on the CPU.
"""

import dataclasses
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, cast

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError
from eigenlens._settings import check_choice
from eigenlens._types import Array

_CUDA_MEMORY = (2, 13)  # DLPack's codes for device and for managed memory
_in_use: ContextVar[str] = ContextVar("device", default="cpu")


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


def check_device(device: Any) -> None:
    check_choice("device", device, ("cpu", "cuda"))


def require_device(device: Any) -> None:
    """Check the name, and also that this machine has such a device."""
    check_device(device)
    if device == "cuda":
        cupy()


def gpu_in_use() -> bool:
    return _in_use.get() == "cuda"


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _CUDA_MEMORY


def _call_on(device: str, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    check_device(device)
    held: Any = next(filter(is_on_gpu, (*arguments, *options.values())), None)
    token = _in_use.set(device if held is None else "cuda")
    try:
        if held is None:
            return work(*arguments, **options)
        # CuPy allocates, launches and synchronises on the current card, wherever the input is.
        with cupy().cuda.Device(held.__dlpack_device__()[1]):
            return work(*arguments, **options)
    except MemoryError as error:
        if "cupy" in sys.modules and isinstance(error, cupy().cuda.memory.OutOfMemoryError):
            raise InputError(f"This step does not fit in the GPU's memory ({error}).") from None
        raise
    finally:
        _in_use.reset(token)


def may_use_gpu[Function: Callable[..., Any]](work: Function) -> Function:
    """Check and set the device in use during a call, and say so if a card's memory runs out.

    It is the card that an argument is on, if any. Otherwise it is the function's ``device``
    keyword or, where there is no such parameter, the ``device`` of the step that comes first.
    """
    has_keyword = "device" in (work.__kwdefaults__ or ())

    @wraps(work)
    def on_its_device(*arguments: Any, **options: Any) -> Any:
        if has_keyword:
            return _call_on(options.get("device", "cpu"), work, *arguments, **options)
        return _call_on(getattr(arguments[0], "device", "cpu"), work, *arguments, **options)

    return cast(Function, on_its_device)


def bind_device[Result](work: Callable[..., Result]) -> Callable[..., Result]:
    """``work``, tied to the device now in use, for Dask to call later or in another process."""
    return partial(_call_on, _in_use.get(), work)


def on_gpu_call[Function: Callable[..., Any]](
    replacement: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Decorate a function, so that ``replacement`` runs if the first argument is on a GPU."""

    def decorate(work: Function) -> Function:
        @wraps(work)
        def choose(array: Any, *rest: Any) -> Any:
            return (replacement if is_on_gpu(array) else work)(array, *rest)

        return cast(Function, choose)

    return decorate


def namespace(array: Any) -> Any:
    """The module whose functions make arrays like this one."""
    return cupy() if is_on_gpu(array) else np


def scipy_linalg(array: Any) -> Any:
    """``scipy.linalg``, or its counterpart for an array on a GPU."""
    return import_module("cupyx.scipy.linalg" if is_on_gpu(array) else "scipy.linalg")


def as_array(values: Any) -> Any:
    """As ``np.asarray``, but an array on a GPU, such as PyTorch's, stays there without a copy."""
    if not is_on_gpu(values):
        return np.asarray(values)
    return values if isinstance(values, cupy().ndarray) else cupy().from_dlpack(values)


def to_device(array: Any) -> Any:
    """``array``, on the device in use."""
    return cupy().asarray(array) if gpu_in_use() else array


def to_host(value: Any) -> Any:
    """Bring back an array, or those in a tuple, a list or a dataclass."""
    if is_on_gpu(value):
        return _call_on("cuda", lambda array: as_array(array).get(), value)
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([to_host(item) for item in value])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value)(*(to_host(getattr(value, f.name)) for f in dataclasses.fields(value)))
    return value


def like(array: Any, other: Any) -> Any:
    """``array``, in the kind of memory that ``other`` is in."""
    return cupy().asarray(array) if is_on_gpu(other) else to_host(array)


def run_on_device[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    """Call array code with its arrays on the device in use, and bring the result to the host."""
    if not gpu_in_use():
        return work(*arguments)
    placed = [to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
    with import_module("cupyx").errstate(linalg="raise"):  # by default, failures give NaN
        result: Result = to_host(work(*placed))
    return result


def rows_that_fit(row_bytes: float) -> int:
    """How many rows to put on the device at once, with room for float64 working copies."""
    if not gpu_in_use():
        return 1 << 62
    free = cupy().cuda.runtime.memGetInfo()[0] + cupy().get_default_memory_pool().free_bytes()
    return max(int(free // (6 * row_bytes)), 1)


def fits_on_device(rows: Array) -> bool:
    return is_on_gpu(rows) or len(rows) <= rows_that_fit(4 * rows.shape[1])


def map_parts[Result](
    work: Callable[[Array], Result], array: Array, cpu_length: int
) -> list[Result]:
    """Call ``work`` on parts of an array: short ones on our threads, or long ones for a GPU."""
    if gpu_in_use():
        return [work(array[part]) for part in spans(len(array), rows_that_fit(8 * array[0].size))]
    return map_parallel(work, [array[p] for p in spans(len(array), cpu_length)], uses_blas=True)
