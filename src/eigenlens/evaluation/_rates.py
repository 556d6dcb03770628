"""Shares of right answers, with intervals that allow for repeated and related images."""

from typing import NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.ops._intervals import wilson_interval


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f}-{100 * self.high:.1f})"


def rate(right: Array, groups: Array, weights: Array | None = None) -> Rate:
    """A weighted share with Wilson's interval, at the effective number of independent trials.

    Trials of one group (an image that is tested again, its copies, one person's photos) tend to
    agree. The spread between groups says how many independent trials they are worth.
    """
    shares = np.full(len(right), 1 / len(right)) if weights is None else weights / weights.sum()
    value = float(right.mean() if weights is None else np.clip(shares @ right, 0, 1))
    codes = np.unique(groups, return_inverse=True)[1]
    effective = 1 / float(np.square(np.bincount(codes, shares)).sum())  # if groups agreed entirely
    variance = float(np.square(np.bincount(codes, shares * (right - value))).sum())
    if variance > 1e-15:
        effective = min(value * (1 - value) / variance, 1 / float(shares @ shares))
    return Rate(value, *wilson_interval(value, effective), len(right))
