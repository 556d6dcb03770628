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
def sample_views(
    image: Array,
    scale_x: float,
    scale_y: float,
    centres: Array,
    steps: Array,
    which: Array,
    fine: float,
    out: Array,
) -> None:
    """Fill ``out[view]``, for each view in ``which``, with a turned and scaled part of the image.

    A centre is x + iy, and a step leads to a row's next pixel; the scales turn both into the
    image's pixels. Sampling is bilinear, and for steps longer than ``fine`` averages four samples.
    Past the image's edge, the nearest pixel repeats.
    """
    _, height, width = out.shape
    last_y, last_x = np.float32(image.shape[0] - 1), np.float32(image.shape[1] - 1)
    xs, ys, zero = np.empty(width, np.float32), np.empty(width, np.float32), np.float32(0)
    for view in which:
        step = steps[view]
        taps = 2 if abs(step) * scale_x > fine else 1
        for row in range(height):
            line = out[view, row]
            line[:] = 0
            for tap in range(taps * taps):
                across, down = (
                    (tap % taps + 0.5) / taps - width / 2,
                    (tap // taps + 0.5) / taps - height / 2,
                )
                start = centres[view] + step * complex(across, row + down)
                for column in range(width):
                    xs[column] = (start.real + step.real * column) * scale_x - 0.5
                    ys[column] = (start.imag + step.imag * column) * scale_y - 0.5
                for column in range(width):
                    x, y = min(max(xs[column], zero), last_x), min(max(ys[column], zero), last_y)
                    left, top = np.uint32(x), np.uint32(y)
                    right, bottom = left + np.uint32(x < last_x), top + np.uint32(y < last_y)
                    x, y = x - np.float32(left), y - np.float32(top)
                    upper, lower = np.float32(image[top, left]), np.float32(image[bottom, left])
                    upper += x * (np.float32(image[top, right]) - upper)
                    lower += x * (np.float32(image[bottom, right]) - lower)
                    line[column] += (upper + y * (lower - upper)) * np.float32(1 / taps**2)
