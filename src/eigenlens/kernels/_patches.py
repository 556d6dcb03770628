"""Filters every small patch of an image, and sums the strong responses over blocks."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import fused_kernel

SIDE = 5
AREA = SIDE * SIDE
N_FILTERS = 256  # a constant, so that the loop over filters has fixed offsets and vectorises
_DEAD_ZONE = np.float32(1.6)
_FLOOR = np.float32(5)  # added to a patch's variance, so that flat patches are not blown up


@fused_kernel
def normalise_patches(image: Array, out: Array) -> None:
    """Fill ``out[y, x]`` with the patch at that corner, less its mean, over its deviation."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            patch = out[y, x]
            total = squares = np.float32(0)
            for down in range(SIDE):
                for across in range(SIDE):
                    value = image[y + down, x + across]
                    patch[down * SIDE + across] = value
                    total += value
                    squares += value * value
            mean = total / np.float32(AREA)
            scale = np.float32(1) / np.sqrt(squares / np.float32(AREA) - mean * mean + _FLOOR)
            for j in range(AREA):
                patch[j] = (patch[j] - mean) * scale


@fused_kernel
def pool_responses(patches: Array, filters: Array, block: int, out: Array) -> None:
    """Add each response's excess over the dead zone to its block: positive, then negative ones.

    ``filters`` is (AREA, N_FILTERS), flattened. One pass does what a matrix product and three
    array operations would, without the responses ever leaving the cache.
    """
    responses, zero = np.empty(N_FILTERS, np.float32), np.float32(0)
    for y in range(out.shape[0] * block):
        for x in range(out.shape[1] * block):
            patch, sums = patches[y, x], out[y // block, x // block]
            for k in range(N_FILTERS):
                response = zero
                for j in range(AREA):
                    response += patch[j] * filters[j * N_FILTERS + k]
                responses[k] = response
            for k in range(N_FILTERS):
                sums[k] += max(responses[k] - _DEAD_ZONE, zero)
                sums[N_FILTERS + k] += max(-responses[k] - _DEAD_ZONE, zero)
