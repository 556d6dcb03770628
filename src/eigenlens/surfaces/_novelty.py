"""How unlike every label a sample is, and how unlike the training samples were when left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from eigenlens._types import Array
from eigenlens.ops.linalg._copies import FEWEST_FEATURES, Neighbourhoods, sketch
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.linalg._nystroem import INTERCEPT, NystroemPoints
from eigenlens.ops.linalg._ridge import factorise, invert_lower, one_hot, ridge_with_left_out
from eigenlens.steps.heads._calibrated import balanced_sample

_MOST_SAMPLES = 1000
_PENALTY = 0.03
_PRIOR_SAMPLES = 8  # a label with fewer takes its usual variance mostly from the other labels
_LEAST_SPREAD = 0.02
_MISS_WEIGHT = 0.8
_FAR = -0.1  # the log variance at which the samples of no label explain a tenth of a new one


@dataclass
class Novelty:
    """Three signs, from a Gaussian process on each label's samples and a ridge fit on them all.

    They are the least log variance against what is usual for its label, the distance of the ridge
    outputs from the nearest one-hot row, and the least log variance itself.
    """

    points: NystroemPoints
    members: Array  # (n, n_views), the indices of the points that stand for each sample
    codes: Array
    dual: Array  # (n * n_views, n_classes)
    usual: Array  # (n_classes,) log variances
    left_out: Array  # (n, 3), the signs of each sample as if it were new

    @classmethod
    def of(cls, points: NystroemPoints, codes: Array, n_views: int, n_classes: int) -> Novelty:
        """``codes`` has the class of each sample whose views are the points."""
        members = np.arange(len(points.points)).reshape(-1, n_views)
        chosen = balanced_sample(codes, _MOST_SAMPLES)
        if points.points.shape[1] >= FEWEST_FEATURES:  # a sample with a copy would seem familiar
            near = Neighbourhoods.of(sketch(points.take(members[chosen, 0]).rows), codes[chosen])
            chosen = chosen[near.originals() == np.arange(len(chosen))]
        self = cls(points, members[chosen], codes[chosen], *[np.empty(0)] * 3)
        lower, lost = points.take(self.members.ravel()).own_kernel()
        kernel = np.tril(lower) + np.tril(lower, -1).T
        variances = self._log_variances(kernel)
        sizes, own = np.bincount(self.codes, minlength=n_classes), np.empty(len(chosen))
        for samples, half in self._factors:
            columns = half.T.reshape(len(samples), n_views, -1)
            alone = np.linalg.inv(columns @ columns.mT)[:, 0, 0] - _PENALTY
            own[samples] = variances[samples, self.codes[samples]] = _log(alone)
        has_peers = sizes[self.codes] > 1
        overall = np.median(own[has_peers] if has_peers.any() else variances.min(1))
        self.usual = np.full(n_classes, overall, np.float32)
        for code in np.flatnonzero(sizes > 1):
            trust = sizes[code] / (sizes[code] + _PRIOR_SAMPLES)
            self.usual[code] += trust * (np.median(own[self.codes == code]) - overall)
        targets = one_hot(np.repeat(self.codes, n_views), n_classes) - np.float32(1 / n_classes)
        self.dual, errors = ridge_with_left_out(lower, lost + _PENALTY, targets, n_views)
        self.left_out = self._signs(variances, targets[::n_views] - errors)
        return self

    @cached_property
    def _factors(self) -> list[tuple[Array, Array]]:
        """For each label that has samples: those, and the inverse factor of their kernel."""
        factors = []
        for samples in filter(len, class_members(self.codes, self.codes.max() + 1)):
            lower, lost = self.points.take(self.members[samples].ravel()).own_kernel()
            factors.append((samples, invert_lower(factorise(lower - INTERCEPT, lost + _PENALTY))))
        return factors

    def _log_variances(self, kernel: Array) -> Array:
        """``(n, n_classes)``, from the kernel of some samples' views to the members.

        Only the first view counts. A turned one has fewer pixels, and so is noisier.
        """
        first = kernel[:: (n_views := self.members.shape[1])]
        by_sample = first.reshape(len(first), -1, n_views)
        variances = np.zeros((len(first), self.codes.max() + 1))
        for samples, half in self._factors:
            known = (by_sample[:, samples].reshape(len(first), -1) - INTERCEPT) @ half.T
            variances[:, self.codes[samples[0]]] = _log(1 - np.vecdot(known, known))
        return variances

    def _signs(self, variances: Array, outputs: Array) -> Array:
        nearest, n_classes = variances.argmin(1), outputs.shape[1]
        misses = outputs - one_hot(outputs.argmax(1), n_classes) + 1 / n_classes
        least = variances.min(1)
        signs = least - self.usual[nearest], np.linalg.norm(misses, axis=1), least
        return np.column_stack(signs).astype(np.float32)

    def _combined(self, signs: Array) -> Array:
        """In deviations of the training samples. The last sign is for labels with few samples."""
        spreads = np.maximum(self.left_out.std(0), _LEAST_SPREAD)
        relative, miss, absolute = ((signs - self.left_out.mean(0)) / spreads).T
        return np.asarray(np.maximum(relative + _MISS_WEIGHT * miss, absolute))

    def _limit(self, rate: float) -> float:
        """What this share of new samples of the known labels exceed."""
        values = self._combined(self.left_out).astype(float)
        # A sample that is left out lacks one of its label's few, so it seems newer than a new one.
        share = min(rate * (1 + 2 * len(self.usual) / len(values)), 1)
        if share * (len(values) + 1) >= 1:
            return float(np.quantile(values, 1 - share, method="weibull"))
        # There are too few samples to count on, so a normal tail goes on from them.
        reach = stdtrit(len(values) - 1, 1 - rate) * np.sqrt(1 + 1 / len(values))
        return float(max(values.max(), values.mean() + reach * max(values.std(ddof=1), 0.5)))

    def excess(self, kernel: Array, rate: float) -> Array:
        """How far each sample is past the limit, from the kernel of its views to all points."""
        kernel = kernel.take(self.members.ravel(), 1)
        outputs = (kernel @ self.dual).reshape(-1, self.members.shape[1], len(self.usual)).mean(1)
        signs = self._signs(self._log_variances(kernel), outputs)
        # One odd training sample must not put the limit beyond what is far from all of them.
        beyond_all = 20 * (signs[:, 2] - _FAR) if rate else -np.inf
        return np.asarray(np.maximum(self._combined(signs) - self._limit(rate), beyond_all))


def _log(variances: Array) -> Array:
    return np.asarray(np.log(np.maximum(variances, 1e-6)))
