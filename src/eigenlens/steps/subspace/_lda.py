"""Regularised linear discriminant analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._settings import check_components, check_number
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.linalg._eigen import count_wanted, fix_signs, solve_whole
from eigenlens.ops.linalg._moments import ClassMoments, centre_rows, inner_products
from eigenlens.ops.linalg._pca import check_count
from eigenlens.ops.linalg._ridge import one_hot, solve_ridge
from eigenlens.steps._base import Incremental
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels, require_classes
from eigenlens.steps.subspace._pca import Projection, project, shares


class LDA(Projection, Incremental):
    """Project on the directions that best separate the classes (Belhumeur et al. 1997).

    The within-class scatter is regularised, so the result is sound with one image a class and
    with more pixels than images. In that second case the work is done in sample space.

    Parameters
    ----------
    n_components : int or float, optional
        A count, or a share of the separation. The default is one fewer than there are classes.
    regularization : float, default 0.1
        What is added to the within-class scatter in every direction, as a multiple of the total
        scatter's mean eigenvalue.

    Attributes
    ----------
    components_ : array, shape (n_components_, n_features)
        Scaled so that the regularised within-class variance of each score is 1.
    mean_ : array, shape (n_features,)
    classes_ : array, shape (n_classes,)
    explained_variance_ratio_ : array, shape (n_components_,)

    Examples
    --------
    >>> import eigenlens as el
    >>> lda = el.LDA().fit([[0, 0], [0, 9], [1, 0], [1, 9]], ["a", "a", "b", "b"])
    >>> (abs(lda.components_) > 1e-9).tolist()  # the wide second column says nothing
    [[True, False]]
    """

    keeps: ClassVar = "the mean, and axes that are weighted sums of the samples"
    stored: ClassVar = INPUT_FIELDS | {
        "mean_": "float d",
        "components_": "float k d",
        "classes_": "labels c",
        "explained_variance_ratio_": "float k",
    }

    def __init__(self, n_components: float | None = None, *, regularization: float = 0.1) -> None:
        self.n_components = n_components
        self.regularization = regularization

    def check_settings(self) -> None:
        check_components("n_components", self.n_components)
        check_number("regularization", self.regularization)

    @property
    def scalings_(self) -> Array:
        """``components_.T``, under scikit-learn's name."""
        return self.components_.T

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the directions from rows or a stack, and their labels."""
        self._forget_batches()
        rows, codes = self._check_training_set(X, y, None)
        if len(rows) > rows.shape[1]:
            self.solve(ClassMoments.of(rows, codes, len(self.classes_)))
            return self
        mean, centred = centre_rows(rows)
        members = one_hot(codes, len(self.classes_), np.float64)
        members /= np.sqrt(members.sum(0))
        gram = inner_products(centred).astype(np.float64)
        reach = members.T @ gram
        dual = solve_ridge(gram, self._penalty(gram, len(rows)), members)
        mixtures = self._mix(reach @ dual, len(rows))
        self._keep(mean, (mixtures @ dual.T).astype(centred.dtype) @ centred)
        return self

    def _check_training_set(self, X: Any, y: Any, classes: Array | None) -> tuple[Array, Array]:
        self.check_settings()
        rows = check_rows(self, X, reset=True)
        self._dtype = working_float(rows.dtype)
        self.classes_, codes = encode_labels(y, len(rows), classes)
        require_classes(self.classes_)
        return rows, codes

    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        self._check_training_set(X, y, classes)

    def summarise(self, X: Any, y: Any) -> ClassMoments:
        rows = check_rows(self, X)
        codes = encode_labels(y, len(rows), self.classes_)[1]
        return ClassMoments.of(rows, codes, len(self.classes_))

    def solve(self, summary: ClassMoments) -> None:
        overall = summary.overall
        between = summary.offsets() * np.sqrt(summary.counts)[:, None]
        penalty = self._penalty(overall.scatter, overall.count)
        weights = solve_ridge(overall.scatter.astype(np.float64), penalty, between.T)
        self._keep(overall.mean, self._mix(between @ weights, overall.count) @ weights.T)

    def _penalty(self, scatter: Array, n_samples: int) -> float:
        rank = max(min(n_samples - 1, self.n_features_in_), 1)
        return float(self.regularization * scatter.trace() / rank) or 1.0

    def _mix(self, explained: Array, n_samples: int) -> Array:
        """How the classes' ridge weights combine into discriminants.

        Ridge regression on class indicators spans the same space as LDA, so what is left is an
        eigenproblem with one row a class. Its eigenvalues are between / (total + penalty).
        """
        most = min(len(self.classes_) - 1, self.n_features_in_)
        check_count(self.n_components, most, "these classes and features")
        values, vectors = solve_whole((explained + explained.T) / 2, most)
        values = np.where(values > 100 * np.finfo(self._dtype).eps * values[0], values, 0)
        separation = values / np.maximum(1 - values, 1e-15)
        kept = slice(count_wanted(separation, self.n_components, float(separation.sum())))
        self.explained_variance_ratio_ = shares(separation, float(separation.sum()))[kept]
        variances = values * np.maximum(1 - values, 1e-15) / n_samples
        return np.asarray(vectors / np.sqrt(np.where(values > 0, variances, np.inf))[:, None])[kept]

    def _keep(self, mean: Array, components: Array) -> None:
        self.mean_ = mean.astype(self._dtype)
        self.components_ = fix_signs(components.astype(self._dtype, copy=False))

    def transform(self, X: Any) -> Array:
        """Scores, of shape ``(n, n_components_)``."""
        return project(check_rows(self, X), self.mean_, self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
