"""The loop that counts codes round landmarks."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, rule

u64 = np.uint64


@rule
def _cell_shares(centre: float, reach: float, length: int, shares: Array) -> tuple[int, int]:
    """Fill in each pixel's share of two overlapping cells. Gives the first pixel and the count."""
    first = max(int(centre - reach), 0)
    count = max(min(int(centre + reach + 1), length) - first, 0)
    for i in range(count):
        place = 1.5 * (first + i + 0.5 - centre) / reach
        shares[i, 0], shares[i, 1] = max(1 - abs(place + 0.5), 0), max(1 - abs(place - 0.5), 0)
    return first, count


@kernel
def count_round_points(
    codes: Array, starts: Array, points: Array, reach: float, bins: Array, out: Array
) -> None:
    """Add the square roots of counts in 2 x 2 soft cells to ``out[image, patch, cell, bin]``.

    ``codes`` is (channel, image, y, x), and ``starts`` has each channel's first bin. ``points`` is
    (image, side, patch), as x + iy. The second side is mirrored: its cells swap, and
    ``bins[side]`` says where each bin is counted.
    """
    n_channels, n_images, height, width = codes.shape
    rows, columns = np.empty((2, int(2 * reach) + 2, 2), np.float32)
    counts = np.empty(4 * out.shape[3], np.float32)
    for image in range(n_images):
        for patch in range(points.shape[2]):
            for side in range(2):
                point = points[image, side, patch]
                top, n_rows = _cell_shares(point.imag, reach, height, rows)
                left, n_columns = _cell_shares(point.real, reach, width, columns)
                counts[:] = 0
                for y in range(n_rows):
                    upper, lower = rows[y, 0], rows[y, 1]
                    for channel in range(n_channels):
                        line, table = codes[channel, image, top + y], bins[side, starts[channel] :]
                        for x in range(u64(n_columns)):
                            at = u64(4) * table[line[u64(left) + x]]
                            near, far = columns[x, side], columns[x, 1 - side]
                            a, b = counts[at] + upper * near, counts[at + u64(1)] + upper * far
                            c = counts[at + u64(2)] + lower * near
                            d = counts[at + u64(3)] + lower * far
                            counts[at], counts[at + u64(1)] = a, b
                            counts[at + u64(2)], counts[at + u64(3)] = c, d
                for i in range(len(counts)):
                    counts[i] = np.sqrt(counts[i])
                for cell in range(4):
                    target, source = out[image, patch, cell], counts[cell:]
                    for i in range(u64(len(target))):
                        target[i] += source[u64(4) * i]
