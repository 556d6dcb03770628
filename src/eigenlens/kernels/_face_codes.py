"""The loops of the face embedding: two kinds of code, and their counts round landmarks."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, rule

u8, u64 = np.uint8, np.uint64


@kernel
def filter_signs(padded: Array, taps: Array, pairs: Array, margin: float, out: Array) -> None:
    """Set bit b where the filter ``taps[pairs[b, 0]]`` down and ``taps[pairs[b, 1]]`` across
    exceeds the margin. ``padded`` has the filters' border, and ``out`` its width."""
    n_images, height, stride = out.shape
    n_filters, length = taps.shape
    band = max(2048 // stride, 1)
    down = np.zeros((n_filters, band * stride + length), np.float32)
    across = np.empty(band * stride, np.float32)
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


@kernel
def gradients(stack: Array, down: Array, across: Array, lengths: Array) -> None:
    """Central differences, which are left as they are at the edges, and their lengths."""
    n_images, height, width = stack.shape
    for index in range(n_images):
        for y in range(height):
            above, below = stack[index, max(y - 1, 0)], stack[index, min(y + 1, height - 1)]
            line, dy, dx, length = (
                stack[index, y],
                down[index, y],
                across[index, y],
                lengths[index, y],
            )
            for x in range(u64(width if 0 < y < height - 1 else 0)):
                dy[x] = below[x] - above[x]
            for x in range(u64(max(width - 2, 0))):
                dx[x + u64(1)] = line[x + u64(2)] - line[x]
            for x in range(u64(width)):
                length[x] = np.sqrt(dy[x] * dy[x] + dx[x] * dx[x])


@kernel
def slope_codes(down: Array, across: Array, lengths: Array, usual: Array, out: Array) -> None:
    """For flat arrays, a gradient's direction, of 16, and its length over the usual, of 4."""
    real = np.float32
    for i in range(u64(len(out))):
        length, dy, dx = (
            lengths[i] / (usual[i] + real(0.004)),
            abs(down[i]) - real(1e-4),
            abs(across[i]),
        )
        code = u8(4) * u8(across[i] < real(-1e-4)) + u8(8) * u8(down[i] < real(-1e-4))
        code += u8(dy > real(0.414) * dx) + u8(dy > dx) + u8(dy > real(2.414) * dx)
        out[i] = code + u8(16) * (
            u8(length > real(0.5)) + u8(length > real(1)) + u8(length > real(1.6))
        )


def _add_code(typing: Any, target: Any, start: Any, source: Any, first: Any) -> Any:
    """``target[start:][:4] += source[first:][:4]`` in one step, where Numba would take four."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four, places = ir.VectorType(ir.FloatType(), 4).as_pointer(), []
        for index in 0, 2:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            places.append(builder.bitcast(builder.gep(array.data, [arguments[index + 1]]), four))
        total = builder.fadd(*(builder.load(place, align=4) for place in places))
        builder.store(total, places[0], align=4)

    return types.void(target, start, source, first), build


_add_four: Any = intrinsic(_add_code)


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
    codes: Array, starts: Array, points: Array, reach: float, mirror: Array, out: Array
) -> None:
    """Fill ``out[image, patch, cell, bin]`` with the square roots of counts in 2 x 2 soft cells.

    ``codes`` is (4 channels, image, y, x), and ``points`` (image, side, patch), as x + iy.
    ``starts[side]`` has each channel's first bin, where the second side's follow the first's. That
    side is added as its mirror image: its cells swap, and ``mirror`` has each bin's counterpart.
    """
    (_, n_images, height, width), n_bins = codes.shape, out.shape[3]
    rows, columns = np.empty((2, int(2 * reach) + 2, 2), np.float32)
    counts, shares = np.empty(8 * n_bins, np.float32), np.empty(4 * len(rows), np.float32)
    spread = np.zeros(len(shares), np.float32)
    flat, plane, four = codes.reshape(-1), u64(n_images * height * width), u64(4)
    for image in range(n_images):
        for patch in range(points.shape[2]):
            counts[:] = 0
            for side in range(2):
                point = points[image, side, patch]
                top, n_rows = _cell_shares(point.imag, reach, height, rows)
                left, n_columns = _cell_shares(point.real, reach, width, columns)
                for i in range(4 * n_columns):
                    spread[i] = columns[i // 4, (i + side) % 2]
                a, b, c, d = starts[side, 0], starts[side, 1], starts[side, 2], starts[side, 3]
                for y in range(n_rows):
                    upper, lower = rows[y, 0], rows[y, 1]
                    for i in range(len(shares)):
                        shares[i] = spread[i] * (lower if i & 2 else upper)
                    line = u64((image * height + top + y) * width + left)
                    for x in range(u64(n_columns)):
                        at = line + x
                        _add_four(counts, four * (a + flat[at]), shares, four * x)
                        _add_four(counts, four * (b + flat[at + plane]), shares, four * x)
                        _add_four(counts, four * (c + flat[at + plane + plane]), shares, four * x)
                        _add_four(counts, four * (d + flat[at + u64(3) * plane]), shares, four * x)
            for i in range(len(counts)):
                counts[i] = np.sqrt(counts[i])
            for i in range(n_bins):
                _add_four(counts, 4 * i, counts, 4 * (n_bins + mirror[i]))
            for cell in range(4):
                target, source = out[image, patch, cell], counts[cell:]
                for i in range(u64(n_bins)):
                    target[i] = source[four * i]
