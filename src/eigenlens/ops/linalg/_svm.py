"""Minimises the objective of scikit-learn's ``LinearSVC`` by Newton's method.

Its own solver needs thousands of passes when the columns' scales differ as PCA scores' do. With
few columns, the exact Hessian is one matrix product, and about ten steps reach the optimum.
"""

import numpy as np

from eigenlens._parallel import spans
from eigenlens._types import Array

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
        aims = (
            np.concatenate([rows[part] @ target[:-1] for part in spans(len(rows), 1024)])
            + target[-1]
        )
        if np.array_equal(signs * aims < 1, active):
            return target
        before, length = objective(weights, outputs), 1.0
        while (
            objective(weights + length * (target - weights), outputs + length * (aims - outputs))
            >= before
        ):
            length /= 2
            if length < 1e-10:
                return weights
        weights, outputs = (
            weights + length * (target - weights),
            outputs + length * (aims - outputs),
        )
    return weights
