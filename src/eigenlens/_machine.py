"""The cores and the memory that a job may use, and the one thread pool."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from eigenlens._messages import InputError, SettingError
from eigenlens._settings import is_whole

_ALWAYS_FITS = 1 << 26  # bytes; asking the system takes longer than a small job does
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_job_limit: ContextVar[int | None] = ContextVar("job_limit", default=None)


@cache
def count_cores() -> int:
    """The cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def has_cpu_quota() -> bool:
    """Whether fewer cores may be used than BLAS sees, which knows the affinity but no quota."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count_cores() < (seen or 1)


def count_jobs(n_jobs: int | None = None) -> int:
    """The number of threads to use: None follows `use_jobs`, -1 is every core, -2 all but one."""
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise SettingError(f"n_jobs must be a count, -1 for every core, or None, got {n_jobs!r}.")
    wanted = n_jobs or _job_limit.get() or -1
    return wanted if wanted > 0 else max(1, count_cores() + 1 + wanted)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Limit our own threads inside a ``with`` block, and leave those of BLAS alone."""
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
    """A context manager that keeps a global setting changed until the last thread leaves it."""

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
    """Limit BLAS to one thread while SciPy works on a matrix with few rows.

    NumPy and SciPy each bring a BLAS, whose threads spin for a while after a call and then slow
    the other's. Only a large matrix gains more from them than that costs.
    """
    return serial_blas if size < 1000 else nullcontext()


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool but none of its threads.
    return ThreadPoolExecutor(256, thread_name_prefix="eigenlens")


def map_parallel[Item, Result](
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


def run_serially[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    """Call ``work`` without our threads, for a caller that has its own."""
    with limit_threads(1):
        return work(*arguments)


def spans(total: int, step: int) -> list[slice]:
    """Cut ``range(total)`` into slices of at most ``step``."""
    step = max(1, step)
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


def _memory_groups() -> Iterator[Path]:
    """The folders of the Linux control group that limits our memory, and of each one above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):  # version 2 names none
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / controllers / group for group in (own, *own.parents))


def free_memory() -> int:
    """The bytes that the machine has free, or fewer if a container's limit is nearer."""
    import psutil

    free: int = psutil.virtual_memory().available
    version_1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
    version_2 = "memory.max", "memory.current", ""
    for group, (limit, used, prefix) in product(_memory_groups(), [version_1, version_2]):
        with suppress(OSError, ValueError):  # it is of the other version, or its limit is "max"
            room = int((group / limit).read_text()) - int((group / used).read_text())
            sizes = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            # Cached files count as used, but the kernel gives them up.
            cached = (sizes.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive"))
            free = min(free, room + sum(map(int, cached)))
    return free


def require_memory(n_bytes: float, job: str, way_out: str) -> None:
    """Raise unless ``n_bytes`` are free. ``job`` is the subject of the message."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise InputError(
            f"{job} would need {n_bytes / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB are free. {way_out}"
        )
