"""The cores and the memory that a job may use, and the one thread pool."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from eigenlens._messages import InputError, SettingError
from eigenlens._settings import is_whole

_ALWAYS_FITS = 1 << 26  # asking the system takes longer than a small job does
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
Item = TypeVar("Item")
Result = TypeVar("Result")

_job_limit: ContextVar[int | None] = ContextVar("job_limit", default=None)


def _group_files(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in these files, for our Linux control group and each above it that has them."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            for group in (own := Path(path.lstrip("/")), *own.parents):
                with suppress(OSError):
                    folder = _GROUPS / controllers / group
                    yield " ".join((folder / name).read_text() for name in names).split()


def free_memory() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    for names, cached in (
        (("memory.max", "memory.current"), "inactive_file"),
        (("memory.limit_in_bytes", "memory.usage_in_bytes"), "total_inactive_file"),
    ):
        for limit, used, *counts in _group_files("memory", *names, "memory.stat"):
            # Cached files count as used, but the kernel gives them up.
            sizes = dict(zip(counts[::2], map(int, counts[1::2]), strict=True))
            spare = sizes.get(cached, 0) + sizes.get(cached.replace("inactive", "active"), 0)
            free = free if limit == "max" else min(free, int(limit) - int(used) + spare)
    return free


def require_memory(n_bytes: float, job: str, way_out: str) -> None:
    """Raise unless ``n_bytes`` are free. ``job`` is the subject of the message."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise InputError(
            f"{job} would need {n_bytes / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB are free. {way_out}"
        )


@cache
def cpu_quota() -> int | None:
    """How many cores' worth of time a container allows."""
    files = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    pairs = [words for names in files for words in _group_files("cpu", *names)]
    return min(
        (math.ceil(int(q) / int(period)) for q, period in pairs if q.isdigit()), default=None
    )


def count_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, cpu_quota() or cores)


def count_jobs(n_jobs: int | None = None) -> int:
    """The number of threads to use: None follows `use_jobs`, -1 is every core, -2 all but one."""
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise SettingError(f"n_jobs must be a count, -1 for every core, or None, got {n_jobs!r}.")
    wanted = n_jobs or _job_limit.get() or -1
    return wanted if wanted > 0 else max(1, count_cores() + 1 + wanted)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """`use_jobs` for our own threads alone."""
    token = _job_limit.set(count_jobs(n_jobs))
    try:
        yield
    finally:
        _job_limit.reset(token)


@contextmanager
def use_jobs(n_jobs: int | None) -> Iterator[None]:
    """Limit eigenlens's threads, and those of BLAS, inside a ``with`` block.

    Apple's Accelerate, the BLAS of NumPy on newer Macs, takes no such limit. Set
    ``VECLIB_MAXIMUM_THREADS`` before Python starts.

    Parameters
    ----------
    n_jobs : int or None
        Threads to use. -1 is every core, and None changes nothing.

    Examples
    --------
    >>> import eigenlens as el
    >>> with el.use_jobs(1):
    ...     el.lbp([[7]])
    array([[255]], dtype=uint8)
    """
    if n_jobs is None:
        yield
        return
    import scipy.linalg  # noqa: F401  (the limit reaches only libraries that are loaded)
    from threadpoolctl import threadpool_limits

    with limit_threads(n_jobs), threadpool_limits(count_jobs()):
        yield


class SharedSetting:
    """A frame that changes a global setting. Threads may overlap in it, so its users count."""

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change, self._lock, self._users = change, threading.Lock(), 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


serial_blas = SharedSetting(lambda: _blas_controller().limit(limits=1, user_api="blas"))
"""Keeps BLAS to one thread while ours fill the cores."""


def scipy_threads(size: int) -> AbstractContextManager[None]:
    """A frame for SciPy's work on a matrix of this side.

    NumPy and SciPy each bring a BLAS, whose threads spin for a while after a call and then slow
    the other's. Only a large matrix gains more from them than that costs.
    """
    return serial_blas if size < 1000 else nullcontext()


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool but none of its threads.
    return ThreadPoolExecutor(256, thread_name_prefix="eigenlens")


def map_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None = None,
    *,
    uses_blas: bool = False,
) -> list[Result]:
    """``[work(item) for item in items]`` on several threads. Nested calls run serially."""
    n_threads = min(count_jobs(n_jobs), len(items))
    if uses_blas and n_threads > 1:
        with serial_blas:
            return map_parallel(work, items, n_jobs)
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def drain() -> None:
        if n_threads > 1 or n_jobs == 1:
            _job_limit.set(1)
        try:
            for index in waiting:
                results[index] = work(items[index])
        finally:
            for _ in waiting:  # after an error or Ctrl-C, leave the other threads nothing to do
                pass

    helpers = [_pool(os.getpid()).submit(copy_context().run, drain) for _ in range(n_threads - 1)]
    copy_context().run(drain)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def run_serially(work: Callable[..., Result], *arguments: Any) -> Result:
    """Call ``work`` without our threads, for a caller that has its own."""
    with limit_threads(1):
        return work(*arguments)


def spans(total: int, step: int) -> list[slice]:
    """Cut ``range(total)`` into slices of at most ``step``."""
    step = max(1, step)
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]
