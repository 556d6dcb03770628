"""Loops that count pixels, look them up and blur them."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel


@kernel
def count_bins(bins: Array, row_starts: Array, column_starts: Array, counts: Array) -> None:
    """Add each pixel to ``counts[image, row_starts[y] + column_starts[x] + bin]``."""
    n_images, height, width = bins.shape
    half = width // 2
    for index in range(n_images):
        for y in range(height):
            cells, row = counts[index, row_starts[y] :], bins[index, y]
            # Neighbours often share a bin. Alternating between halves spares the wait for it.
            for x in range(np.uint64(half)):
                other = x + np.uint64(half)
                cells[column_starts[x] + row[x]] += 1
                cells[column_starts[other] + row[other]] += 1
            if width % 2:
                cells[column_starts[width - 1] + row[width - 1]] += 1


@kernel
def look_up(pixels: Array, tables: Array, out: Array) -> None:
    """Replace each value in a row of ``pixels`` by its entry in the same row of ``tables``."""
    for index in range(len(pixels)):
        row, table, target = pixels[index], tables[index], out[index]
        for i in range(len(row)):
            target[i] = table[row[i]]


@kernel
def blur_padded(padded: Array, weights: Array, out: Array) -> None:
    """Filter columns, then rows, with a symmetric kernel given from its centre outwards.

    ``padded`` has a border of ``len(weights) - 1``. Opposite taps are added before they are
    weighted, so a mirror image blurs to the exact mirror image.
    """
    reach = len(weights) - 1
    n_images, height, width = out.shape
    stride = padded.shape[2]
    band = max(1, 4096 // stride)
    down, across = np.empty(band * stride, out.dtype), np.empty(band * stride, out.dtype)
    for index in range(n_images):
        flat = padded[index].reshape(-1)
        for top in range(0, height, band):
            rows = min(band, height - top)
            for source, target, gap, start, length in (
                (flat, down, stride, (top + reach) * stride, rows * stride),
                (down, across, 1, reach, rows * stride - 2 * reach),
            ):
                middle, weight = source[start:], weights[0]
                for i in range(length):
                    target[i] = weight * middle[i]
                for tap in range(1, reach + 1):
                    before, after = source[start - tap * gap :], source[start + tap * gap :]
                    weight = weights[tap]
                    for i in range(length):
                        target[i] += weight * (before[i] + after[i])
            for y in range(rows):
                line, row = across[y * stride :], out[index, top + y]
                for x in range(width):
                    row[x] = line[x]


@kernel
def sample_views(image: Array, centre_x: float, centre_y: float, axes: Array, out: Array) -> None:
    """Fill each ``out[view]`` with a turned and scaled view of one point's surroundings.

    ``axes[view]`` is the step in the image for one pixel to the right, as (x, y). Each pixel
    averages four bilinear samples. Past the image's edge, the nearest pixel repeats.
    """
    n_views, height, width = out.shape
    last_y, last_x = image.shape[0] - 1, image.shape[1] - 1
    for view in range(n_views):
        cos, sin = axes[view, 0], axes[view, 1]
        for row in range(height):
            for column in range(width):
                total = 0.0
                for down in (row - height / 2 + 0.25, row - height / 2 + 0.75):
                    for across in (column - width / 2 + 0.25, column - width / 2 + 0.75):
                        x = min(max(centre_x - 0.5 + cos * across - sin * down, 0), last_x)
                        y = min(max(centre_y - 0.5 + sin * across + cos * down, 0), last_y)
                        left, top = np.uint32(x), np.uint32(y)
                        right, bottom = (
                            np.uint32(min(left + 1, last_x)),
                            np.uint32(min(top + 1, last_y)),
                        )
                        upper = image[top, left] + (x - left) * (
                            image[top, right] - image[top, left]
                        )
                        lower = image[bottom, left] + (x - left) * (
                            image[bottom, right] - image[bottom, left]
                        )
                        total += upper + (y - top) * (lower - upper)
                out[view, row, column] = total / 4
