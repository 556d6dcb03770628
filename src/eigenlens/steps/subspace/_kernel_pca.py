"""Kernel principal component analysis."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._machine import require_memory, spans
from eigenlens._settings import check_choice, check_components, check_number, check_whole, is_whole
from eigenlens._types import Array
from eigenlens.ops._arrays import spread_sample, working_float
from eigenlens.ops.linalg._distances import EuclideanIndex, make_index
from eigenlens.ops.linalg._eigen import fix_signs, leading_eigenpairs
from eigenlens.ops.linalg._moments import Moments, centre_rows, merged
from eigenlens.ops.linalg._pca import check_count
from eigenlens.steps._base import Mergeable
from eigenlens.steps._validation import INPUT_FIELDS, check_rows
from eigenlens.steps.subspace._pca import Projection, shares

KERNELS = ("linear", "poly", "rbf", "chi2")
_EXACT_UP_TO = 10_000
_NYSTROEM_POINTS = 2_000
_BATCH = 2048


class Kernel:
    """A kernel between any rows and some fixed points.

    ``gamma`` may be None, for 1 / the points' mean squared distance, chi-square distance or squared
    length: the argument of the kernel is then about 1, whatever the data's units.
    """

    def __init__(
        self, points: Array, name: str, gamma: float | None, degree: int, coef0: float
    ) -> None:
        self.points, self.name, self.degree, self.coef0 = points, name, degree, coef0
        if name == "chi2":
            self._distances = make_index(points, name).distances
        else:
            self._distances = EuclideanIndex(points).squared_distances
        self.gamma = gamma or 1 / (self._typical_argument() or 1)

    def _typical_argument(self) -> float:
        rows = self.points[spread_sample(len(self.points), 256)]
        if self.name == "chi2":
            return float(make_index(rows, "chi2").distances(rows).mean())
        if self.name == "poly":
            return float(np.square(rows, dtype=np.float64).sum(1).mean())
        centred = centre_rows(rows)[1]
        return float(2 * np.einsum("ij,ij->i", centred, centred).mean(dtype=np.float64))

    @cached_property
    def _centred(self) -> tuple[Array, Array]:
        mean, centred = centre_rows(self.points)
        return mean.astype(centred.dtype), centred

    def __call__(self, rows: Array) -> Array:
        """``(n_rows, n_points)`` floats."""
        dtype = working_float(np.promote_types(rows.dtype, self.points.dtype))
        if self.name in ("rbf", "chi2"):
            values = self._distances(rows).astype(dtype, copy=False)
            values *= -self.gamma
            return np.asarray(np.exp(values, out=values))
        if self.name == "linear":  # centring first changes no score, and keeps more digits
            mean, centred = self._centred
            return np.asarray((centred if rows is self.points else rows - mean) @ centred.T)
        values = rows.astype(dtype, copy=False) @ self.points.astype(dtype, copy=False).T
        values *= self.gamma
        values += self.coef0
        powers = values.copy()
        for _ in range(self.degree - 1):  # several times as fast as np.power
            powers *= values
        return np.asarray(powers)


@dataclass(repr=False, eq=False)
class KernelPCA(Projection, Mergeable):
    """PCA in the feature space of a kernel (Schölkopf, Smola and Müller 1998).

    Scores and eigenvalues are scaled as in scikit-learn.

    Parameters
    ----------
    n_components : int or float, optional
        A count, or a share of the variance in feature space. The default keeps all that have any.
    kernel : {"rbf", "linear", "poly", "chi2"}, default "rbf"
        exp(-gamma |a-b|²); a·b, which gives plain PCA; (gamma a·b + coef0)**degree; or, for
        histograms, exp(-gamma Σ(a-b)²/(a+b)).
    gamma : float, optional
        The default is scaled from the data, so that what gamma multiplies averages 1.
    degree : int, default 3
    coef0 : float, default 1
    n_landmarks : int, optional
        Compare with only this many training samples (Nyström's approximation). The default is
        exact up to 10,000 samples, and takes 2,000 of them past that.

    Attributes
    ----------
    X_fit_ : array, shape (n_landmarks, n_features)
    eigenvalues_, explained_variance_ratio_ : arrays, shape (n_components_,)
    eigenvectors_ : array, shape (n_landmarks, n_components_)
    gamma_ : float

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.KernelPCA(2).fit_transform(np.random.default_rng(0).random((30, 5))).shape
    (30, 2)
    """

    n_components: float | None = None
    _: KW_ONLY
    kernel: str = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1
    n_landmarks: int | None = None

    fixed_by_fit = ("kernel", "gamma", "degree", "coef0")
    keeps: ClassVar = "the training samples themselves, or 2,000 of them"
    stored: ClassVar = INPUT_FIELDS | {
        "X_fit_": "values m d",
        "kernel_mean_": "float m",
        "eigenvectors_": "float m k",
        "eigenvalues_": "float k",
        "explained_variance_ratio_": "float k",
        "gamma_": "number",
    }

    def check_settings(self) -> None:
        check_components("n_components", self.n_components)
        check_choice("kernel", self.kernel, KERNELS)
        check_whole("degree", self.degree, 1, 20)
        check_number("coef0", self.coef0, zero=True)
        if self.gamma is not None:
            check_number("gamma", self.gamma)
        if self.n_landmarks is not None:
            check_whole("n_landmarks", self.n_landmarks, 1)

    def restore(self) -> None:
        self._use_points(self.X_fit_, self.gamma_)

    @property
    def n_components_(self) -> int:
        return len(self.eigenvalues_)

    def _use_points(self, points: Array, gamma: float | None) -> None:
        self._kernel = Kernel(points, self.kernel, gamma, self.degree, self.coef0)
        self.X_fit_: Array = points
        self.gamma_: float = float(self._kernel.gamma)

    def _own_kernel(self, points: Array) -> tuple[Array, float]:
        """The points' kernel matrix, and the size below which its eigenvalues are noise."""
        size = len(points)
        require_memory(16 * size**2, f"A {size:,} x {size:,} kernel", "Set n_landmarks lower.")
        self._use_points(points, self.gamma)
        matrix = self._kernel(points)
        return matrix, float(np.finfo(matrix.dtype).eps * matrix.diagonal().sum(dtype=np.float64))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the components of rows ``(n, n_features)`` or a stack ``(n, height, width)``."""
        self.check_settings()
        rows = check_rows(self, X, reset=True)
        if not self._is_exact(len(rows)):
            self._prepare(rows)
            self.solve(merged(self._summarise(rows[part]) for part in spans(len(rows), _BATCH)))
            return self
        check_count(self.n_components, len(rows), f"{len(rows)} sample(s)")
        matrix, noise = self._own_kernel(rows.copy())
        self.kernel_mean_ = matrix.mean(0, dtype=np.float64).astype(matrix.dtype)
        matrix -= self.kernel_mean_
        matrix -= (self.kernel_mean_ - self.kernel_mean_.mean())[:, None]
        vectors = self._decompose(matrix, noise)
        # Vectors that sum to zero centre a new sample's kernel row for free.
        self.eigenvectors_ = fix_signs(vectors - vectors.mean(1, keepdims=True)).T.copy()
        return self

    @property
    def sample_size(self) -> int:  # type: ignore[override]
        return self.n_landmarks or _NYSTROEM_POINTS

    def _is_exact(self, n_samples: int) -> bool:
        return n_samples <= (self.n_landmarks or _EXACT_UP_TO)

    def summary_bytes(self, n_samples: int, shape: tuple[int, ...]) -> float:
        return np.inf if self._is_exact(n_samples) else 8 * self.sample_size**2

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        side = n_samples if self._is_exact(n_samples) else self.sample_size
        return super().fit_bytes(n_samples, example) + 16 * side**2

    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        self.check_settings()
        self._prepare(check_rows(self, X, reset=True))

    def _prepare(self, rows: Array) -> None:
        matrix, noise = self._own_kernel(rows[spread_sample(len(rows), self.sample_size)])
        values, vectors = leading_eigenpairs(matrix, None)
        roots = np.sqrt(np.where(values > 10 * noise, values, np.inf))
        self._unmixer = (vectors / roots[:, None]).astype(matrix.dtype)
        self._mixer = vectors.T * np.sqrt(values)

    def summarise(self, X: Any, y: Any) -> Moments:
        return self._summarise(check_rows(self, X))

    def _summarise(self, rows: Array) -> Moments:
        return Moments.of(self._kernel(rows) @ self._unmixer.T)

    def solve(self, summary: Moments) -> None:
        check_count(self.n_components, len(self.X_fit_), f"{len(self.X_fit_)} compared samples")
        scatter = summary.scatter
        vectors = self._decompose(scatter, float(np.finfo(scatter.dtype).eps * scatter.trace()))
        weights = (vectors @ self._unmixer) * np.sqrt(self.eigenvalues_)[:, None]
        self.eigenvectors_ = fix_signs(weights.astype(scatter.dtype)).T.copy()
        self.kernel_mean_ = (self._mixer @ summary.mean).astype(scatter.dtype)
        del self._mixer, self._unmixer

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and give the training scores, which the exact route knows already."""
        if len(self.fit(X).X_fit_) < len(check_rows(self, X)):
            return self.transform(X)
        return np.asarray(self.eigenvectors_ * np.sqrt(self.eigenvalues_), self.eigenvectors_.dtype)

    def _decompose(self, matrix: Array, noise: float) -> Array:
        values, vectors = leading_eigenpairs(matrix, self.n_components)
        values = np.where(values > noise, values, 0)
        count = len(values) if is_whole(self.n_components) else max(np.count_nonzero(values), 1)
        self.eigenvalues_: Array = values[:count]
        total = float(matrix.trace(dtype=np.float64))
        self.explained_variance_ratio_ = shares(self.eigenvalues_, total)
        return vectors[:count]

    def transform(self, X: Any) -> Array:
        """Scores, of shape ``(n, n_components_)``."""
        rows = check_rows(self, X)
        kernels = (self._kernel(rows[part]) for part in spans(len(rows), _BATCH))
        scores = np.concatenate([(k - self.kernel_mean_) @ self.eigenvectors_ for k in kernels])
        scores /= np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        return scores
