"""Statistics of rows that can be summarised batch by batch and merged."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from eigenlens._device import on_gpu_call
from eigenlens._machine import require_memory, spans
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float

_Z = 1.959964  # a 95% interval


def centre_rows(rows: Array, dtype: Any = None) -> tuple[Array, Array]:
    """The float64 mean, and a centred copy of the rows. Constant columns become exactly zero."""
    centred = rows.astype(dtype or working_float(rows.dtype), order="C")
    first = centred[0].copy()
    centred -= first
    # Short float32 sums are accurate enough, and several times as fast as converting each value.
    sums = [centred[part].sum(0).astype(np.float64) for part in spans(len(rows), 64)]
    shift = np.stack(sums).sum(0) / len(rows)
    centred -= shift.astype(centred.dtype)
    return first + shift, centred


@on_gpu_call(lambda rows: rows @ rows.T)  # the host's memory is no limit there
def inner_products(rows: Array) -> Array:
    """``rows @ rows.T``, which NumPy computes as a symmetric update at half the cost."""
    require_memory(
        2 * len(rows) ** 2 * rows.itemsize,
        f"A {len(rows):,} x {len(rows):,} scatter matrix",
        "Use smaller images, fewer features or fewer images.",
    )
    return np.asarray(rows @ rows.T)


def merged[Summary](summaries: Iterable[Summary]) -> Summary:
    """Add summaries up as they come, so that no more than two are held."""
    return reduce(add, summaries)


@dataclass(frozen=True)
class Moments:
    """The count, mean and scatter of vectors, or of matrices.

    For matrices the scatter is Σ (A - Ā)ᵀ(A - Ā), as 2DPCA wants it.
    """

    count: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, samples: Array, dtype: Any = None) -> Moments:
        mean, centred = centre_rows(samples, dtype)
        return cls(len(samples), mean, inner_products(centred.reshape(-1, samples.shape[-1]).T))

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        gap = other.mean - self.mean
        between = np.atleast_2d(gap * np.sqrt(self.count * other.count / count))
        between = between.astype(self.scatter.dtype)
        scatter = np.dot(between.T, between.copy())  # a copy avoids the slow symmetric path
        scatter += self.scatter
        scatter += other.scatter
        return Moments(count, self.mean + gap * (other.count / count), scatter)


def class_members(codes: Array, n_classes: int) -> list[Array]:
    """The indices of each class's samples."""
    ends = np.cumsum(np.bincount(codes, minlength=n_classes))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def class_sums(samples: Array, codes: Array, n_classes: int) -> Array:
    """The float64 sum of each class's samples."""
    sums = np.zeros((n_classes, *samples.shape[1:]))
    for code, members in enumerate(class_members(codes, n_classes)):
        sums[code] = samples[members].sum(0, dtype=np.float64)
    return sums


@dataclass(frozen=True)
class ClassMoments:
    """`Moments` of all samples, with the count and sum of each class."""

    overall: Moments
    counts: Array
    sums: Array

    @classmethod
    def of(cls, samples: Array, codes: Array, n_classes: int) -> ClassMoments:
        counts = np.bincount(codes, minlength=n_classes)
        return cls(Moments.of(samples), counts, class_sums(samples, codes, n_classes))

    def __add__(self, other: ClassMoments) -> ClassMoments:
        overall = self.overall + other.overall
        return ClassMoments(overall, self.counts + other.counts, self.sums + other.sums)

    def offsets(self) -> Array:
        """Each class's mean minus the overall mean; zero for a class with no samples."""
        counts = self.counts.reshape(-1, *[1] * self.overall.mean.ndim)
        return np.asarray((self.sums - counts * self.overall.mean) / np.maximum(counts, 1))

    def within_scatter(self) -> Array:
        weighted = (self.offsets().T * np.sqrt(self.counts)).T.reshape(-1, self.sums.shape[-1])
        return np.asarray(self.overall.scatter - weighted.T @ weighted)


def wilson_interval(share: float, n_trials: float) -> tuple[float, float]:
    pull = _Z**2 / n_trials
    middle = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(min(middle - half, share), 0), min(max(middle + half, share), 1)
