"""Descriptors built on the LBP engine: ternary patterns, completed patterns, local variance."""

import math
from typing import Any

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._lbp import contrast_kernel
from eigenlens.kernels._sampling import WEIGHT_SUM, Tiling
from eigenlens.ops._arrays import PIXELS_PER_BATCH, as_stack
from eigenlens.ops.patterns import _lbp
from eigenlens.ops.patterns._lbp import Operator, host_codes, make_operator

WHOLE = (slice(None),) * 3


def _contrast(
    stack: Array, operator: Operator, rows: slice, columns: slice, variance: bool, out: Array
) -> None:
    samples, tiling = operator.samples, Tiling.of(operator.samples, stack)
    tables = *tiling, samples.weights, samples.n_on_pixel, samples.n_points
    sums = tiling.scratch(1, np.int32 if stack.dtype == np.uint8 else np.float64)[0]
    buffers = tiling.tile(stack.dtype), sums, tiling.scratch(1, np.float64)[0]
    area = rows.start, rows.stop, *columns.indices(stack.shape[2])[:2]
    contrast_kernel(variance)(readonly(stack), area, *tables, *buffers, out)


def _parts(stack: Array, rows: slice) -> list[tuple[slice, slice]]:
    """Images and their rows, cut by shape alone, so that sums do not depend on the threads."""
    first, end, _ = rows.indices(stack.shape[1])
    bands = spans(end - first, PIXELS_PER_BATCH // stack.shape[2])
    groups = spans(len(stack), PIXELS_PER_BATCH // math.prod(stack.shape[1:]))
    return [(g, slice(first + b.start, first + b.stop)) for g in groups for b in bands]


def variances(stack: Array, operator: Operator) -> Array:
    out = np.empty(stack.shape)
    parts = _parts(stack, slice(None))
    map_parallel(lambda p: _contrast(stack[p[0]], operator, p[1], WHOLE[2], True, out[p[0]]), parts)
    return out


def completed_totals(stack: Array, operator: Operator, inner: tuple[slice, ...] = WHOLE) -> Array:
    """For each image, the sums over a part of it of the mean ``|sample - centre|``, and of grey."""

    def of_part(part: tuple[slice, slice]) -> Array:
        sums = np.zeros((len(stack[part[0]]), 2))
        _contrast(stack[part[0]], operator, part[1], inner[2], False, sums)
        return sums

    totals, parts = np.zeros((len(stack), 2)), _parts(stack, inner[1])
    for (images, _), sums in zip(parts, map_parallel(of_part, parts), strict=True):
        totals[images] += sums
    return totals / (operator.samples.n_points * WEIGHT_SUM, 1)


def ternary_codes(stack: Array, operator: Operator, threshold: float) -> Array:
    """The codes of the samples that are brighter by the threshold, and of those darker by it."""
    limits = float(threshold), np.inf, -float(threshold)
    bars = _lbp.shared_bars(*limits, operator.strict, stack.dtype.kind == "u")
    return host_codes(stack, operator, bars, 2)


def completed_codes(stack: Array, operator: Operator, means: Array) -> tuple[Array, Array, Array]:
    """``means`` are the `completed_totals` of the whole images, over their pixels."""
    (typical, grey), whole = means.T, stack.dtype.kind == "u"
    bars = _lbp.comparison_bars(0, typical, -typical, operator.strict, whole)
    sign, magnitude = host_codes(stack, operator, bars, 2)
    least = np.ceil(grey).astype(stack.dtype) if whole else grey
    return sign, magnitude, (stack >= least[:, None, None]).view(np.uint8)


def ltp(
    images: Any,
    n_points: int = 8,
    radius: float = 1,
    mapping: str = "none",
    *,
    threshold: float = 5,
) -> tuple[Array, Array]:
    """Compute local ternary patterns, which ignore differences as small as noise.

    Parameters
    ----------
    images, n_points, radius, mapping
        As for `lbp`.
    threshold : float, default 5
        The least difference that counts, in the images' own grey levels (Tan and Triggs 2010).

    Returns
    -------
    upper, lower : arrays, the shape of ``images``
        Codes of the samples that are brighter, and of those that are darker, than the centre.

    Examples
    --------
    >>> import eigenlens as el
    >>> upper, lower = el.ltp([[10, 20, 30]], n_points=2)
    >>> int(upper[0, 1]), int(lower[0, 1])
    (1, 2)
    """
    check_number("threshold", threshold, zero=True)
    stack, shape = as_stack(images)
    upper, lower = ternary_codes(stack, make_operator(n_points, radius, mapping), threshold)
    return upper.reshape(shape), lower.reshape(shape)


def clbp(
    images: Any, n_points: int = 8, radius: float = 1, mapping: str = "none"
) -> tuple[Array, Array, Array]:
    """Compute completed local binary patterns (Guo, Zhang and Zhang 2010).

    Parameters
    ----------
    images, n_points, radius, mapping
        As for `lbp`.

    Returns
    -------
    sign, magnitude, centre : arrays, the shape of ``images``
        The `lbp` code; the code of the samples whose ``|sample - centre|`` reaches its mean over
        the image; and 1 where the pixel reaches the image's mean, else 0.

    Examples
    --------
    >>> import eigenlens as el
    >>> [int(part[0, 1]) for part in el.clbp([[10, 11, 50]], n_points=2)]
    [1, 1, 0]
    """
    stack, shape = as_stack(images)
    operator = make_operator(n_points, radius, mapping)
    means = completed_totals(stack, operator) / math.prod(shape[-2:])
    sign, magnitude, centre = completed_codes(stack, operator, means)
    return sign.reshape(shape), magnitude.reshape(shape), centre.reshape(shape)


def local_variance(images: Any, n_points: int = 8, radius: float = 1) -> Array:
    """Compute the variance of each pixel's samples: the contrast that `lbp` ignores.

    A flat patch gives 0, where scikit-image's "var" gives NaN.

    Parameters
    ----------
    images, n_points, radius
        As for `lbp`.

    Returns
    -------
    float64 array, the shape of ``images``
        In squared grey levels.

    Examples
    --------
    >>> import eigenlens as el
    >>> float(el.local_variance([[10, 0, 20]], n_points=2)[0, 1])
    25.0
    """
    stack, shape = as_stack(images)
    return variances(stack, make_operator(n_points, radius)).reshape(shape)
