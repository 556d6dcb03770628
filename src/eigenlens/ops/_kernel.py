"""Kernel values between rows and a fixed set of landmarks."""

import numpy as np

from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops._distances import DistanceIndex

KERNELS = ("linear", "poly", "rbf", "chi2")


def spread_sample(n_total: int, n_wanted: int) -> Array:
    """Sorted indices of a fixed pseudo-random sample, or of all if there are no more than that."""
    return np.sort(np.random.default_rng(0).permutation(n_total)[:n_wanted])


class Kernel:
    """``gamma`` may be None, for 1 / the landmarks' mean squared distance, chi-square distance or
    squared length: the argument of the kernel is then about 1, whatever the data's units."""

    def __init__(
        self, landmarks: Array, name: str, gamma: float | None, degree: int = 3, coef0: float = 1
    ) -> None:
        self.landmarks, self.name, self.degree, self.coef0 = landmarks, name, degree, coef0
        self._index = DistanceIndex(landmarks, "chi2" if name == "chi2" else "squared")
        self.gamma = gamma or 1 / (self._typical_argument() or 1)

    def _typical_argument(self) -> float:
        rows = self.landmarks[spread_sample(len(self.landmarks), 256)]
        if self.name == "chi2":
            return float(DistanceIndex(rows, "chi2").distances(rows).mean())
        if self.name == "poly":
            return float(np.square(rows, dtype=np.float64).sum(1).mean())
        return float(2 * rows.var(0, dtype=np.float64).sum())

    def __call__(self, rows: Array) -> Array:
        """``(n_rows, n_landmarks)`` floats."""
        dtype = working_float(np.promote_types(rows.dtype, self.landmarks.dtype))
        if self.name in ("rbf", "chi2"):
            values = self._index.distances(rows).astype(dtype, copy=False)
            values *= -self.gamma
            return np.asarray(np.exp(values, out=values))
        if self.name == "linear":  # centring first changes no score, and keeps more digits
            return self._index.centred_products(rows)
        values = rows.astype(dtype, copy=False) @ self.landmarks.astype(dtype, copy=False).T
        values *= self.gamma
        values += self.coef0
        powers = values.copy()
        for _ in range(self.degree - 1):  # several times as fast as np.power
            powers *= values
        return np.asarray(powers)
