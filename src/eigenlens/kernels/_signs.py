"""The loop that codes each pixel by the signs of separable filters."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel


@kernel
def filter_signs(padded: Array, taps: Array, pairs: Array, margin: float, out: Array) -> None:
    """Set bit b where the filter ``taps[pairs[b, 0]]`` down and ``taps[pairs[b, 1]]`` across
    exceeds the margin. ``padded`` has the filters' border, and ``out`` its width."""
    n_images, height, stride = out.shape
    n_filters, length = taps.shape
    band = max(2048 // stride, 1)
    down, across = (
        np.zeros((n_filters, band * stride + length), np.float32),
        np.empty(band * stride, np.float32),
    )
    for index in range(n_images):
        pixels, codes = padded[index].reshape(-1), out[index].reshape(-1)
        for top in range(0, height, band):
            count = min(band, height - top) * stride
            for kind in range(n_filters):
                line = down[kind]
                line[:] = 0
                for tap in range(length):
                    source, weight = pixels[(top + tap) * stride :], taps[kind, tap]
                    for i in range(count):
                        line[i] += weight * source[i]
            target = codes[top * stride :]
            for bit in range(len(pairs)):
                across[:] = 0
                for tap in range(length):
                    source, weight = down[pairs[bit, 0]][tap:], taps[pairs[bit, 1], tap]
                    for i in range(count):
                        across[i] += weight * source[i]
                value, least = np.uint8(1 << bit), np.float32(margin)
                for i in range(count):
                    target[i] |= value if across[i] > least else np.uint8(0)
