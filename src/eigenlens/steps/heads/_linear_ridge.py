"""The classifier of the ``attribute`` recipe."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.linalg._moments import inner_products
from eigenlens.ops.linalg._nystroem import NormalEquations
from eigenlens.ops.linalg._ridge import factorise, ridge_with_left_out, solve_factored, solve_lower
from eigenlens.steps._validation import INPUT_FIELDS, check_rows
from eigenlens.steps.heads._calibrated import CalibratedRidge, Softmax, balanced_sample

_SAMPLE = 2000  # left out in turn, of a set that is too large to leave out all


class LinearRidge(CalibratedRidge):
    """Ridge regression on class indicators, giving calibrated probabilities.

    The penalty and the calibration come from leave-one-out scores, in closed form. Copies of a
    sample, exact or near, count once and are left out with it. The model is one row of weights for
    each class, however many samples it learned from.

    Parameters
    ----------
    regularization : float or list of float, default (0.2, 1, 4)
        The penalty, or several to choose from, for rows scaled to a total variance of 1.
    balanced : bool, default True
        As for `KernelRidge`.

    Attributes
    ----------
    classes_ : array, shape (n_classes,)
    coef_ : array, shape (n_classes, n_features)
    intercept_ : array, shape (n_classes,)
    regularization_ : float
    confidence_coef_, confidence_intercept_ : array of shape (n_features,) or None, and float
        A logistic function of the row, which multiplies its scores before they become
        probabilities. `fit` sets none; "builtin:gender" has one for children and small faces.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.LinearRidge().fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> (model.predict_proba([[1], [8]]) > 0.75).tolist()
    [[True, False], [False, True]]
    """

    keeps: ClassVar = "the labels, and a weighted sum of the samples for each"
    stored: ClassVar = INPUT_FIELDS | {
        "classes_": "labels c",
        "coef_": "float c d",
        "intercept_": "float c",
        "regularization_": "number",
        "confidence_coef_": "float? d",
        "confidence_intercept_": "number",
    }

    def __init__(
        self, *, regularization: float | Sequence[float] = (0.2, 1, 4), balanced: bool = True
    ) -> None:
        self.regularization = regularization
        self.balanced = balanced

    def choose_sample(self, labels: Array) -> Array:
        return balanced_sample(labels, _SAMPLE)

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return 8 * n_samples * example.size + 16 * min(n_samples, example.size) ** 2

    def _design(self, rows: Array) -> Array:
        """Centred and scaled, with a last column for the intercept."""
        design = np.ones((len(rows), rows.shape[1] + 1), self._mean.dtype)
        np.multiply(rows - self._mean, self._scale, out=design[:, :-1])
        return design

    def _is_exact(self, n_samples: int, n_features: int) -> bool:
        return n_samples <= n_features

    def _prepare(self, rows: Array) -> None:
        self._mean = rows.mean(0, working_float(rows.dtype))
        self._scale = 1 / (float(np.sqrt(np.square(rows - self._mean).sum(1).mean())) or 1)
        self._sample_design = self._design(rows)

    def _fit_exactly(self, rows: Array) -> None:
        """With few samples, the system of samples by samples is the smaller one."""
        self._prepare(np.ascontiguousarray(rows))
        sample, design = self._sample, self._sample_design
        gram, targets = inner_products(design), self._targets(sample.codes)

        def solver(penalty: float) -> tuple[Array, Array]:
            penalties = penalty / sample.weights
            dual, errors = ridge_with_left_out(gram.copy(), penalties, targets, 1, sample.copies)
            return design.T @ dual, errors

        self._keep(*self._best_penalty(solver))

    def _summarise(self, rows: Array, codes: Array, weights: Array) -> NormalEquations:
        design, targets = self._design(rows[weights > 0]), self._targets(codes[weights > 0])
        return NormalEquations.of_features(design.T, weights[weights > 0], targets)

    def solve(self, summary: NormalEquations) -> None:
        sample, design = self._sample, self._sample_design
        targets = self._targets(sample.codes)
        if sample.neighbourhoods:
            summary += NormalEquations.of_features(design.copy().T, sample.weights, targets)

        def solver(penalty: float) -> tuple[Array, Array]:
            factor = factorise(summary.scatter.copy(), penalty)
            weights = solve_factored(factor, summary.moments)
            leverages = np.square(solve_lower(factor, design.T)).sum(0)
            kept = np.maximum(1 - sample.weights * leverages, 1e-6)
            return weights, (targets - design @ weights) / kept[:, None]

        self._keep(*self._best_penalty(solver))
        del self._sample

    def _keep(self, weights: Array, calibration: Softmax) -> None:
        _, scale, biases = calibration
        self.coef_ = np.ascontiguousarray(scale * self._scale * weights[:-1].T, weights.dtype)
        self.intercept_ = scale * weights[-1] + biases - self.coef_ @ self._mean
        self.confidence_coef_: Array | None = None
        self.confidence_intercept_ = 0.0
        del self._sample_design, self._mean

    def _class_scores(self, rows: Array) -> Array:
        return np.asarray(rows @ self.coef_.T + self.intercept_)

    def reported(self, X: Any, raw_scores: Array) -> Array:
        if self.confidence_coef_ is not None:
            logits = check_rows(self, X) @ self.confidence_coef_ + self.confidence_intercept_
            raw_scores = raw_scores * expit(logits)[:, None]
        return super().reported(X, raw_scores)
