"""Changes to grey values: depth, equalisation, normalisation and smoothing."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from eigenlens._types import Array

_BAND_BYTES = 1 << 14  # blurred at once, so that both passes stay in the first-level cache


def equalize(stack: Array) -> Array:
    """Spread each image's grey levels evenly from black to white; a flat image stays as it is."""
    from eigenlens.kernels._compile import readonly  # making a picture grey needs no Numba
    from eigenlens.kernels._pixels import equalize_bytes

    if stack.dtype != np.uint8:
        return np.stack([_equalize_by_rank(image) for image in stack])
    out = np.empty(stack.shape, np.uint8)
    equalize_bytes(readonly(stack.reshape(len(stack), -1)), out.reshape(len(stack), -1))
    return out


def _equalize_by_rank(image: Array) -> Array:
    _, levels, counts = np.unique(image, return_inverse=True, return_counts=True)
    if len(counts) == 1:
        return image
    whole = image.dtype.kind == "u"
    above = (counts.cumsum() - counts[0]).astype(np.float32)
    table = above * (np.float32(np.iinfo(image.dtype).max if whole else 1) / above[-1])
    return np.asarray((np.rint(table) if whole else table)[levels], image.dtype)


def normalize(stack: Array, method: str) -> Array:
    """Scale each image to 0..1 ("range") or to mean 0 and deviation 1 ("standard")."""
    values = stack.astype(np.promote_types(stack.dtype, np.float32))
    values -= values.min((1, 2), keepdims=True)  # first, so that a flat image is exactly zero
    if method == "range":
        spread = values.max((1, 2), keepdims=True)
    else:
        values -= values.mean((1, 2), keepdims=True)
        spread = values.std((1, 2), keepdims=True)
    values /= np.where(spread > 0, spread, 1)
    return values


@lru_cache(maxsize=64)
def _gaussian(sigma: float, exact: bool) -> Array:
    weights = np.exp(-0.5 * (np.arange(blur_reach(sigma) + 1) / sigma) ** 2)
    weights /= 2 * weights.sum() - 1
    if exact:
        weights = np.floor(weights * 2**18) / 2**18
        weights[0] = 1 - 2 * weights[1:].sum()
    return np.asarray(weights, np.float64 if exact else np.float32)


def blur_reach(sigma: float) -> int:
    return math.ceil(3 * sigma)


def with_border(stack: Array, reach: int, dtype: Any) -> Array:
    """The nearest pixel repeats. On small images, this is several times as fast as `np.pad`."""
    n_images, height, width = stack.shape
    padded: Array = np.empty((n_images, height + 2 * reach, width + 2 * reach), dtype)
    padded[:, reach:-reach, reach:-reach] = stack
    padded[:, :reach, reach:-reach], padded[:, -reach:, reach:-reach] = stack[:, :1], stack[:, -1:]
    padded[..., :reach] = padded[..., reach, None]
    padded[..., -reach:] = padded[..., -reach - 1, None]
    return padded


def smooth(stack: Array, sigma: float, *, exact: bool = False) -> Array:
    """Gaussian blur in float32, cut at 3 sigma. Past the edge, the nearest pixel repeats.

    ``exact`` takes float64 and 18-bit weights, with which 16-bit pixels meet no rounding at all:
    ties stay ties, whatever the brightness.
    """
    from eigenlens.kernels._pixels import blur_padded

    if not sigma:
        return stack
    weights, whole = _gaussian(sigma, exact), stack.dtype.kind == "u"
    dtype = stack.dtype if exact and whole else weights.dtype
    padded = with_border(stack, blur_reach(sigma), dtype)
    out = np.empty(stack.shape, weights.dtype)
    scratch = np.empty((2, max(_BAND_BYTES // weights.itemsize, padded.shape[2])), weights.dtype)
    blur_padded(padded.reshape(len(stack), -1), weights, scratch, out)
    return out


def smooth_to_words(stack: Array, sigma: float) -> Array:
    """uint8 blurred to uint16, in 256ths of a grey level. Codes of integers take half the time."""
    blurred = smooth(stack, sigma)
    blurred *= 256
    return np.asarray(np.rint(blurred, out=blurred).astype(np.uint16))


def tan_triggs(stack: Array, gamma: float, inner: float, outer: float) -> Array:
    """Gamma, a difference of Gaussians and contrast equalisation; values end within ±10."""
    power, limit = np.float32(0.1), 10
    values = np.maximum(stack, 0, dtype=np.float32) ** np.float32(gamma)
    values -= values.min((1, 2), keepdims=True)  # a flat image becomes exactly zero
    values = smooth(values, inner) - smooth(values, outer)
    sizes = np.abs(values) ** power
    tiny = np.float32(1e-3)  # its tenth power is still a float32
    first = np.maximum(sizes.mean((1, 2), keepdims=True), tiny)
    second = np.minimum(sizes / first, limit**power).mean((1, 2), keepdims=True)
    values /= np.maximum(first * second, tiny) ** (1 / power) * limit
    return np.asarray(limit * np.tanh(values))
