"""Kernel values between rows and a fixed set of landmarks."""

from functools import cached_property

import numpy as np

from eigenlens._types import Array
from eigenlens.ops._arrays import spread_sample, working_float
from eigenlens.ops.linalg._distances import EuclideanIndex
from eigenlens.ops.linalg._index import make_index
from eigenlens.ops.linalg._moments import centre_rows

KERNELS = ("linear", "poly", "rbf", "chi2")


class Kernel:
    """``gamma`` may be None, for 1 / the landmarks' mean squared distance, chi-square distance or
    squared length: the argument of the kernel is then about 1, whatever the data's units."""

    def __init__(
        self, landmarks: Array, name: str, gamma: float | None, degree: int = 3, coef0: float = 1
    ) -> None:
        self.landmarks, self.name, self.degree, self.coef0 = landmarks, name, degree, coef0
        if name == "chi2":
            self._distances = make_index(landmarks, name).distances
        else:
            self._distances = EuclideanIndex(landmarks).squared_distances
        self.gamma = gamma or 1 / (self._typical_argument() or 1)

    def _typical_argument(self) -> float:
        rows = self.landmarks[spread_sample(len(self.landmarks), 256)]
        if self.name == "chi2":
            return float(make_index(rows, "chi2").distances(rows).mean())
        if self.name == "poly":
            return float(np.square(rows, dtype=np.float64).sum(1).mean())
        centred = centre_rows(rows)[1]
        return float(2 * np.einsum("ij,ij->i", centred, centred).mean(dtype=np.float64))

    @cached_property
    def _centred(self) -> tuple[Array, Array]:
        mean, centred = centre_rows(self.landmarks)
        return mean.astype(centred.dtype), centred

    def __call__(self, rows: Array) -> Array:
        """``(n_rows, n_landmarks)`` floats."""
        dtype = working_float(np.promote_types(rows.dtype, self.landmarks.dtype))
        if self.name in ("rbf", "chi2"):
            values = self._distances(rows).astype(dtype, copy=False)
            values *= -self.gamma
            return np.asarray(np.exp(values, out=values))
        if self.name == "linear":  # centring first changes no score, and keeps more digits
            mean, centred = self._centred
            return np.asarray((centred if rows is self.landmarks else rows - mean) @ centred.T)
        values = rows.astype(dtype, copy=False) @ self.landmarks.astype(dtype, copy=False).T
        values *= self.gamma
        values += self.coef0
        powers = values.copy()
        for _ in range(self.degree - 1):  # several times as fast as np.power
            powers *= values
        return np.asarray(powers)
