"""Principal components of rows, by the Gram or the covariance route."""

from typing import Any, NamedTuple

import numpy as np

from eigenlens._device import like, run_on_device
from eigenlens._messages import InputError
from eigenlens._settings import is_whole
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.linalg import _eigen
from eigenlens.ops.linalg._eigen import Eigenpairs, Wanted, fix_signs, leading_eigenpairs
from eigenlens.ops.linalg._moments import Moments, centre_rows, inner_products

NEGLIGIBLE = 1e-13
"""An eigenvalue below this share of the largest is float64 rounding noise."""


class Subspace(NamedTuple):
    mean: Array
    components: Array  # (k, n_features), orthonormal
    scatter: Array  # (k,) float64: the sum of squares along each component
    total: float  # the sum of squares in all directions


def check_count(wanted: Wanted, most: int, what: str, name: str = "n_components") -> None:
    if wanted is not None and is_whole(wanted) and wanted > most:
        raise InputError(f"{name} is {wanted}, but {what} allow at most {most}. Ask for fewer.")


def _float32_suffices(values: Array, wanted: Wanted, total: float) -> bool:
    """Whether float32 has the variances to 1e-4, and rounding cannot change the count."""
    if not (1e-25 < total < 1e35 and values[-1] > 2e-4 * values[0]):
        return False
    if wanted is None or is_whole(wanted):
        return True
    return bool(np.abs(np.cumsum(values) / total - wanted).min() > 1e-6)


def without_noise(values: Array) -> Array:
    return np.where(values > NEGLIGIBLE * values[0], values, 0)


def principal_axes(rows: Array, wanted: Wanted, route: str = "auto") -> Subspace:
    """Works in float32 where the rows fit it and it is accurate enough, else in float64."""
    n_rows, n_features = rows.shape
    check_count(wanted, min(rows.shape), f"{n_rows} sample(s) of {n_features} feature(s)")
    gram = n_rows < n_features if route == "auto" else route == "gram"
    wanted = min(rows.shape) if wanted is None else wanted
    dtype = working_float(rows.dtype)
    # Centring takes one dimension away, and only float64 can tell it from a faint one.
    for precision in (dtype, np.float64) if wanted < n_rows else (np.float64,):
        mean, centred = centre_rows(rows, precision)
        with np.errstate(over="ignore", invalid="ignore"):
            total = float(np.einsum("ij,ij->i", centred, centred).sum(dtype=np.float64))
        if precision == np.float32 and not total < 1e35:
            continue
        values, vectors = _factor_eigenpairs(centred if gram else centred.T, wanted, total)
        if precision == np.float64 or _float32_suffices(values, wanted, total):
            break
    values = without_noise(values)
    if gram:
        vectors = _axes_from_gram(vectors, values, centred)
    return Subspace(mean.astype(dtype), fix_signs(vectors.astype(dtype, copy=False)), values, total)


def axes_from_moments(moments: Moments, wanted: Wanted, dtype: Any) -> Subspace:
    """The covariance route, from statistics that were gathered in batches."""
    most = min(moments.count, len(moments.mean))
    check_count(wanted, most, f"{moments.count} sample(s) of {len(moments.mean)} feature(s)")
    total = float(moments.scatter.diagonal().sum(dtype=np.float64))
    wanted = most if wanted is None else wanted
    values, vectors = run_on_device(leading_eigenpairs, moments.scatter, wanted)
    if moments.scatter.dtype == np.float32 and not _float32_suffices(values, wanted, total):
        values, vectors = run_on_device(leading_eigenpairs, moments.scatter.astype(float), wanted)
    components = fix_signs(vectors.astype(dtype, copy=False))
    return Subspace(moments.mean.astype(dtype), components, without_noise(values), total)


def _factor_eigenpairs(factor: Array, wanted: Wanted, total: float) -> Eigenpairs:
    """Leading eigenpairs of ``factor @ factor.T``."""
    # Up to a fifth as many products with the factor as it has rows cost less than the matrix.
    limit = len(factor) // 5
    found = _eigen.solve_krylov(lambda v: (v @ factor) @ factor.T, limit, factor, wanted, total)
    return found or leading_eigenpairs(inner_products(factor), wanted)


def _axes_from_gram(vectors: Array, values: Array, centred: Array) -> Array:
    rank = int((values > 0).sum())
    axes: Array = vectors[:rank] @ centred
    axes /= np.sqrt(np.einsum("ij,ij->i", axes, axes))[:, None]
    if rank and values[rank - 1] < 1e-8 * values[0]:
        axes = np.linalg.qr(axes.T)[0].T  # faint axes come back from the Gram matrix a little bent
    if rank == len(values):
        return axes
    # Directions without variance are arbitrary: any fixed orthonormal completion will do.
    spare = np.random.default_rng(0).standard_normal((len(values) - rank, centred.shape[1]))
    spare = like(spare, centred)
    for _ in range(2):
        spare = np.linalg.qr((spare - (spare @ axes.T) @ axes).T)[0].T
    return np.concatenate([axes, spare])
