"""The detector's loops round its networks. In NumPy they would keep other threads waiting."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, summing_rule

u64 = np.uint64


@kernel
def look_up_rows(image: Array, table: Array, top: int, margin: int, out: Array) -> None:
    """The table's values for the rows from ``top`` on, of the image with a repeated border."""
    height, width = image.shape
    for y in range(len(out)):
        line, row = image[min(max(top + y - margin, 0), height - 1)], out[y]
        for x in range(u64(width)):
            row[u64(margin) + x] = table[line[x]]
        for x in range(margin):
            row[x], row[margin + width + x] = row[margin], row[margin + width - 1]


@kernel
def find_peaks(outputs: Array, least: float, found: Array) -> int:
    """Cells whose first output is over ``least`` and as high as its four neighbours'.

    A row of ``found`` gets the first four outputs, then x and y. Gives the number of rows.
    """
    height, width, _ = outputs.shape
    count = 0
    for y in range(height):
        for x in range(width):
            score = outputs[y, x, 0]
            if score <= least:
                continue
            down = max(outputs[max(y - 1, 0), x, 0], outputs[min(y + 1, height - 1), x, 0])
            across = max(outputs[y, max(x - 1, 0), 0], outputs[y, min(x + 1, width - 1), 0])
            if score >= max(down, across):
                for i in range(4):
                    found[count, i] = outputs[y, x, i]
                found[count, 4], found[count, 5] = x, y
                count += 1
    return count


@summing_rule
def _moments(values: Array) -> tuple[np.float32, np.float32]:
    total = squares = np.float32(0)
    for i in range(u64(len(values))):
        total += values[i]
    mean = total / np.float32(len(values))
    for i in range(u64(len(values))):
        squares += (values[i] - mean) * (values[i] - mean)
    return mean, np.sqrt(squares / np.float32(len(values)))


@kernel
def standardise(views: Array, least_spread: float, out: Array) -> None:
    """Give each view the mean 0 and a deviation near 1. Any further views are mirror images."""
    count, height, width = views.shape
    for index in range(count):
        values, target = views[index].reshape(-1), out[index].reshape(-1)
        mean, spread = _moments(values)
        scale = np.float32(1 / (spread + least_spread))
        for i in range(u64(len(values))):
            target[i] = (values[i] - mean) * scale
        for y in range(height if len(out) > count else 0):
            for x in range(width):
                out[count + index, y, x] = out[index, y, width - 1 - x]


@kernel
def keep_distinct(centres: Array, sides: Array, reach: float, ratio: float, free: Array) -> None:
    """Strike each place within ``reach`` sides of an earlier one that stays, of nearly its size."""
    for first in range(len(free)):
        for other in range(first + 1, len(free) if free[first] else 0):
            larger, gap = max(sides[first], sides[other]), centres[first] - centres[other]
            is_near = gap.real**2 + gap.imag**2 < (reach * larger) ** 2
            if is_near and larger < ratio * min(sides[first], sides[other]):
                free[other] = False
