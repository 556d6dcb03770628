"""Refuses a job that cannot fit in memory before it starts."""

import psutil

from eigenlens._errors import InputError

_ALWAYS_FITS = 1 << 26  # asking the system takes longer than a small job does


def require_memory(n_bytes: float, job: str, way_out: str) -> None:
    """Raise unless ``n_bytes`` are free. ``job`` is the subject of the message."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{job} would need {n_bytes / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB are free. {way_out}"
        )
