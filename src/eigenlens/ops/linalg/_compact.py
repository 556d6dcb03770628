"""Keeps many long rows in little space, for a kernel that must fit in a small model file."""

import numpy as np

from eigenlens._device import like
from eigenlens._types import Array
from eigenlens.ops.linalg._ridge import factorise, solve_lower


def _orthonormal(rows: Array) -> Array:
    """By Cholesky, several times as fast as QR. The shift lets dependent rows fade out."""
    gram = rows @ rows.T
    factor = factorise(gram, 1e-6 * float(gram.trace()) + 1e-30)
    return solve_lower(factor, rows)


def leading_basis(rows: Array, size: int) -> Array:
    """Orthonormal rows that nearly span the leading ``size`` principal axes of centred rows.

    Only the span matters here, so subspace iteration does, at a fraction of a full PCA's cost.
    """
    if len(rows) <= size:
        return np.linalg.qr(rows.T)[0].T
    basis = (
        like(np.random.default_rng(0).standard_normal((size, len(rows)), np.float32), rows) @ rows
    )
    for _ in range(2):
        basis = _orthonormal(_orthonormal(basis) @ rows.T) @ rows
    return _orthonormal(_orthonormal(basis))


def to_bytes(rows: Array) -> tuple[Array, Array]:
    """int8 rows, and the float32 step of each."""
    steps = np.maximum(np.abs(rows).max(1), 1e-30).astype(np.float32) / 127
    return np.rint(rows / steps[:, None]).astype(np.int8, order="C"), steps


def from_bytes(rows: Array, steps: Array) -> Array:
    return np.asarray(rows * steps[:, None])
