"""Solves ridge systems: a scatter or Gram matrix plus a multiple of the identity."""

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky, get_lapack_funcs

from eigenlens._errors import InputError
from eigenlens._parallel import scipy_threads, spans
from eigenlens._types import Array


def factorise(matrix: Array, penalty: float | Array) -> Array:
    """The lower Cholesky factor of ``matrix + penalty * I``, computed in the matrix's memory."""
    # LAPACK reads columns. Either layout will do for a symmetric matrix, and none is copied.
    columns = matrix if matrix.flags.f_contiguous else matrix.T
    columns[np.diag_indices(len(matrix))] += penalty
    try:
        return np.asarray(cholesky(columns, lower=True, overwrite_a=True, check_finite=False))
    except LinAlgError:
        raise InputError("The regularisation is too weak for this data. Raise it.") from None


def solve_ridge(matrix: Array, penalty: float, targets: Array) -> Array:
    """``(matrix + penalty * I)⁻¹ targets``. The matrix is overwritten."""
    with scipy_threads(len(matrix)):
        factor = factorise(matrix, penalty)
        return np.asarray(
            cho_solve((factor, True), targets.astype(matrix.dtype), check_finite=False)
        )


def one_hot(codes: Array, n_classes: int, dtype: type = np.float32) -> Array:
    targets: Array = np.zeros((len(codes), n_classes), dtype)
    targets[np.arange(len(codes)), codes] = 1
    return targets


def invert_ridge(matrix: Array, penalty: float | Array) -> Array:
    """``(matrix + penalty * I)⁻¹``, computed in the matrix's memory."""
    with scipy_threads(len(matrix)):
        factor = factorise(matrix, penalty)
        inverse = get_lapack_funcs("potri", (factor,))(factor, lower=1, overwrite_c=1)[0]
    for part in spans(len(inverse), 256):  # LAPACK fills the lower half only
        inverse[part, part.stop :] = inverse[part.stop :, part].T
        inverse[part, part] = np.tril(inverse[part, part]) + np.tril(inverse[part, part], -1).T
    return np.asarray(inverse.T)
