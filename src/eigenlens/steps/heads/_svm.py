"""A linear support vector machine."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._machine import spans
from eigenlens._messages import InputError
from eigenlens._settings import check_choice, check_flag, check_number
from eigenlens._types import Array
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels, require_classes
from eigenlens.steps.heads._base import Classifier

_MOST_STEPS = 100


def newton_svm(rows: Array, signs: Array, costs: Array) -> Array:
    """Weights, then the intercept b, for ½(|w|² + b²) + Σ cost · max(0, 1 - sign · (w·x + b))²."""
    size = rows.shape[1] + 1
    weights, outputs = np.zeros(size), np.zeros(len(rows))
    active = np.zeros(len(rows), bool)
    hessian, pull = np.eye(size), np.zeros(size)

    def objective(candidate: Array, values: Array) -> float:
        return float(candidate @ candidate / 2 + costs @ np.maximum(1 - signs * values, 0) ** 2)

    for _ in range(_MOST_STEPS):
        # On the samples inside the margin the problem is ridge regression. Few change sides.
        inside = signs * outputs < 1
        for changed, direction in ((inside & ~active, 2), (active & ~inside, -2)):
            indices = np.flatnonzero(changed)
            for part in (indices[span] for span in spans(len(indices), 4096)):
                roots = np.sqrt(costs[part])
                scaled = np.column_stack([rows[part] * roots[:, None], roots])
                hessian += direction * (scaled.T @ scaled)
                pull += direction * (signs[part] * roots) @ scaled
        active, target = inside, np.linalg.solve(hessian, pull)
        aims = np.concatenate([rows[part] @ target[:-1] for part in spans(len(rows), 1024)])
        aims += target[-1]
        if np.array_equal(signs * aims < 1, active):
            return target
        before, length = objective(weights, outputs), 1.0
        step, change = target - weights, aims - outputs
        while objective(weights + length * step, outputs + length * change) >= before:
            length /= 2
            if length < 1e-10:
                return weights
        weights, outputs = weights + length * step, outputs + length * change
    return weights


@dataclass(repr=False, eq=False)
class LinearSVM(Classifier):
    """scikit-learn's ``LinearSVC``, with only its weights kept.

    Parameters
    ----------
    C : float, default 1
        The cost of a training error. Lower values give a smoother boundary.
    balanced : bool, default False
        Make a rare class count as much as a common one.
    solver : {"auto", "liblinear", "newton"}, default "auto"
        ``LinearSVC`` itself, or Newton's method on the same objective. "auto" takes Newton's from
        1,000 samples of up to 2,000 features, where it is many times as fast.

    Attributes
    ----------
    classes_ : array, shape (n_classes,)
    coef_ : array, shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : array, shape (len(coef_),)

    Examples
    --------
    >>> import eigenlens as el
    >>> el.LinearSVM().fit([[-1], [1]], ["left", "right"]).predict([[5]]).tolist()
    ['right']
    """

    C: float = 1.0
    _: KW_ONLY
    balanced: bool = False
    solver: str = "auto"

    score_kind = "margin"
    keeps: ClassVar = "the labels, and a weighted sum of the samples for each"
    stored: ClassVar = INPUT_FIELDS | {
        "classes_": "labels c",
        "coef_": "float k d",
        "intercept_": "float k",
    }

    def check_settings(self) -> None:
        check_number("C", self.C)
        check_flag("balanced", self.balanced)
        check_choice("solver", self.solver, ("auto", "liblinear", "newton"))

    def restore(self) -> None:
        if len(self.coef_) != (1 if len(self.classes_) == 2 else len(self.classes_)):
            raise InputError("coef_ does not match the classes")

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        sparse_copy = 0 if self._takes_newton(n_samples, example.size) else 16 * example.size
        return n_samples * (example.nbytes + sparse_copy)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn one boundary for two classes, or one for each class against the rest."""
        self.check_settings()
        rows = check_rows(self, X, reset=True)
        self.classes_, codes = encode_labels(y, len(rows))
        require_classes(self.classes_)
        solve = self._by_newton if self._takes_newton(*rows.shape) else self._by_liblinear
        weights = solve(rows, codes)
        self.coef_: Array = np.ascontiguousarray(weights[:, :-1])
        self.intercept_: Array = weights[:, -1].copy()
        return self

    def _takes_newton(self, n_samples: int, n_features: int) -> bool:
        tall = n_samples >= 1000 and n_features <= min(n_samples, 2000)
        return tall if self.solver == "auto" else self.solver == "newton"

    def _by_liblinear(self, rows: Array, codes: Array) -> Array:
        from sklearn.svm import LinearSVC

        # The primal solver converges on unscaled scores, where the dual one often does not.
        weight = "balanced" if self.balanced else None
        machine = LinearSVC(C=self.C, class_weight=weight, dual=False).fit(rows, codes)
        return np.column_stack([machine.coef_, machine.intercept_])

    def _by_newton(self, rows: Array, codes: Array) -> Array:
        counts = np.bincount(codes)
        weights = (counts.mean() / counts if self.balanced else np.ones(len(counts)))[codes]
        if len(counts) == 2:
            return newton_svm(rows, 2.0 * codes - 1, self.C * weights)[None]
        # As in liblinear, a class's weight applies only where it is the positive class.
        chosen = (codes == code for code in range(len(counts)))
        problems = ((2.0 * own - 1, self.C * np.where(own, weights, 1)) for own in chosen)
        return np.stack([newton_svm(rows, signs, costs) for signs, costs in problems])

    def _class_scores(self, rows: Array) -> Array:
        margins = rows @ self.coef_.T + self.intercept_
        return np.hstack([-margins, margins]) if len(self.classes_) == 2 else np.asarray(margins)

    def decision_function(self, X: Any) -> Array:
        """Margins, as ``LinearSVC`` gives them."""
        scores = self.class_scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores
