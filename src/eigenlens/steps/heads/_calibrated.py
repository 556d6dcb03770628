"""What the ridge classifiers that give probabilities share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from eigenlens._messages import note
from eigenlens._settings import check_flag, check_list, check_number, is_list
from eigenlens._types import Array
from eigenlens.ops.linalg._copies import FEWEST_FEATURES, Neighbourhoods, sketch
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.linalg._ridge import one_hot
from eigenlens.steps._base import Mergeable
from eigenlens.steps._validation import check_rows, encode_labels, require_classes
from eigenlens.steps.heads._base import Classifier

_USUAL_SCALE = 4.0


class Softmax(NamedTuple):
    """Probabilities are ``softmax(scale * scores + biases)``."""

    loss: float
    scale: float
    biases: Array


def fit_softmax(scores: Array, codes: Array, weights: Array, counts: Array) -> Softmax:
    """Minimise the weighted log loss of leave-one-out scores, of ``counts`` samples a class."""
    n_classes = scores.shape[1]
    sizes = counts[codes]
    informative = sizes > 1  # leaving out a class's only sample says nothing about the class
    if not informative.any():
        return Softmax(0, _USUAL_SCALE, np.zeros(n_classes))
    scores, codes, weights, sizes = (
        a[informative] for a in (scores.astype(float), codes, weights, sizes)
    )
    # Platt's soft targets keep the scale finite when the classes separate perfectly.
    doubt = 1 / (sizes + 2) / n_classes
    targets = np.repeat(doubt[:, None] / (n_classes - 1), n_classes, 1)
    targets[np.arange(len(codes)), codes] = 1 - doubt
    # A class with one sample has no say in the biases, and shares that of the next rarest.
    owners = np.where(
        counts > 1, np.arange(n_classes), np.where(counts > 1, counts, np.inf).argmin()
    )

    def cost(values: Array) -> tuple[float, Array]:
        logs = log_softmax(values[0] * scores + values[1:][owners], 1)
        slopes = weights[:, None] * (np.exp(logs) - targets)
        loss = values[1:] @ values[1:] / 2 - (weights[:, None] * targets * logs).sum()
        return loss, np.r_[
            (slopes * scores).sum(), np.bincount(owners, slopes.sum(0), n_classes) + values[1:]
        ]

    bounds = [(0.5, 100), *[(None, None)] * n_classes]
    best = minimize(
        cost, np.r_[_USUAL_SCALE, np.zeros(n_classes)], jac=True, method="L-BFGS-B", bounds=bounds
    )
    return Softmax(best.fun, best.x[0], best.x[1:][owners])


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

    def _prepare_sample(self, X: Any, y: Any, classes: Array | None) -> tuple[Array, Array]:
        """The rows and codes of the sample that will be left out in turn.

        A sample whose copy stayed in the fit would seem easy, and so make the model too sure. If
        these are all the samples, ``classes`` is None, and copies share one count and are left out
        together. Otherwise it is the labels of all, and only the first of the copies is learned.
        """
        self.check_settings()
        rows = check_rows(self, X, reset=True)
        self.classes_, codes = encode_labels(y, len(rows), classes)
        require_classes(self.classes_)
        originals = every = np.arange(len(rows))
        self._sampled: Neighbourhoods | None = None
        if rows.shape[1] >= FEWEST_FEATURES:
            neighbourhoods = Neighbourhoods.of(sketch(rows), codes)
            originals = neighbourhoods.originals()
            self._sampled = neighbourhoods.take(originals == every)
        if count := np.count_nonzero(originals != every):
            compared = f"{len(rows):,} training samples that were compared"
            note(f"Of {compared}, {count:,} repeat others, exactly or nearly, and so count once.")
        if classes is not None:
            kept = originals == every
            rows, codes, originals = rows[kept], codes[kept], every[: len(rows) - count]
        self._shares = 1 / np.bincount(originals)[originals]
        self._copies = [own.tolist() for own in class_members(originals, len(rows)) if len(own) > 1]
        sizes = np.bincount(codes, self._shares)
        if classes is not None:
            sizes = np.bincount(encode_labels(classes, len(np.asarray(classes)))[1])
        self._class_sizes = sizes
        self._class_weights = sizes.mean() / sizes if self.balanced else np.ones(len(sizes))
        return rows, codes

    def _forget_sample(self) -> None:
        del self._sampled, self._shares, self._copies

    def _batch_weights(self, rows: Array, codes: Array) -> Array:
        """0 for the sample and its copies. `solve` then adds the sample, once."""
        weights: Array = self._class_weights[codes]
        return weights * ~self._sampled.hold(sketch(rows), codes) if self._sampled else weights

    def _targets(self, codes: Array) -> Array:
        return one_hot(codes, len(self.classes_)) - np.float32(1 / len(self.classes_))

    def _fit_calibration(self, codes: Array, errors: Array, shares: Array) -> Softmax:
        """From a sample's errors when left out. Each stands for its share of its class."""
        counts = np.bincount(codes, shares).round()
        weights = (self._class_weights * self._class_sizes / counts)[codes]
        weights *= shares / np.average(weights, weights=shares)
        return fit_softmax(self._targets(codes) - errors, codes, weights, counts)

    def reported(self, X: Any, raw_scores: Array) -> Array:
        return np.asarray(softmax(raw_scores, 1))

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape ``(n, n_classes)``, in the order of ``classes_``."""
        return self.class_scores(X)
