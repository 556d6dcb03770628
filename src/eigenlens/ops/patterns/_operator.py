"""An LBP operator: its checked settings, its tables, and the size of its output."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from eigenlens._device import like
from eigenlens._errors import SettingError
from eigenlens._settings import check_choice, check_number, check_whole
from eigenlens._types import Array
from eigenlens.kernels import _lbp
from eigenlens.kernels._sampling import Samples, sample_table

MAPPINGS = {"none": _lbp.NONE, "ri": _lbp.RI, "u2": _lbp.U2, "riu2": _lbp.RIU2}
MAX_RADIUS = 1000


@dataclass(frozen=True, eq=False)  # make_operator's cache makes equal settings one object
class Operator:
    samples: Samples
    mapping: str
    strict: bool

    @cached_property
    def n_bins(self) -> int:
        points = self.samples.n_points
        return {
            "none": 1 << points,
            # Burnside's count of binary necklaces.
            "ri": sum(1 << math.gcd(turn, points) for turn in range(points)) // points,
            "u2": points * (points - 1) + 3,
            "riu2": points + 2,
        }[self.mapping]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The smallest unsigned type that holds every code."""
        n_values = 1 << self.samples.n_points if self.mapping == "ri" else self.n_bins
        return np.min_scalar_type(n_values - 1)

    def to_bins(self, codes: Array) -> Array:
        """Histogram bins of mapped codes. Only ``ri`` has gaps to close."""
        bins: Array = like(self._ri_bins, codes)[codes] if self.mapping == "ri" else codes
        return bins

    @cached_property
    def _ri_bins(self) -> Array:
        is_least = np.empty(1 << self.samples.n_points, bool)
        _lbp.mark_least_turns(self.samples.n_points, is_least)
        bins = np.zeros(len(is_least), np.min_scalar_type(self.n_bins - 1))
        bins[is_least] = np.arange(self.n_bins)
        return bins


def make_operator(
    n_points: int = 8,
    radius: float = 1,
    mapping: str = "none",
    sampling: str = "circle",
    ties: str = "set",
) -> Operator:
    try:
        return _checked_operator(n_points, radius, mapping, sampling, ties)
    except TypeError:  # the cache cannot hash a list; let the checks say which setting is one
        return _checked_operator.__wrapped__(n_points, radius, mapping, sampling, ties)


@lru_cache(maxsize=64, typed=True)
def _checked_operator(
    n_points: int, radius: float, mapping: str, sampling: str, ties: str
) -> Operator:
    check_whole("n_points", n_points, 1, 32)
    check_number("radius", radius, MAX_RADIUS)
    check_choice("mapping", mapping, MAPPINGS)
    check_choice("sampling", sampling, ("circle", "square"))
    check_choice("ties", ties, ("set", "strict"))
    if sampling == "square" and (n_points != 8 or radius % 1):
        raise SettingError(
            "Square sampling takes 8 points and a whole radius, "
            f"got n_points={n_points} and radius={radius}. Use sampling='circle'."
        )
    samples = sample_table(int(n_points), float(radius), sampling == "square")
    return Operator(samples, mapping, ties == "strict")
