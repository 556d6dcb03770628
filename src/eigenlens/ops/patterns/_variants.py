"""Descriptors built on the LBP engine: ternary patterns, completed patterns, local variance."""

from dataclasses import replace
from typing import Any

import numpy as np

from eigenlens._parallel import map_parallel, spans
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.kernels._compile import readonly
from eigenlens.kernels._lbp import compute_contrast
from eigenlens.ops._arrays import as_stack
from eigenlens.ops.patterns._lbp import stack_codes
from eigenlens.ops.patterns._operator import Operator, make_operator
from eigenlens.ops.pixels._batches import PIXELS_PER_BATCH


def contrast(stack: Array, operator: Operator, *, variance: bool) -> Array:
    """Each pixel's mean ``|sample - centre|``, or the variance of its samples, as float64."""
    out = np.empty(stack.shape)
    taps, weights, bits, _, n_points, reach = operator.samples
    pixels = readonly(stack)

    def fill(task: tuple[int, slice]) -> None:
        index, rows = task
        tables = taps, weights, bits, n_points, reach
        compute_contrast(pixels[index], rows.start, rows.stop, *tables, variance, out[index])

    bands = spans(stack.shape[1], PIXELS_PER_BATCH // stack.shape[2])
    map_parallel(fill, [(index, rows) for index in range(len(stack)) for rows in bands])
    return out


def _raw_ternary(stack: Array, operator: Operator, threshold: Any) -> tuple[Array, Array]:
    """Unmapped codes of the samples brighter, and of those darker, by the threshold."""
    brighter = stack_codes(stack, replace(operator, mapping="none"), threshold)
    not_darker = stack_codes(
        stack, Operator(operator.samples, "none", not operator.strict), -threshold
    )
    return brighter, not_darker ^ ((1 << operator.samples.n_points) - 1)


def ternary_codes(stack: Array, operator: Operator, threshold: float) -> tuple[Array, Array]:
    upper, lower = _raw_ternary(stack, operator, threshold)
    return operator.map(upper), operator.map(lower)


def completed_codes(stack: Array, operator: Operator) -> tuple[Array, Array, Array]:
    typical = contrast(stack, operator, variance=False).mean((1, 2))
    upper, lower = _raw_ternary(stack, operator, typical)
    centre = stack >= stack.mean((1, 2), np.float64, keepdims=True)
    return stack_codes(stack, operator), operator.map(upper | lower), centre.view(np.uint8)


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
    sign, magnitude, centre = completed_codes(stack, make_operator(n_points, radius, mapping))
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
    return contrast(stack, make_operator(n_points, radius), variance=True).reshape(shape)
