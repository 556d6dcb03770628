"""Loops that count, equalise, blur and sample pixels."""

from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, rule, summing_rule

BITS = 22  # of a weight
u32, u64 = np.uint32, np.uint64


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
def count_runs(bins: Array, starts: Array, lengths: Array, rows: Array, counts: Array) -> None:
    """Add each run of flat ``bins`` to its row of ``counts``."""
    for run in range(len(starts)):
        row, start = counts[rows[run]], u64(starts[run])
        for i in range(u64(lengths[run])):
            row[bins[start + i]] += 1


@rule
def _count_bytes(pixels: Array, counts: Array) -> None:
    """Into four histograms, since neighbours often share a bin and would wait for each other."""
    quarter = np.uint64(len(pixels) // 4)
    for i in range(quarter):
        at = np.uint64(4) * i
        counts[0, pixels[at]] += 1
        counts[1, pixels[at + np.uint64(1)]] += 1
        counts[2, pixels[at + np.uint64(2)]] += 1
        counts[3, pixels[at + np.uint64(3)]] += 1
    for i in range(4 * (len(pixels) // 4), len(pixels)):
        counts[0, pixels[i]] += 1


@kernel
def equalize_bytes(images: Array, out: Array) -> None:
    """Equalise each row of uint8, in float32 as OpenCV does. A flat one stays as it is."""
    counts, table = np.empty((4, 256), np.int64), np.empty(256, np.uint8)
    for index in range(len(images)):
        pixels, target = images[index], out[index]
        counts[:] = 0
        _count_bytes(pixels, counts)
        darkest = above = 0
        for level in range(256):
            count = counts[0, level] + counts[1, level] + counts[2, level] + counts[3, level]
            darkest, above = (darkest, above + count) if darkest else (count, 0)
            scale = np.float32(255) / np.float32(max(len(pixels) - darkest, 1))
            table[level] = level if darkest == len(pixels) else np.rint(np.float32(above) * scale)
        for i in range(len(pixels)):
            target[i] = table[pixels[i]]


@rule
def _filter(source: Array, start: int, gap: Any, weights: Array, target: Array) -> None:
    """Three taps each way a pass. Spare ones have no weight."""
    last, real = len(weights) - 1, weights.dtype.type
    middle, weight = source[start:], weights[0]
    for i in range(len(target)):
        target[i] = weight * real(middle[i])
    for a in range(1, last + 1, 3):
        b, c = min(a + 1, last), min(a + 2, last)
        of_a, of_b, of_c = weights[a], weights[b] * real(b > a), weights[c] * real(c > b)
        before_a, after_a = source[start - a * gap :], source[start + a * gap :]
        before_b, after_b = source[start - b * gap :], source[start + b * gap :]
        before_c, after_c = source[start - c * gap :], source[start + c * gap :]
        for i in range(len(target)):
            total = target[i] + of_a * real(before_a[i] + after_a[i])
            total += of_b * real(before_b[i] + after_b[i])
            target[i] = total + of_c * real(before_c[i] + after_c[i])


@kernel
def blur_padded(padded: Array, weights: Array, scratch: Array, out: Array) -> None:
    """Filter columns, then rows, with a symmetric kernel given from its centre outwards.

    ``padded`` has each image as a row, with a border of ``len(weights) - 1``. Opposite taps are
    added before they are weighted, so a mirror image blurs to the exact mirror image.
    """
    reach = len(weights) - 1
    n_images, height, width = out.shape
    stride, down, across = width + 2 * reach, scratch[0], scratch[1]
    band = len(down) // stride
    for index in range(n_images):
        for top in range(0, height, band):
            rows = min(band, height - top)
            _filter(padded[index], (top + reach) * stride, stride, weights, down[: rows * stride])
            _filter(down, reach, np.intp(1), weights, across[: rows * stride - 2 * reach])
            for y in range(rows):
                line, row = across[y * stride :], out[index, top + y]
                for x in range(np.uint64(width)):
                    row[x] = line[x]


@rule
def _within(value: Any, low: Any, high: Any) -> Any:
    value = value if value > low else low
    return value if value < high else high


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
    (_, height, width), (tall, wide), pixels = out.shape, image.shape, image.reshape(-1)
    band, zero = max(1024 // width, 1), np.float32(0)
    rows, columns, xs, ys = np.empty((4, band * width), np.float32)
    for row in range(band):
        for column in range(u64(width)):
            rows[u64(row * width) + column], columns[u64(row * width) + column] = row, column
    places, corners = np.empty(len(rows), u32), np.empty((4, len(rows)), image.dtype)
    a, b, c, d = corners[0], corners[1], corners[2], corners[3]
    last_y, last_x = np.float32(tall - 1), np.float32(wide - 1)
    inner_y, inner_x = np.int32(max(tall - 2, 0)), np.int32(max(wide - 2, 0))
    right, below = u64(wide > 1), u64(wide * (tall > 1))
    for view in which:
        step, flat = steps[view], out[view].reshape(-1)
        taps, flat[:] = 2 if abs(step) * scale_x > fine else 1, 0
        x_across, x_down = np.float32(step.real * scale_x), np.float32(-step.imag * scale_x)
        y_across, y_down = np.float32(step.imag * scale_y), np.float32(step.real * scale_y)
        for top in range(0, height, band):
            count, target = u64(min(band, height - top) * width), flat[top * width :]
            for tap in range(taps * taps):
                across = (tap % taps + 0.5) / taps - width / 2
                down = (tap // taps + 0.5) / taps - height / 2
                start = centres[view] + step * complex(across, top + down)
                x0, y0 = (
                    np.float32(start.real * scale_x - 0.5),
                    np.float32(start.imag * scale_y - 0.5),
                )
                # Only the fetching cannot be vectorised, so it has a loop of its own.
                for i in range(count):
                    x = _within(x0 + (x_across * columns[i] + x_down * rows[i]), zero, last_x)
                    y = _within(y0 + (y_across * columns[i] + y_down * rows[i]), zero, last_y)
                    left, upper = min(np.int32(x), inner_x), min(np.int32(y), inner_y)
                    xs[i], ys[i] = x - np.float32(left), y - np.float32(upper)
                    places[i] = u32(upper) * u32(wide) + u32(left)
                for i in range(count):
                    at = u64(places[i])
                    a[i], b[i] = pixels[at], pixels[at + right]
                    c[i], d[i] = pixels[at + below], pixels[at + below + right]
                share = np.float32(1 / taps**2)
                for i in range(count):
                    high = np.float32(a[i]) + xs[i] * (np.float32(b[i]) - np.float32(a[i]))
                    low = np.float32(c[i]) + xs[i] * (np.float32(d[i]) - np.float32(c[i]))
                    target[i] += (high + ys[i] * (low - high)) * share


@kernel
def resample(
    images: Array, across: Array, down: Array, narrow: Array, sums: Array, out: Array
) -> None:
    """Filter rows into ``narrow``, then its columns.

    A table has, for each output pixel, its first source pixel and the weights from there on.
    """
    last, half = images.shape[1] - 1, u32(1 << (BITS - 1))
    for index in range(len(images)):
        image = images[index]
        for top in range(0, last + 1, 4):  # four rows share the loading of each weight
            y0, y1 = u64(top), u64(min(top + 1, last))
            y2, y3 = u64(min(top + 2, last)), u64(min(top + 3, last))
            for x in range(u64(len(across))):
                a = b = c = d = u64(half)
                at = u64(across[x, 0]) - u64(1)
                for tap in range(u64(1), u64(across.shape[1])):
                    weight = u64(across[x, tap])
                    a += weight * image[y0, at + tap]
                    b += weight * image[y1, at + tap]
                    c += weight * image[y2, at + tap]
                    d += weight * image[y3, at + tap]
                narrow[y0, x], narrow[y1, x] = a >> u64(BITS), b >> u64(BITS)
                narrow[y2, x], narrow[y3, x] = c >> u64(BITS), d >> u64(BITS)
        for y in range(len(down)):
            for tap in range(1, down.shape[1]):
                line, share = narrow[down[y, 0] + tap - 1], down[y, tap]
                for x in range(u64(len(sums))):
                    sums[x] = u32(u32(share * line[x]) + (sums[x] if tap > 1 else half))
            target = out[index, y]
            for x in range(u64(len(sums))):
                target[x] = sums[x] >> BITS


@summing_rule
def _byte_product(values: Array, vector: Array) -> np.float32:
    total = np.float32(0)
    for i in range(u64(len(vector))):
        total += np.float32(values[i]) * vector[i]
    return total


@kernel
def byte_products(rows: Array, vector: Array, out: Array) -> None:
    """The vector times the start of each row of int8, which NumPy would widen first."""
    for index in range(len(rows)):
        out[index] = _byte_product(rows[index], vector)
