"""A linear support vector machine."""

from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._errors import InputError
from eigenlens._settings import check_choice, check_number
from eigenlens._types import Array
from eigenlens.classify._base import Classifier
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels, require_classes


class LinearSVM(Classifier):
    """scikit-learn's ``LinearSVC``, seeded, with only its weights kept.

    Parameters
    ----------
    C : float, default 1
        The cost of a training error. Lower values give a smoother boundary.
    class_weight : {None, "balanced"}, default None
        "balanced" makes a rare class count as much as a common one.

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

    score_kind = "margin"
    stored: ClassVar = INPUT_FIELDS | {
        "classes_": "labels c",
        "coef_": "float k d",
        "intercept_": "float k",
    }

    def __init__(self, C: float = 1.0, *, class_weight: str | None = None) -> None:
        self.C = C
        self.class_weight = class_weight

    def check_settings(self) -> None:
        check_number("C", self.C)
        check_choice("class_weight", self.class_weight, (None, "balanced"))

    def restore(self) -> None:
        if len(self.coef_) != (1 if len(self.classes_) == 2 else len(self.classes_)):
            raise InputError("coef_ does not match the classes")

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return n_samples * (example.nbytes + 16 * example.size)  # liblinear's sparse copy

    def fit(self, X: Any, y: Any) -> Self:
        """Learn one boundary for two classes, or one for each class against the rest."""
        from sklearn.svm import LinearSVC

        self.check_settings()
        rows = check_rows(self, X, reset=True)
        self.classes_, codes = encode_labels(y, len(rows))
        require_classes(self.classes_)
        # The primal solver converges on unscaled scores, where the dual one often does not.
        machine = LinearSVC(C=self.C, class_weight=self.class_weight, dual=False, random_state=0)
        machine.fit(rows, codes)
        self.coef_: Array = np.ascontiguousarray(machine.coef_)
        self.intercept_: Array = machine.intercept_
        return self

    def _class_scores(self, rows: Array) -> Array:
        margins = rows @ self.coef_.T + self.intercept_
        return np.hstack([-margins, margins]) if len(self.classes_) == 2 else np.asarray(margins)

    def decision_function(self, X: Any) -> Array:
        """Margins, as ``LinearSVC`` gives them."""
        scores = self.class_scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores
