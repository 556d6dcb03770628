"""Turns held-out scores into probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from eigenlens._types import Array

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
