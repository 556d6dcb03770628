"""What the ridge classifiers that give probabilities share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from eigenlens._machine import spans
from eigenlens._messages import note
from eigenlens._settings import check_flag, check_list, check_number, is_list
from eigenlens._types import Array
from eigenlens.ops.linalg._copies import FEWEST_FEATURES, Neighbourhoods, sketch
from eigenlens.ops.linalg._moments import class_members, merged
from eigenlens.ops.linalg._nystroem import NormalEquations
from eigenlens.ops.linalg._ridge import one_hot
from eigenlens.steps._base import Mergeable
from eigenlens.steps._validation import check_rows, encode_labels, require_classes
from eigenlens.steps.heads._base import Classifier

_USUAL_SCALE = 4.0
_BATCH = 4096

Solver = Callable[[float], tuple[Array, Array]]
"""From a penalty, the coefficients, and the error of each sample when it is left out."""


class Softmax(NamedTuple):
    """Probabilities are ``softmax(scale * scores + biases)``."""

    loss: float
    scale: float
    biases: Array


def fit_softmax(scores: Array, codes: Array, weights: Array, counts: Array) -> Softmax:
    """Minimise the weighted log loss of leave-one-out scores, of ``counts`` samples a class."""
    n_classes = scores.shape[1]
    informative = counts[codes] > 1  # leaving out a class's only sample says nothing about it
    if not informative.any():
        return Softmax(0, _USUAL_SCALE, np.zeros(n_classes))
    scores = scores[informative].astype(float)
    codes, weights = codes[informative], weights[informative, None]
    # Platt's soft targets keep the scale finite when the classes separate perfectly.
    smoothing = 1 / (counts[codes] + 2) / n_classes
    targets = np.repeat(smoothing[:, None] / (n_classes - 1), n_classes, 1)
    targets[np.arange(len(codes)), codes] = 1 - smoothing
    # A class with one sample has no say in the biases, and shares that of the next rarest.
    next_rarest = np.where(counts > 1, counts, np.inf).argmin()
    owners = np.where(counts > 1, np.arange(n_classes), next_rarest)

    def cost(values: Array) -> tuple[float, Array]:
        scale, biases = values[0], values[1:]
        logs = log_softmax(scale * scores + biases[owners], 1)
        slopes = weights * (np.exp(logs) - targets)
        loss = biases @ biases / 2 - (weights * targets * logs).sum()
        bias_slopes = np.bincount(owners, slopes.sum(0), n_classes) + biases
        return loss, np.r_[(slopes * scores).sum(), bias_slopes]

    start = np.r_[_USUAL_SCALE, np.zeros(n_classes)]
    bounds = [(0.5, 100), *[(None, None)] * n_classes]
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds)
    return Softmax(best.fun, best.x[0], best.x[1:][owners])


def balanced_sample(labels: Array, size: int) -> Array:
    """As many of each class as there are, up to an equal share: a rare class must be there."""
    classes, codes = np.unique(labels, return_inverse=True)
    order, rng = np.empty(len(codes)), np.random.default_rng(0)
    for members in class_members(codes, len(classes)):
        order[members] = rng.permutation(len(members))
    return np.sort(np.argsort(order, kind="stable")[: max(size, 2 * len(classes))])


class Sample(NamedTuple):
    """The training samples that are left out in turn, to choose the penalty and the calibration."""

    codes: Array
    shares: Array  # 1 over the number of each one's copies
    copies: list[list[int]]  # the groups that are left out together
    neighbourhoods: Neighbourhoods | None  # None if the rows are too short to tell copies
    class_sizes: Array  # in the whole training set
    class_weights: Array

    @property
    def weights(self) -> Array:
        return np.asarray(self.class_weights[self.codes] * self.shares)


class CalibratedRidge(Classifier, Mergeable):
    """A subclass says which sets are small (`_is_exact`) and fits those whole (`_fit_exactly`).

    It fits any other set in batches, by `_prepare`, `_summarise` and `solve`.
    """

    score_kind = "probability"
    regularization: float | Sequence[float]
    balanced: bool
    _sample: Sample  # only while fitting

    def _penalties(self) -> Any:
        return list(given) if is_list(given := cast(Any, self.regularization)) else [given]

    def check_settings(self) -> None:
        check_list("regularization", self._penalties(), 32)
        for penalty in self._penalties():
            check_number("regularization", penalty, 1e6)
        check_flag("balanced", self.balanced)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows ``(n, n_features)`` and their labels."""
        rows, codes = self._check_training_set(X, y, None)
        if self._is_exact(*rows.shape):
            self._fit_exactly(self._keep_sample(rows, codes, None))
            del self._sample
            return self
        chosen = self.choose_sample(codes)
        self._prepare(self._keep_sample(rows[chosen], codes[chosen], np.bincount(codes)))
        parts = spans(len(rows), _BATCH)
        self.solve(merged(self._summarise_batch(rows[part], codes[part]) for part in parts))
        return self

    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        rows, codes = self._check_training_set(X, y, classes)
        sizes = None if classes is None else np.unique(classes, return_counts=True)[1]
        self._prepare(self._keep_sample(rows, codes, sizes))

    def summarise(self, X: Any, y: Any) -> NormalEquations:
        rows = check_rows(self, X)
        return self._summarise_batch(rows, encode_labels(y, len(rows), self.classes_)[1])

    def _check_training_set(self, X: Any, y: Any, classes: Array | None) -> tuple[Array, Array]:
        self.check_settings()
        rows = check_rows(self, X, reset=True)
        self.classes_, codes = encode_labels(y, len(rows), classes)
        require_classes(self.classes_)
        return rows, codes

    def _keep_sample(self, rows: Array, codes: Array, class_sizes: Array | None) -> Array:
        """Set ``_sample``, and return its rows.

        A sample whose copy stayed in the fit would seem easy, and so make the model too sure. If
        these are all the samples, ``class_sizes`` is None, and copies share one count and are left
        out together. Otherwise only the first of the copies is learned.
        """
        originals, near = np.arange(len(rows)), None
        if rows.shape[1] >= FEWEST_FEATURES:
            near = Neighbourhoods.of(sketch(rows), codes)
            originals = near.originals()
        is_first = originals == np.arange(len(rows))
        if count := np.count_nonzero(~is_first):
            compared = f"{len(rows):,} training samples that were compared"
            note(f"Of {compared}, {count:,} repeat others, exactly or nearly, and so count once.")
        if class_sizes is not None:
            rows, codes, originals = rows[is_first], codes[is_first], np.arange(len(rows) - count)
        shares = 1 / np.bincount(originals)[originals]
        copies = [own.tolist() for own in class_members(originals, len(rows)) if len(own) > 1]
        sizes = np.bincount(codes, shares) if class_sizes is None else class_sizes
        weights = sizes.mean() / sizes if self.balanced else np.ones(len(sizes))
        self._sample = Sample(codes, shares, copies, near and near.take(is_first), sizes, weights)
        return rows

    def _summarise_batch(self, rows: Array, codes: Array) -> NormalEquations:
        weights = self._sample.class_weights[codes]
        if near := self._sample.neighbourhoods:
            weights[near.hold(sketch(rows), codes)] = 0  # `solve` adds the sample itself, once
        summary: NormalEquations = self._summarise(rows, codes, weights)
        return summary

    def _best_penalty(self, solver: Solver) -> tuple[Array, Softmax]:
        """Set ``regularization_``, and return its coefficients and their calibration."""
        trials = []
        for penalty in self._penalties():
            coefficients, errors = solver(penalty)
            calibration = self._fit_calibration(self._sample.codes, errors, self._sample.shares)
            trials.append((penalty, coefficients, calibration))
        self.regularization_, coefficients, calibration = min(trials, key=lambda t: t[2].loss)
        return coefficients, calibration

    def _targets(self, codes: Array) -> Array:
        return one_hot(codes, len(self.classes_)) - np.float32(1 / len(self.classes_))

    def _fit_calibration(self, codes: Array, errors: Array, shares: Array) -> Softmax:
        """From a sample's errors when left out. Each stands for its share of its class."""
        counts = np.bincount(codes, shares).round()
        weights = (self._sample.class_weights * self._sample.class_sizes / counts)[codes]
        weights *= shares / np.average(weights, weights=shares)
        return fit_softmax(self._targets(codes) - errors, codes, weights, counts)

    def reported(self, X: Any, raw_scores: Array) -> Array:
        return np.asarray(softmax(raw_scores, 1))

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape ``(n, n_classes)``, in the order of ``classes_``."""
        return self.class_scores(X)
