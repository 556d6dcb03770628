"""The loop that sums a colour picture's local measures, and their products."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, summing_rule

f32, u64 = np.float32, np.uint64
_RUN = 1024  # values that are summed in float32, and stay in the fastest cache


@summing_rule
def _dot(first: Array, second: Array) -> np.float32:
    total = f32(0)
    for i in range(u64(len(first))):
        total += first[i] * second[i]
    return total


@kernel
def add_colour_moments(pixels: Array, moments: Array) -> None:
    """Add to the upper half of ``moments[level]``, which is 10 by 10, for float32 RGB pixels.

    Each level has half the size of the last, and the first has half the size of the pixels.
    The measures are three opponent channels, their gradients' lengths, their Laplacians, and 1.
    """
    height, width, _ = pixels.shape
    planes, rgb = np.empty((3, height * width), f32), pixels.reshape(-1, 3)
    for i in range(u64(len(rgb))):
        red, green, blue = rgb[i, 0], rgb[i, 1], rgb[i, 2]
        planes[0, i] = (red + green + blue) * f32(1 / 3)
        planes[1, i] = (red - blue) * f32(0.5)
        planes[2, i] = (green + green - red - blue) * f32(0.25)
    measures = np.ones((10, _RUN + width), f32)
    for level in range(len(moments)):
        halved = np.empty((3, (height // 2) * (width // 2)), f32)
        for c in range(3):
            for y in range(height // 2):
                upper, lower = planes[c, 2 * y * width :], planes[c, (2 * y + 1) * width :]
                out = halved[c, y * (width // 2) :]
                for x in range(u64(width // 2)):
                    at, beside = u64(2) * x, u64(2) * x + u64(1)
                    out[x] = (upper[at] + upper[beside] + lower[at] + lower[beside]) * f32(0.25)
        planes, height, width = halved, height // 2, width // 2
        filled, inner = 0, max(width - 2, 0)
        for y in range(1, height - 1):
            for c in range(3):
                above, here = planes[c, (y - 1) * width + 1 :], planes[c, y * width :]
                below, value = planes[c, (y + 1) * width + 1 :], measures[c, filled:]
                slope, curve = measures[3 + c, filled:], measures[6 + c, filled:]
                for x in range(u64(inner)):
                    left, middle, right = here[x], here[x + u64(1)], here[x + u64(2)]
                    across, down = right - left, below[x] - above[x]
                    value[x] = middle
                    slope[x] = np.sqrt(across * across + down * down)
                    curve[x] = f32(4) * middle - left - right - above[x] - below[x]
            filled += inner
            if filled >= _RUN or y == height - 2:
                for i in range(10):
                    for j in range(i, 10):
                        moments[level, i, j] += _dot(measures[i, :filled], measures[j, :filled])
                filled = 0
