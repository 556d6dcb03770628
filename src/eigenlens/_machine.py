"""The memory and the cores that this process may use, within a container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from eigenlens._errors import InputError

_ALWAYS_FITS = 1 << 26  # asking the system takes longer than a small job does
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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
