"""Principal component analysis."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from eigenlens import _device
from eigenlens._machine import spans
from eigenlens._messages import InputError
from eigenlens._settings import check_choice, check_components, check_flag, is_whole
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.linalg._moments import Moments, merged
from eigenlens.ops.linalg._pca import Subspace, axes_from_moments, principal_axes
from eigenlens.steps._base import Incremental
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, require_fitted


class Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A transformer from rows to ``n_components_`` scores."""

    components_: Array
    n_components: float | None

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def least_output(self, n_samples: int, example: Array) -> Array:
        return np.zeros(least_count(self.n_components, min(n_samples, example.size)), np.float32)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def least_count(wanted: Any, most: int) -> int:
    """Only fitting can tell how many components make up a share."""
    return min(wanted, most) if is_whole(wanted) else 1


def project(rows: Array, mean: Array, components: Array) -> Array:
    """``(rows - mean) @ components.T``, without a centred copy of all rows at once."""
    centre, axes = _device.to_device(mean), _device.to_device(components).T
    parts = spans(len(rows), max(256, (1 << 22) // rows.shape[1]))
    scores = ((_device.to_device(rows[part]) - centre) @ axes for part in parts)
    return np.concatenate([_device.like(some, rows) for some in scores])


def shares(values: Array, total: float) -> Array:
    """Each value's share of the total; zeros for constant data."""
    return values / total if total > 0 else np.zeros_like(values)


@dataclass(repr=False, eq=False)
class PCA(Projection, Incremental):
    """Project rows or images on their directions of greatest variance (Turk and Pentland 1991).

    Results equal those of scikit-learn's full solver, signs included, and are the same on every
    run. float64 input gives float64; uint8, uint16 and float32 give float32.

    Parameters
    ----------
    n_components : int or float, optional
        A count, or a share of the variance: the fewest components that reach it are kept. The
        default keeps ``min(n_samples, n_features)``.
    whiten : bool, default False
        Give each score unit variance. A component without variance then scores 0.
    solver : {"auto", "gram", "covariance"}, default "auto"
        Work on samples by samples, or on features by features. "auto" takes the smaller.
    device : {"cpu", "cuda"}, default "cpu"
        Where to fit and transform. A model file does not keep it.

    Attributes
    ----------
    components_ : array, shape (n_components_, n_features)
    mean_ : array, shape (n_features,)
    explained_variance_, explained_variance_ratio_ : arrays, shape (n_components_,)
    image_shape_ : (height, width), or None if fitted on rows

    Examples
    --------
    >>> import eigenlens as el
    >>> pca = el.PCA(0.9).fit([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]])
    >>> pca.components_, pca.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    """

    n_components: float | None = None
    _: KW_ONLY
    whiten: bool = False
    solver: str = "auto"
    device: str = "cpu"

    keeps: ClassVar = "the mean, and axes that are weighted sums of the samples"
    stored: ClassVar = INPUT_FIELDS | {
        "mean_": "float d",
        "components_": "float k d",
        "explained_variance_": "float k",
        "explained_variance_ratio_": "float k",
    }

    _precision: Any = field(default=None, init=False)

    def check_settings(self) -> None:
        _device.check_device(self.device)
        check_components("n_components", self.n_components)
        check_flag("whiten", self.whiten)
        check_choice("solver", self.solver, ("auto", "gram", "covariance"))

    @_device.may_use_gpu
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the components of rows ``(n, n_features)`` or a stack ``(n, height, width)``."""
        self.check_settings()
        self._forget_batches()
        rows = check_rows(self, X, reset=True, keep_on_gpu=True)
        self._dtype = working_float(rows.dtype)
        if _device.fits_on_device(rows):
            subspace = _device.run_on_device(principal_axes, rows, self.n_components, self.solver)
            self._keep(subspace, len(rows))
        else:
            self.solve(self.summarise(rows, None))
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn from one more batch. The result equals `fit` on all batches so far.

        Every call solves again, so batches should be large. Until there are ``n_components``
        samples, fewer components are kept.
        """
        self._precision = np.float64  # the batches cannot be read again if float32 falls short
        return super().partial_fit(X, y, classes)

    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        self.check_settings()
        self._dtype = working_float(check_rows(self, X, reset=True, keep_on_gpu=True).dtype)

    @_device.may_use_gpu
    def summarise(self, X: Any, y: Any) -> Moments:
        rows = check_rows(self, X, keep_on_gpu=True)
        parts = spans(len(rows), _device.rows_that_fit(4 * rows.shape[1]))
        return merged(_device.run_on_device(Moments.of, rows[p], self._precision) for p in parts)

    @_device.may_use_gpu
    def solve(self, summary: Moments) -> None:
        wanted = self.n_components
        if wanted is not None and self._summary is not None:
            wanted = min(wanted, summary.count)
        self._keep(axes_from_moments(summary, wanted, self._dtype), summary.count)

    def _keep(self, subspace: Subspace, n_samples: int) -> None:
        self.mean_, self.components_ = subspace.mean, subspace.components
        self.explained_variance_ = subspace.scatter / max(n_samples - 1, 1)
        self.explained_variance_ratio_ = shares(subspace.scatter, subspace.total)

    def _deviations(self) -> Array:
        return np.asarray(np.sqrt(self.explained_variance_), self.components_.dtype)

    @_device.may_use_gpu
    def transform(self, X: Any) -> Array:
        """Scores, of shape ``(n, n_components_)``."""
        scores = project(check_rows(self, X, keep_on_gpu=True), self.mean_, self.components_)
        if self.whiten:
            deviations = self._deviations()
            scores /= _device.like(np.where(deviations > 0, deviations, np.inf), scores)
        return scores

    def inverse_transform(self, X: Any) -> Array:
        """Rebuild rows from scores, or images if the step was fitted on images."""
        require_fitted(self)
        scores = np.asarray(_device.to_host(X))
        if scores.shape[1:] != (self.n_components_,):
            raise InputError(f"Expected scores (n, {self.n_components_}), got {scores.shape}.")
        rows = (scores * self._deviations() if self.whiten else scores) @ self.components_
        return np.asarray(rows + self.mean_).reshape(len(rows), *self.image_shape_ or (-1,))
