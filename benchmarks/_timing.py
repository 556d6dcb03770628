"""Times us beside a peer, and prints Markdown tables."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from time import perf_counter, sleep

import eigenlens as el


class Quiet(el.Listener):
    def note(self, text):
        pass


def timed(work):
    start = perf_counter()
    result = work()
    return perf_counter() - start, result


def best_time(work, seconds):
    """The best time of the calls that fit in ``seconds``, and the result."""
    sleep(0.15)  # BLAS threads spin for a while after the other side's last call
    deadline = perf_counter() + seconds
    best, result = timed(work)
    while perf_counter() < deadline:
        best = min(best, timed(work)[0])
    return best, result


def race(ours, *peers, rounds=3):
    """Best times in alternating rounds, so that a change in the machine's load meets both sides.

    Of several peers, which are ways to set one up, the fastest counts. Gives our time, the
    peer's, and both results. A call that takes more than 5 s is not repeated.
    """
    sides = [ours, *peers]
    times, results = [float("inf")] * len(sides), [None] * len(sides)
    ours()  # compiling is timed apart, with the whole processes
    for turn in range(rounds):
        for index, work in enumerate(sides):
            if not turn or times[index] < 5:
                seconds, results[index] = best_time(work, 0.3)
                times[index] = min(times[index], seconds)
    fastest = min(range(1, len(sides)), key=times.__getitem__)
    return times[0], times[fastest], results[0], results[fastest]


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def print_header(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_race_header(title, peer):
    print_header(title, "Work", "eigenlens", peer, "Ratio")


def print_race(work, ours, peer):
    ratio = peer / ours
    print_row(work, duration(ours), duration(peer), f"**{ratio:.{0 if ratio >= 20 else 1}f}x**")


def agreement(ours, theirs, least, what="labels"):
    """Stops the run if the two sides did not do the same job."""
    share = (ours == theirs).mean()
    if share < least:
        raise SystemExit(f"Only {share:.2%} of the {what} agree with the peer's.")


def print_machine(*packages):
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")),
        platform.processor(),
    )
    versions = ", ".join(f"{p} {version(p)}" for p in ("numpy", "numba", *packages))
    print(f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
