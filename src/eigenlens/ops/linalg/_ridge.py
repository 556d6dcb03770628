"""Solves ridge systems: a scatter or Gram matrix plus a multiple of the identity.

On the host, LAPACK works in the matrix's own memory, so these functions overwrite it.
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from eigenlens._device import is_on_gpu, namespace, scipy_linalg
from eigenlens._machine import scipy_threads
from eigenlens._messages import InputError
from eigenlens._types import Array


def factorise(matrix: Array, penalty: float | Array) -> Array:
    """The lower Cholesky factor of ``matrix + penalty * I``."""
    # LAPACK reads columns. Either layout will do for a symmetric matrix, and none is copied.
    columns = matrix if matrix.flags.f_contiguous else matrix.T
    diagonal = namespace(matrix).arange(len(matrix))
    columns[diagonal, diagonal] = (columns.diagonal() + penalty).astype(matrix.dtype)
    factor: Array
    try:
        if is_on_gpu(matrix):
            factor = np.linalg.cholesky(np.tril(columns) + np.tril(columns, -1).T)
        else:
            with scipy_threads(len(matrix)):
                factor = scipy.linalg.cholesky(columns, True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        raise InputError("The regularisation is too weak for this data. Raise it.") from None
    return factor


def solve_lower(factor: Array, targets: Array, transposed: bool = False) -> Array:
    """``factor⁻¹ targets``, or ``factor⁻ᵀ targets``."""
    solve = scipy_linalg(factor).solve_triangular
    columns = targets.astype(factor.dtype, copy=False)
    with scipy_threads(len(factor)):
        solution: Array = solve(factor, columns, int(transposed), True, check_finite=False)
    return solution


def solve_factored(factor: Array, targets: Array) -> Array:
    """``(factor @ factor.T)⁻¹ targets``."""
    return solve_lower(factor, solve_lower(factor, targets), transposed=True)


def invert_lower(factor: Array) -> Array:
    if is_on_gpu(factor):
        return solve_lower(factor, namespace(factor).eye(len(factor), dtype=factor.dtype))
    invert = scipy.linalg.get_lapack_funcs("trtri", (factor,))
    with scipy_threads(len(factor)):
        return np.asarray(invert(factor, 1, overwrite_c=1)[0])


def solve_ridge(matrix: Array, penalty: float, targets: Array) -> Array:
    """``(matrix + penalty * I)⁻¹ targets``."""
    return solve_factored(factorise(matrix, penalty), targets)


def ridge_with_left_out(
    matrix: Array, penalty: Array, targets: Array, n_views: int, groups: Sequence[list[int]] = ()
) -> tuple[Array, Array]:
    """The dual solution, and each sample's mean residual when all its views are left out.

    The samples in each of ``groups`` are left out together.
    """
    half = invert_lower(factorise(matrix, penalty))
    dual, columns = half.T @ (half @ targets), half.T.reshape(-1, n_views, len(half))
    blocks = np.einsum("sui,svi->suv", columns, columns)
    by_sample = dual.reshape(len(blocks), n_views, -1)
    errors = np.linalg.solve(blocks, by_sample)
    for group in groups:
        own = columns[group].reshape(len(group) * n_views, -1)
        together = np.linalg.solve(own @ own.T, by_sample[group].reshape(len(own), -1))
        errors[group] = together.reshape(len(group), n_views, -1)
    return dual, errors.mean(1)


def one_hot(codes: Array, n_classes: int, dtype: type = np.float32) -> Array:
    targets: Array = np.zeros((len(codes), n_classes), dtype)
    targets[np.arange(len(codes)), codes] = 1
    return targets
