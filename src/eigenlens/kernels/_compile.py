"""The one way that functions are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from eigenlens._messages import progress
from eigenlens._types import Array

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a serial loop that Python calls. It releases the GIL and is cached on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:  # neither the install nor the home folder is writable
        return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def fused_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that may fuse a multiplication with an addition. No bit may depend on one."""
    return kernel(function, fastmath={"contract"})


def rule[Function: Callable[..., Any]](function: Function, **more: Any) -> Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options, **more)(function))


def summing_rule[Function: Callable[..., Any]](function: Function) -> Function:
    """A `rule` that may add in any order, which lets a sum vectorise."""
    return rule(function, fastmath={"reassoc"})


def readonly(array: Array) -> Array:
    """A read-only view, so that writable and read-only inputs share one compiled kernel."""
    view = array.view()
    view.flags.writeable = False
    return view


class _Announcer(event.Listener):
    """Tells the user why the first run pauses. Loading from the cache raises no such event."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            progress("Compiling kernels, which later runs will reuse")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
