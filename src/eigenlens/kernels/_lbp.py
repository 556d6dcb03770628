"""The LBP engine: scalar rules, and the CPU loops that run them over tiles.

A tile is a patch of the image with its border, copied into one flat buffer. A sample is then at a
constant distance from its centre, so every inner loop is one long contiguous run that stays in the
first-level cache, whatever the image's width. Indices are unsigned, because Numba's check for
negative ones stops a loop from vectorising.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, rule, summing_rule
from eigenlens.kernels._sampling import WEIGHT_SUM

u32 = np.uint32  # Numba widens every result to 64 bits; narrowing each keeps vector lanes narrow

NONE, RI, U2, RIU2 = range(4)
_RUN = 4096


@rule
def times(weight: Any, gap: Any) -> Any:
    """A product that is rounded before it is added to anything. The GPU must be told so."""
    return weight * gap


def difference(centre: Any, a: Any, b: Any, c: Any, d: Any, weights: Any) -> Any:
    """``WEIGHT_SUM`` times (sample - centre), from the four pixels round the sample.

    The sum is grouped so that a mirror image or a quarter turn only swaps the operands of an
    addition. Floats are taken relative to the centre, which makes a flat patch an exact tie.
    """
    origin = np.float64(centre)
    first = times(np.float64(weights[0]), a - origin) + times(np.float64(weights[1]), b - origin)
    second = times(np.float64(weights[2]), c - origin) + times(np.float64(weights[3]), d - origin)
    return first + second


def whole_difference(centre: Any, a: Any, b: Any, c: Any, d: Any, weights: Any) -> Any:
    """Integer sums are exact in any order, and this one needs half the instructions."""
    sample = weights[0] * a + weights[1] * b + weights[2] * c + weights[3] * d
    return np.int32(sample - WEIGHT_SUM * centre)


def step(centre: Any, pixel: Any) -> Any:
    """pixel - centre, for a sample that lies on a pixel."""
    return np.float64(pixel) - np.float64(centre)


def whole_step(centre: Any, pixel: Any) -> Any:
    return np.int32(np.int32(pixel) - np.int32(centre))


@overload(difference)
def _difference_by_type(centre: Any, a: Any, b: Any, c: Any, d: Any, weights: Any) -> Any:
    return whole_difference if isinstance(centre, types.Integer) else difference


@overload(step)
def _step_by_type(centre: Any, pixel: Any) -> Any:
    return whole_step if isinstance(centre, types.Integer) else step


@rule
def bit_if(gap: Any, threshold: Any, bit: Any) -> Any:
    """A sample's bit is set when it exceeds the centre by the threshold or more."""
    return u32(bit if gap >= threshold else 0)


@rule
def _bit_outside(gap: Any, high: Any, low: Any, bit: Any) -> Any:
    return u32(bit if (gap >= high) | (gap < low) else 0)


def _shift(instruction: str) -> Any:
    """A 32-bit shift by 0 to 31. Numba's own is 64-bit, which halves the lanes of a vector."""

    @intrinsic
    def shift(typing: Any, code: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values)

        return types.uint32(types.uint32, types.uint32), generate

    return shift


_left, _right = _shift("shl"), _shift("lshr")


@rule
def count_ones(code: Any) -> Any:
    """LLVM knows this sum, and uses one instruction for it where the processor has one."""
    code = u32(code - u32(u32(code >> 1) & 0x55555555))
    code = u32(u32(code & 0x33333333) + u32(u32(code >> 2) & 0x33333333))
    code = u32(u32(code + u32(code >> 4)) & 0x0F0F0F0F)
    return u32(u32(code * 0x01010101) >> 24)


@rule
def rotate(code: Any, n_points: int) -> Any:
    """Move each bit one sample anticlockwise."""
    top = u32(1 << (n_points - 1))
    rest = u32(code & u32(top - 1))
    return u32(u32(rest + rest) + u32(1 if code >= top else 0))


@rule
def run_starts(code: Any, n_points: int) -> Any:
    """The bits at which a run of ones begins. A uniform code has at most one."""
    return u32(code & ~rotate(code, n_points))


@rule
def riu2_bin(code: Any, n_points: int) -> Any:
    starts = run_starts(code, n_points)
    return count_ones(code) if u32(starts & (starts - 1)) == 0 else u32(n_points + 1)


@rule
def u2_bin(code: Any, n_points: int) -> Any:
    """Numbered as scikit-image's ``nri_uniform``: by the length of the run, then by its start."""
    points, starts = u32(n_points), run_starts(code, n_points)
    before, all_ones = u32(starts - 1), u32(n_points * (n_points - 1) + 1)
    start = u32(count_ones(before) if starts > u32(1) else points)
    one_run = u32(u32(count_ones(code) * points) + u32(1) - start)  # all ones gives all_ones too
    index = u32(one_run if code else code)
    return u32(all_ones + u32(1)) if u32(starts & before) else index


@rule
def ri_plan(n_points: int) -> tuple[int, Any]:
    """How many rotations fit in one 32-bit word, and what repeats a code across that word."""
    repeater = 0
    for shift in range(32 - n_points, -1, -n_points):
        repeater += 1 << shift
    return min(8, 33 - n_points), u32(repeater)


@rule
def least_turn(code: Any, n_points: int, first: int, n_turns: int, repeater: Any) -> Any:
    """The least of ``n_turns`` rotations, from rotation ``first`` on.

    With the code repeated along a word, a rotation is one shift, and the top bits decide.
    """
    unused = u32(32 - n_points)
    top = _left(code, unused)
    turned = _right(u32(_left(top, first) | _right(_right(top, 1), n_points - 1 - first)), unused)
    word = u32(u32(turned * repeater) | _right(_right(turned, 1), n_points - 1 - 32 % n_points))
    least = word
    for turn in range(1, 8):  # a fixed count unrolls, so the loop over pixels vectorises
        least = min(least, _left(word, min(turn, n_turns - 1)))
    return _right(least, unused)


def _define_move(typing: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """``target[at:at + count] = source[start:start + count]`` on flat memory, by memmove.

    A vectorised loop spends most of a small picture's short row in its scalar tail.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, of = [
            builder.gep(context.make_array(kind)(context, builder, values[k]).data, [values[k + 1]])
            for k, kind in ((0, target), (2, source))
        ]
        cgutils.raw_memmove(builder, to, of, values[4], source.dtype.bitwidth // 8)

    return types.void(target, types.intp, source, types.intp, types.intp), generate


_move: Any = intrinsic(_define_move)


@rule
def _load_tile(
    image: Array, top: int, left: int, rows: int, stride: int, reach: int, tile: Array
) -> None:
    """Copy a patch and its border. Past the image's edge, the nearest pixel repeats."""
    height, width = image.shape
    start, stop = max(left - reach, 0), min(left - reach + stride, width)
    before = start - (left - reach)
    for row in range(rows + 2 * reach):
        y = min(max(top - reach + row, 0), height - 1)
        at = row * stride
        _move(tile, at + before, image, y * width + start, stop - start)
        for column in range(before):
            tile[np.uint64(at + column)] = image[np.uint64(y), 0]
        for column in range(before + stop - start, stride):
            tile[np.uint64(at + column)] = image[np.uint64(y), np.uint64(width - 1)]


@rule
def _four(table: Array, row: int) -> Any:
    """A table row as a tuple, which stays in registers through the loop that follows."""
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3]


@rule
def _first_taps(offsets: Array, row: int) -> Any:
    return offsets[row, 0], offsets[row + 1, 0], offsets[row + 2, 0], offsets[row + 3, 0]


@rule
def _squares(first: Any, second: Any) -> Any:
    return np.float64(first) * np.float64(first) + np.float64(second) * np.float64(second)


@rule
def _gap_at(tile: Array, i: Any, centre: Any, taps: Any, weights: Any) -> Any:
    a, b, c, d = tile[i + taps[0]], tile[i + taps[1]], tile[i + taps[2]], tile[i + taps[3]]
    return difference(centre, a, b, c, d, weights)


@rule
def _compare_on_pixels(
    tile: Array,
    middle: Any,
    offsets: Array,
    bits: Array,
    k: int,
    bars: Array,
    codes: Array,
    others: Any,
) -> None:
    a, b, c, d = _first_taps(offsets, k)
    bit_a, bit_b, bit_c, bit_d = bits[k], bits[k + 1], bits[k + 2], bits[k + 3]
    keep, bar, high, low = u32(0xFFFFFFFF if k else 0), bars[0], bars[2], bars[4]
    for i in range(np.uint64(len(codes))):
        centre = tile[i + middle]
        gap_a, gap_b = step(centre, tile[i + a]), step(centre, tile[i + b])
        gap_c, gap_d = step(centre, tile[i + c]), step(centre, tile[i + d])
        codes[i] = (
            (codes[i] & keep)
            | bit_if(gap_a, bar, bit_a)
            | bit_if(gap_b, bar, bit_b)
            | bit_if(gap_c, bar, bit_c)
            | bit_if(gap_d, bar, bit_d)
        )
        if others is not None:
            others[i] = (
                (others[i] & keep)
                | _bit_outside(gap_a, high, low, bit_a)
                | _bit_outside(gap_b, high, low, bit_b)
                | _bit_outside(gap_c, high, low, bit_c)
                | _bit_outside(gap_d, high, low, bit_d)
            )


@rule
def _compare_between_pixels(
    tile: Array,
    middle: Any,
    offsets: Array,
    weights: Array,
    bits: Array,
    k: int,
    bars: Array,
    codes: Array,
    others: Any,
) -> None:
    taps_a, weights_a, bit_a = _four(offsets, k), _four(weights, k), bits[k]
    taps_b, weights_b, bit_b = _four(offsets, k + 1), _four(weights, k + 1), bits[k + 1]
    keep, bar, high, low = u32(0xFFFFFFFF if k else 0), bars[1], bars[3], bars[5]
    for i in range(np.uint64(len(codes))):
        centre = tile[i + middle]
        gap_a = _gap_at(tile, i, centre, taps_a, weights_a)
        gap_b = _gap_at(tile, i, centre, taps_b, weights_b)
        codes[i] = (codes[i] & keep) | bit_if(gap_a, bar, bit_a) | bit_if(gap_b, bar, bit_b)
        if others is not None:
            others[i] = (
                (others[i] & keep)
                | _bit_outside(gap_a, high, low, bit_a)
                | _bit_outside(gap_b, high, low, bit_b)
            )


@rule
def _map_ri(codes: Array, spare: Array, n_points: int) -> None:
    n_turns, repeater = ri_plan(n_points)
    for first in range(0, n_points, n_turns):
        forget = u32(0 if first else 0xFFFFFFFF)
        for i in range(len(codes)):
            least = least_turn(codes[i], n_points, first, n_turns, repeater)
            spare[i] = min(u32(spare[i] | forget), least)


@cache
def code_kernel(mapping: int) -> Any:
    """One for each mapping, since compiling them all would double a first run's wait."""

    @kernel
    def compute_codes(
        images: Array,
        first_row: int,
        end_row: int,
        tiling: tuple[int, int, int, int],
        offsets: Array,
        weights: Array,
        bits: Array,
        n_on_pixel: int,
        n_points: int,
        bars: Array,
        tile: Array,
        scratch: Array,
        others: Any,
        narrow: Array,
        out: Array,
    ) -> None:
        """Write the codes of some rows, counted through the whole stack, into ``out[0]``.

        ``bars`` has a row for each image, or one for all: the least `step`, and the least
        `difference`, that set a bit. A row has two more such pairs. If ``others`` is given, as
        ``scratch[1]``, ``out[1]`` gets the code of the samples that reach the first of those or
        stay under the second.
        """
        (_, height, width), (most_rows, most_columns, stride, reach) = images.shape, tiling
        middle, row = np.uint64(reach * stride + reach), first_row
        while row < end_row:
            index, top = row // height, row % height
            rows, own = min(most_rows, height - top, end_row - row), bars[index % len(bars)]
            length = (rows * stride + 63) // 64 * 64
            codes = scratch[0, :length]
            for left in range(0, width, most_columns):
                _load_tile(images[index], top, left, rows, stride, reach, tile)
                for k in range(0, n_on_pixel, 4):
                    _compare_on_pixels(tile, middle, offsets, bits, k, own, codes, others)
                for k in range(n_on_pixel, len(bits), 2):
                    _compare_between_pixels(
                        tile, middle, offsets, weights, bits, k, own, codes, others
                    )
                for part in range(len(out)):
                    raw = scratch[part, :length]
                    if mapping == RI:
                        _map_ri(raw, scratch[2], n_points)
                        raw = scratch[2, :length]
                    for i in range(np.uint64(length)):
                        if mapping == U2:
                            narrow[i] = u2_bin(raw[i], n_points)
                        elif mapping == RIU2:
                            narrow[i] = riu2_bin(raw[i], n_points)
                        else:
                            narrow[i] = raw[i]
                    columns, target = min(most_columns, width - left), out[part]
                    for y in range(rows):
                        _move(target, (row + y) * width + left, narrow, y * stride, columns)
            row += rows

    return compute_codes


@kernel
def mark_least_turns(n_points: int, is_least: Array) -> None:
    """Which raw codes are their own ``ri`` code."""
    codes, least = np.empty((2, _RUN), np.uint32)
    for start in range(0, len(is_least), _RUN):
        for i in range(_RUN):
            codes[i] = start + i
        _map_ri(codes, least, n_points)
        for i in range(min(_RUN, len(is_least) - start)):
            is_least[start + i] = least[i] == codes[i]


@summing_rule
def _weighted_sum(values: Array, start: Any, weights: Array, length: int) -> float:
    total = 0.0
    for i in range(np.uint64(length)):
        total += weights[i] * values[start + i]
    return total


@cache
def contrast_kernel(variance: bool) -> Any:
    @kernel
    def compute_contrast(
        images: Array,
        area: tuple[int, int, int, int],
        tiling: tuple[int, int, int, int],
        offsets: Array,
        weights: Array,
        n_on_pixel: int,
        n_points: int,
        tile: Array,
        sums: Array,
        spare: Array,
        out: Array,
    ) -> None:
        """In some rows and columns of every image, write the variance of each pixel's samples.

        Or else add to ``out[image]`` the totals of ``|difference|`` and of the pixels there.
        Padding samples the centre, and so adds nothing.
        """
        (first_row, end_row, first_column, end_column), (_, height, width) = area, images.shape
        most_rows, most_columns, stride, reach = tiling
        middle, total_of = np.uint64(reach * stride + reach), sums.dtype.type
        for left in range(first_column, end_column, most_columns):
            columns = min(most_columns, end_column - left)
            if not variance:  # which places of a tile are pixels, and not its border
                for y in range(most_rows):
                    for x in range(stride):
                        spare[np.uint64(y * stride + x)] = x < columns
            for index in range(len(images)):
                for top in range(first_row, end_row, most_rows):
                    rows = min(most_rows, end_row - top)
                    length = np.uint64((rows * stride + 63) // 64 * 64)
                    _load_tile(images[index], top, left, rows, stride, reach, tile)
                    for i in range(length):
                        sums[i] = 0
                        if variance:
                            spare[i] = 0
                    for k in range(0, n_on_pixel, 4):
                        a, b, c, d = _first_taps(offsets, k)
                        for i in range(length):
                            centre = tile[i + middle]
                            p, q = step(centre, tile[i + a]), step(centre, tile[i + b])
                            r, s = step(centre, tile[i + c]), step(centre, tile[i + d])
                            if variance:
                                spare[i] += (_squares(p, q) + _squares(r, s)) * WEIGHT_SUM**2
                            else:
                                p, q, r, s = abs(p), abs(q), abs(r), abs(s)
                            sums[i] += total_of(total_of(p + q + r + s) * WEIGHT_SUM)
                    for k in range(n_on_pixel, len(offsets), 2):
                        taps_a, weights_a = _four(offsets, k), _four(weights, k)
                        taps_b, weights_b = _four(offsets, k + 1), _four(weights, k + 1)
                        for i in range(length):
                            u = _gap_at(tile, i, tile[i + middle], taps_a, weights_a)
                            v = _gap_at(tile, i, tile[i + middle], taps_b, weights_b)
                            if variance:
                                spare[i] += _squares(u, v)
                            else:
                                u, v = abs(u), abs(v)
                            sums[i] += total_of(total_of(u) + total_of(v))
                    if variance:
                        for i in range(length):
                            spread = n_points * spare[i] - np.float64(sums[i]) * np.float64(sums[i])
                            spare[i] = max(spread, 0.0) * (1 / (n_points * WEIGHT_SUM) ** 2)
                        for y in range(rows):
                            at = (index * height + top + y) * width + left
                            _move(out, at, spare, y * stride, columns)
                    else:
                        out[index, 0] += _weighted_sum(sums, np.uint64(0), spare, rows * stride)
                        out[index, 1] += _weighted_sum(tile, middle, spare, rows * stride)

    return compute_contrast
