"""The leading eigenpairs of a positive semi-definite matrix, by the cheapest route for its size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eigenlens._device import like, namespace, on_gpu_call, to_host
from eigenlens._machine import scipy_threads
from eigenlens._settings import is_whole
from eigenlens._types import Array

Wanted = int | float | None
"""A count, a share of the trace, or None for all."""

_SMALL = 256  # up to here one call that finds everything is the fastest
_BLOCK = 32


class Eigenpairs(NamedTuple):
    values: Array  # (k,) float64 on the host, largest first
    vectors: Array  # (k, n), one a row


def count_wanted(values: Array, wanted: Wanted, total: float) -> int:
    """How many of the sorted ``values`` to keep; one more than there are if they fall short."""
    if wanted is None or is_whole(wanted):
        return len(values) if wanted is None else int(wanted)
    # The slack lets a share that is exactly reached count as reached, in spite of rounding.
    return int((np.cumsum(values, dtype=np.float64) < (wanted - 1e-12) * total).sum()) + 1


def fix_signs(vectors: Array) -> Array:
    """A contiguous copy in which each row's largest entry is positive, as in scikit-learn."""
    fixed = vectors.copy(order="C")
    fixed *= (1 - 2 * (fixed.max(1) < -fixed.min(1))).astype(fixed.dtype)[:, None]
    return fixed


def leading_eigenpairs(matrix: Array, wanted: Wanted) -> Eigenpairs:
    size = len(matrix)
    if size <= _SMALL:
        return solve_whole(matrix, wanted)
    total = float(matrix.diagonal().sum(dtype=np.float64))
    found = solve_krylov(lambda rows: rows @ matrix, 2 * size // 5, matrix, wanted, total)
    with scipy_threads(size):
        return found or solve_tridiagonal(matrix, wanted)


def _kept(ascending: Array, wanted: Wanted) -> Array:
    values = np.maximum(ascending[::-1].astype(np.float64), 0)
    return np.asarray(values[: count_wanted(values, wanted, float(values.sum()))])


def solve_whole(matrix: Array, wanted: Wanted) -> Eigenpairs:
    ascending, vectors = np.linalg.eigh(matrix)
    values = _kept(to_host(ascending), wanted)
    return Eigenpairs(values, vectors.T[::-1][: len(values)].copy(order="C"))


@on_gpu_call(solve_whole)
def solve_tridiagonal(matrix: Array, wanted: Wanted) -> Eigenpairs:
    """Reduce once, read the count off the eigenvalues, and map back only the vectors kept."""
    from scipy.linalg import eigh_tridiagonal, get_lapack_funcs

    size = len(matrix)
    reduce, reflect = get_lapack_funcs(("sytrd", "ormqr"), (matrix,))
    packed, diagonal, beside, scales, _ = reduce(matrix.T, lower=1, lwork=64 * size)
    ascending, vectors = eigh_tridiagonal(diagonal, beside, lapack_driver="stevd")
    values = _kept(ascending, wanted)
    kept = np.asfortranarray(vectors[:, ::-1][:, : len(values)])
    del vectors
    # The reflectors leave the first row alone, and act on the rest as those of a QR do.
    kept[1:] = reflect("L", "N", packed[1:, :-1], scales, kept[1:], 64 * (size + 65))[0]
    return Eigenpairs(values, kept.T)


def _orthonormal_rows(rows: Array, floor: float) -> Array | None:
    """An orthonormal basis of the rows, or None if they are dependent to within ``floor``."""
    wide = rows.astype(np.float64)
    values, vectors = np.linalg.eigh(to_host(wide @ wide.T))
    if not values[0] > max(floor**2, 1e-14 * values[-1]):
        return None
    basis: Array = like((vectors / np.sqrt(values)).T, rows) @ wide
    return basis.astype(rows.dtype)


def solve_krylov(
    multiply: Callable[[Array], Array], limit: int, operand: Array, wanted: Wanted, total: float
) -> Eigenpairs | None:
    """Block Lanczos, grown until every kept pair has converged, to at most ``limit`` vectors.

    Gives None where a direct solver is cheaper or safer: many pairs are needed, the matrix has a
    low rank, or an eigenvalue repeats more often than a block can reveal. ``operand`` is
    what ``multiply`` multiplies by; the work takes its length, its type and its device.
    """
    size, dtype = len(operand), operand.dtype
    limit -= limit % _BLOCK
    if wanted is None or limit < (3 * wanted + 8 * _BLOCK if is_whole(wanted) else 11 * _BLOCK):
        return None
    # An eigenvalue's error goes with the square of its residual.
    tolerance = 2e-3 if dtype == np.float32 else 1e-9
    noise = 10 * float(np.finfo(dtype).eps) * total
    basis, projected = namespace(operand).empty((limit, size), dtype), np.zeros((limit, limit))
    start = np.random.default_rng(0).standard_normal((_BLOCK, size)).astype(dtype)
    block = _orthonormal_rows(like(start, operand), 0)
    next_check = 2 * wanted + 3 * _BLOCK if is_whole(wanted) else 4 * _BLOCK
    for used in range(_BLOCK, limit + 1, _BLOCK):
        if block is None:
            break
        newest = slice(used - _BLOCK, used)
        basis[newest] = block
        rest = multiply(block)
        overlaps = rest @ basis[:used].T
        projected[newest, :used] = to_host(overlaps)
        rest -= overlaps @ basis[:used]
        if used >= min(next_check, limit):
            values, vectors = np.linalg.eigh(projected[:used, :used])
            values, vectors = values[::-1], like(vectors.T[::-1].astype(dtype), operand)
            count = count_wanted(values, wanted, total)
            if count <= used - _BLOCK:
                kept = values[:count]
                residuals = to_host(np.linalg.norm(vectors[:count, newest] @ rest, axis=1))
                if (residuals <= tolerance * kept).all():
                    repeats = (kept[_BLOCK - 1 :] > (1 - tolerance) * kept[: 1 - _BLOCK]).any()
                    return None if repeats else Eigenpairs(kept, vectors[:count] @ basis[:used])
            if not is_whole(wanted) and 3.5 * _least_count(values, wanted * total) > limit:
                break
            next_check = max(used + 2 * _BLOCK, 1.25 * used)
        # Orthogonalising twice keeps the basis orthogonal to working precision.
        if (block := _orthonormal_rows(rest, noise)) is not None:
            block = _orthonormal_rows(block - (block @ basis[:used].T) @ basis[:used], 0.1)
    return None


def _least_count(ritz_values: Array, target: float) -> float:
    """A low guess at the count that reaches ``target``, from the values that have settled."""
    settled = ritz_values[: len(ritz_values) // 3]
    missing = target - float(settled.sum())
    return len(settled) + missing / max(float(settled[-1]), 1e-300) if missing > 0 else 0
