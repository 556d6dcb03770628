"""Lets a fitted classifier of another library answer as ours do."""

from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.steps.classify._base import Classifier


class Borrowed(Classifier):
    score_kind = "score"

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    @property
    def classes_(self) -> Array:  # type: ignore[override]
        return np.asarray(self.classifier.classes_)

    def raw_scores(self, X: Any) -> Array:
        """Its own `predict` always comes first, also where its scores would say otherwise."""
        chosen = np.asarray(self.classifier.predict(X))[:, None] == self.classes_
        for method in ("predict_proba", "decision_function"):
            if hasattr(self.classifier, method):
                scores = np.asarray(getattr(self.classifier, method)(X), float)
                scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
                if scores.shape == chosen.shape:  # not so for one class against one
                    lifted = np.nextafter(scores.max(1, keepdims=True), np.inf)
                    beaten = ~chosen[np.arange(len(scores)), scores.argmax(1), None]
                    return np.where(chosen & beaten, lifted, scores)
        return np.asarray(chosen, float)
