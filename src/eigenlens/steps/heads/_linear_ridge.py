"""The classifier of the ``attribute`` recipe."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.linalg._moments import inner_products, merged
from eigenlens.ops.linalg._nystroem import NormalEquations
from eigenlens.ops.linalg._ridge import factorise, ridge_with_left_out, solve_lower
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels
from eigenlens.steps.heads._calibrated import CalibratedRidge, balanced_sample

_SAMPLE = 2000  # left out in turn, of a set that is too large to leave out all
_BATCH = 4096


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

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows ``(n, n_features)`` and their labels."""
        rows = check_rows(self, X, reset=True)
        classes, codes = encode_labels(y, len(rows))
        labels, few = classes[codes], len(rows) <= rows.shape[1]
        chosen = np.arange(len(rows)) if few else self.choose_sample(codes)
        self.prepare(rows[chosen], labels[chosen], None if few else labels)
        if few:
            self._choose(self._dual_solver())
        else:
            parts = spans(len(rows), _BATCH)
            self.solve(merged(self.summarise(rows[part], labels[part]) for part in parts))
        check_rows(self, X, reset=True)  # `prepare` saw only flattened rows
        return self

    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        """Keep the sample, which will choose the penalty and the calibration."""
        rows, self._codes = self._prepare_sample(X, y, classes)
        self._mean = rows.mean(0, working_float(rows.dtype))
        self._scale = 1 / (float(np.sqrt(np.square(rows - self._mean).sum(1).mean())) or 1)
        self._sample = self._design(rows)

    def summarise(self, X: Any, y: Any) -> NormalEquations:
        rows = check_rows(self, X)
        codes = encode_labels(y, len(rows), self.classes_)[1]
        weights = self._batch_weights(rows, codes)
        design, targets = self._design(rows[weights > 0]), self._targets(codes[weights > 0])
        return NormalEquations.of_features(design.T, weights[weights > 0], targets)

    def solve(self, summary: NormalEquations) -> None:
        if self._sampled:
            weights, targets = self._class_weights[self._codes], self._targets(self._codes)
            summary += NormalEquations.of_features(self._sample.copy().T, weights, targets)

        def solver(penalty: float) -> tuple[Array, Array]:
            factor = factorise(summary.scatter.copy(), penalty)
            weights = solve_lower(factor, solve_lower(factor, summary.moments), transposed=True)
            leverages = np.square(solve_lower(factor, self._sample.T)).sum(0)
            kept = np.maximum(1 - self._class_weights[self._codes] * leverages, 1e-6)
            return weights, (self._targets(self._codes) - self._sample @ weights) / kept[:, None]

        self._choose(solver)

    def _dual_solver(self) -> Callable[[float], tuple[Array, Array]]:
        gram, targets = inner_products(self._sample), self._targets(self._codes)

        def solver(penalty: float) -> tuple[Array, Array]:
            penalties = penalty / (self._class_weights[self._codes] * self._shares)
            dual, errors = ridge_with_left_out(gram.copy(), penalties, targets, 1, self._copies)
            return self._sample.T @ dual, errors

        return solver

    def _choose(self, solver: Callable[[float], tuple[Array, Array]]) -> None:
        """``solver`` gives a penalty's weights, and the sample's errors when left out."""
        codes, trials = self._codes, []
        for penalty in self._penalties():
            weights, errors = solver(penalty)
            trials.append((self._fit_calibration(codes, errors, self._shares), penalty, weights))
        calibration, self.regularization_, weights = min(trials, key=lambda trial: trial[0].loss)
        self.coef_: Array = np.ascontiguousarray(
            calibration.scale * self._scale * weights[:-1].T, weights.dtype
        )
        self.intercept_ = (
            calibration.scale * weights[-1] + calibration.biases - self.coef_ @ self._mean
        )
        self.confidence_coef_: Array | None = None
        self.confidence_intercept_ = 0.0
        del self._sample, self._codes, self._mean
        self._forget_sample()

    def _class_scores(self, rows: Array) -> Array:
        return np.asarray(rows @ self.coef_.T + self.intercept_)

    def reported(self, X: Any, raw_scores: Array) -> Array:
        if self.confidence_coef_ is not None:
            logits = check_rows(self, X) @ self.confidence_coef_ + self.confidence_intercept_
            raw_scores = raw_scores * expit(logits)[:, None]
        return super().reported(X, raw_scores)
