"""Ridge regression on Nyström's features: kernel values, whitened by the landmarks' own factor."""

from dataclasses import dataclass

import numpy as np

from eigenlens._device import namespace
from eigenlens._types import Array
from eigenlens.ops.linalg._moments import inner_products
from eigenlens.ops.linalg._ridge import factorise, solve_lower


@dataclass
class NormalEquations:
    scatter: Array
    moments: Array

    @classmethod
    def of(cls, factor: Array, kernel: Array, weights: Array, targets: Array) -> "NormalEquations":
        return cls.of_features(solve_lower(factor, kernel.T), weights, targets)

    @classmethod
    def of_features(cls, features: Array, weights: Array, targets: Array) -> "NormalEquations":
        """``features`` has a column for each sample, and is overwritten."""
        roots = np.sqrt(weights).astype(features.dtype)
        features *= roots
        return cls(inner_products(features), features @ (targets * roots[:, None]))

    def __add__(self, other: "NormalEquations") -> "NormalEquations":
        return NormalEquations(self.scatter + other.scatter, self.moments + other.moments)


def solve_with_left_out(
    scatter: Array,
    moments: Array,
    penalty: float,
    factor: Array,
    rows: Array,
    targets: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """The landmarks' coefficients, and some landmarks' mean residuals as if they were new samples.

    ``rows`` is (samples, views) of landmark indices, with a target and a weight for each sample.
    A sample must leave both the fit and the landmarks, or it would score unlike any new one.
    """
    xp, flat = namespace(factor), rows.reshape(-1)
    root = factorise(scatter, penalty)
    solution = solve_lower(root, solve_lower(root, moments), transposed=True)
    dual = solve_lower(factor, solution, transposed=True)

    def whitened(columns: Array) -> Array:
        return solve_lower(root, columns).T.reshape(*rows.shape, -1)

    def products(first: Array, second: Array) -> Array:
        result: Array = np.einsum("sui,svi->suv", first, second).astype(np.float64)
        return result

    # A landmark's own features are its row of the factor. `held` reads its coefficient.
    own = whitened(factor[flat].T)
    held = whitened(solve_lower(factor, xp.arange(len(factor))[:, None] == flat))
    shared = products(held, own)
    without = np.linalg.solve(products(held, held), shared).transpose(0, 2, 1)
    fitted = (factor[flat] @ solution).reshape(*rows.shape, -1) - without @ dual[rows]
    leverage = (products(own, own) - without @ shared) * weights[:, None, None]
    errors = np.linalg.solve(xp.eye(rows.shape[1]) - leverage, targets[:, None] - fitted)
    return dual, errors.mean(1)
