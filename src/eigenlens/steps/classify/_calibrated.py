"""What the ridge classifiers that give probabilities share."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from scipy.special import softmax

from eigenlens._settings import check_flag, check_list, check_number, is_list
from eigenlens._types import Array
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.linalg._ridge import one_hot
from eigenlens.steps._base import Mergeable
from eigenlens.steps.classify._base import Classifier
from eigenlens.steps.classify._calibration import Softmax, fit_softmax


def balanced_sample(labels: Array, size: int) -> Array:
    """As many of each class as there are, up to an equal share: a rare class must be there."""
    classes, codes = np.unique(labels, return_inverse=True)
    order, rng = np.empty(len(codes)), np.random.default_rng(0)
    for members in class_members(codes, len(classes)):
        order[members] = rng.permutation(len(members))
    return np.sort(np.argsort(order, kind="stable")[: max(size, 2 * len(classes))])


class CalibratedRidge(Classifier, Mergeable):
    score_kind = "probability"
    regularization: float | Sequence[float]
    balanced: bool
    _class_weights: Array
    _class_sizes: Array

    def _penalties(self) -> Any:
        return list(given) if is_list(given := cast(Any, self.regularization)) else [given]

    def check_settings(self) -> None:
        check_list("regularization", self._penalties(), 32)
        for penalty in self._penalties():
            check_number("regularization", penalty, 1e6)
        check_flag("balanced", self.balanced)

    def _weights(self, codes: Array) -> Array:
        counts = np.bincount(codes)
        return counts.mean() / counts if self.balanced else np.ones(len(counts))

    def _targets(self, codes: Array) -> Array:
        return one_hot(codes, len(self.classes_)) - np.float32(1 / len(self.classes_))

    def _fit_calibration(self, codes: Array, errors: Array) -> Softmax:
        """From a sample's errors when left out. Each stands for its share of its class."""
        weights = (self._class_weights * self._class_sizes / np.bincount(codes))[codes]
        return fit_softmax(self._targets(codes) - errors, codes, weights / weights.mean())

    def calibrate(self, raw_scores: Array) -> Array:
        return np.asarray(softmax(raw_scores, 1))

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape ``(n, n_classes)``, in the order of ``classes_``."""
        return self.class_scores(X)
