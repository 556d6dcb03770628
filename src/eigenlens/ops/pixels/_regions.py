"""Label images, as runs of pixels: any numbers then cost the same, and background costs nothing."""

from typing import Any, NamedTuple

import numpy as np

from eigenlens._machine import require_memory
from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._pixels import count_runs


class Runs(NamedTuple):
    """Stretches of a row that have one label, other than 0."""

    labels: Array  # each once, in ascending order
    owners: Array  # for each run, an index into those
    starts: Array  # in the flattened array
    lengths: Array


def find_runs(regions: Array) -> Runs:
    begins = np.ones(regions.shape, bool)
    np.not_equal(regions[..., 1:], regions[..., :-1], out=begins[..., 1:])
    starts = np.flatnonzero(begins)
    values, lengths = regions.ravel()[starts], np.diff(starts, append=regions.size)
    inside = np.flatnonzero(values)
    if (labels := np.unique(values[inside])).min(initial=0) < 0:
        raise InputError(f"Expected regions numbered from 1, with 0 for none, got {labels[0]}.")
    return Runs(labels, np.searchsorted(labels, values[inside]), starts[inside], lengths[inside])


def blank_counts(shape: tuple[int, int, int], dtype: Any) -> Array:
    """Zeros ``(n_images, n_regions, n_bins)``, if there is also room for their shares."""
    job = f"{shape[0] * shape[1]:,} histograms of {shape[2]:,} values"
    require_memory(12 * np.prod(shape, dtype=float), job, "Use mapping='riu2' or fewer images.")
    return np.zeros(shape, dtype)


def count_regions(bins: Array, n_bins: int, runs: Runs) -> Array:
    """Histograms ``(n_images, n_regions, n_bins)`` of a stack of bin numbers."""
    counts = blank_counts((len(bins), len(runs.labels), n_bins), np.uint32)
    rows = runs.starts // bins[0].size * len(runs.labels) + runs.owners
    count_runs(readonly(bins.ravel()), runs.starts, runs.lengths, rows, counts.reshape(-1, n_bins))
    return counts


def measure_regions(regions: Array) -> tuple[Array, Array, Array]:
    """The number, the box (x, y, width, height) and the area of each region of one image."""
    runs = find_runs(regions)
    corners = np.column_stack(np.unravel_index(runs.starts, regions.shape)[::-1])
    first, end = np.full((len(runs.labels), 2), regions.size), np.zeros((len(runs.labels), 2), int)
    np.minimum.at(first, runs.owners, corners)
    np.maximum.at(end, runs.owners, corners + np.c_[runs.lengths, np.ones_like(runs.lengths)])
    areas = np.bincount(runs.owners, runs.lengths).astype(int)
    return runs.labels.astype(int), np.hstack([first, end - first]), areas
