"""The layers of a convolutional network, and responses pooled over cells.

LLVM will not keep a tile of sums in registers by itself, so the innermost loop is spelled out in
its vector type, which it maps to whatever width the processor has.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, rule

LANES = 16  # output channels that are computed together
_PLACES = 6  # and pixels: with AVX2, that takes 12 of the 16 registers
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _unpacked(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, given)
        if isinstance(kind, types.Array)
        else given
        for kind, given in zip(signature.args, arguments, strict=True)
    ]


def _lanes_at(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [index]), _VECTOR.as_pointer())


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _extreme(builder: Any, order: str, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(order, first, second), first, second)


def _tile_code(
    typing: Any,
    values: Any,
    starts: Any,
    gap: Any,
    filters: Any,
    biases: Any,
    floor: Any,
    out: Any,
    ends: Any,
) -> Any:
    """``out[ends[p]:][:LANES] = max(biases + window at values[starts[p]:] @ filters, floor)``.

    ``filters`` is (rows, run, LANES), and a window's rows lie ``gap`` values apart. ``floor`` is
    a number, or an array that is laid out as ``out``.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, starts, gap, filters, biases, floor, out, ends = _unpacked(
            context, builder, signature, arguments
        )
        spread = partial(_spread, builder)

        def entries(array: Any) -> list[Any]:
            return [builder.load(builder.gep(array.data, [gap.type(p)])) for p in range(_PLACES)]

        first = builder.load(_lanes_at(builder, biases, gap.type(0)), align=4)
        sums = [cgutils.alloca_once_value(builder, first) for _ in range(_PLACES)]
        windows = [builder.gep(values.data, [start]) for start in entries(starts)]
        n_rows, run, _ = cgutils.unpack_tuple(builder, filters.shape)
        with cgutils.for_range(builder, n_rows) as row, cgutils.for_range(builder, run) as step:
            tap = builder.add(builder.mul(row.index, run), step.index)
            weights = builder.load(
                _lanes_at(builder, filters, builder.mul(tap, gap.type(LANES))), align=4
            )
            offset = builder.add(builder.mul(row.index, gap), step.index)
            for total, window in zip(sums, windows, strict=True):
                value = spread(builder.load(builder.gep(window, [offset])))
                product = builder.fmul(value, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for total, end in zip(map(builder.load, sums), entries(ends), strict=True):
            is_array = isinstance(signature.args[5], types.Array)
            least = (
                builder.load(_lanes_at(builder, floor, end), align=4) if is_array else spread(floor)
            )
            kept = _extreme(builder, ">", total, least)
            builder.store(kept, _lanes_at(builder, out, end), align=4)

    return types.void(values, starts, gap, filters, biases, floor, out, ends), build


def _cell_code(typing: Any, values: Any, side: Any, down: Any, across: Any, out: Any) -> Any:
    """Over a square of pixels, the sums of magnitudes, the maxima and the minima of `LANES` values.

    Pixels lie ``across`` values apart, and rows ``down``. Maxima and minima start from 0.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, side, down, across, out = _unpacked(context, builder, signature, arguments)
        totals = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(3)]
        with cgutils.for_range(builder, side) as y, cgutils.for_range(builder, side) as x:
            at = builder.add(builder.mul(y.index, down), builder.mul(x.index, across))
            value = builder.load(_lanes_at(builder, values, at), align=4)
            total, high, low = map(builder.load, totals)
            total = builder.fadd(total, _extreme(builder, ">", value, builder.fneg(value)))
            results = total, _extreme(builder, ">", value, high), _extreme(builder, "<", value, low)
            for result, place in zip(results, totals, strict=True):
                builder.store(result, place)
        for index, total in enumerate(map(builder.load, totals)):
            builder.store(total, _lanes_at(builder, out, side.type(index * LANES)), align=4)

    return types.void(values, side, down, across, out), build


def _mixer(matrix: list[list[int]]) -> Any:
    """``target = max(matrix @ source @ matrix.T, floor)``, for squares of `LANES` values each.

    A square's place is its start, and the gaps between its rows and between its columns.
    """

    def code(typing: Any, source: Any, place: Any, floor: Any, target: Any, goal: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            source, place, floor, target, goal = _unpacked(context, builder, signature, arguments)

            def at(array: Any, where: Any, y: int, x: int) -> Any:
                start, down, across = cgutils.unpack_tuple(builder, where)
                steps = builder.mul(down, down.type(y)), builder.mul(across, down.type(x))
                return _lanes_at(builder, array, builder.add(start, builder.add(*steps)))

            def mixed(line: Any) -> list[Any]:
                times, plus = (partial(f, flags=["contract"]) for f in (builder.fmul, builder.fadd))
                rows = (zip(row, line, strict=True) for row in matrix)
                terms = ([times(v, _VECTOR([w] * LANES)) for w, v in row if w] for row in rows)
                return [reduce(plus, own[::-1]) for own in terms]

            side, least = range(len(matrix[0])), _spread(builder, floor)
            half = [
                mixed([builder.load(at(source, place, y, x), align=4) for y in side]) for x in side
            ]
            for y, line in enumerate(zip(*half, strict=True)):
                for x, value in enumerate(mixed(line)):
                    builder.store(
                        _extreme(builder, ">", value, least), at(target, goal, y, x), align=4
                    )

        return types.void(source, place, floor, target, goal), build

    return intrinsic(code)


# Winograd's F(4 x 4, 3 x 3), at the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray 2016).
_to_points = _mixer(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_from_points = _mixer(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_AT_POINTS = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_fill_tile: Any = intrinsic(_tile_code)
_pool_cell: Any = intrinsic(_cell_code)


@kernel
def convolve(
    values: Array, filters: Array, biases: Array, stride: int, floor: float, out: Array
) -> None:
    """Filter (images, rows, columns, channels) without padding, and raise results to ``floor``.

    ``filters`` is (blocks, rows, columns * channels, LANES), and ``biases`` (blocks, LANES).
    """
    n_images, height, width, n_outputs = out.shape
    gap = values.shape[2] * values.shape[3]
    starts, ends = np.empty(_PLACES, np.int64), np.empty(_PLACES, np.int64)
    flat, total = out.reshape(-1), n_images * height * width
    image = y = x = 0
    for first in range(0, total, _PLACES):
        for place in range(_PLACES):
            row = image * values.shape[1] + y * stride
            starts[place] = row * gap + x * stride * values.shape[3]
            ends[place] = min(first + place, total - 1) * n_outputs
            if first + place < total - 1:  # the last tile repeats the last pixel
                x += 1
                if x == width:
                    x, y = 0, y + 1
                    if y == height:
                        y, image = 0, image + 1
        for block in range(len(filters)):
            weights, bias, target = filters[block], biases[block], flat[block * LANES :]
            _fill_tile(values, starts, gap, weights, bias, np.float32(floor), target, ends)


@rule
def _convolve_by_points(
    values: Array, filters: Array, biases: Array, floor: float, out: Array
) -> None:
    """`convolve` for 3 x 3 filters, with a quarter of the products: 36 for each 4 x 4 outputs.

    ``filters`` is (36 * blocks, 1, channels, LANES). A tile at the edge moves inwards.
    """
    (n_images, height, width, n_outputs), n_inputs = out.shape, values.shape[3]
    down, across, n_blocks = (height + 3) // 4, (width + 3) // 4, len(biases)
    given, products = (
        np.empty(36 * _PLACES * n_inputs, np.float32),
        np.empty(36 * _PLACES * n_outputs, np.float32),
    )
    starts, ends, corners = np.empty((3, _PLACES), np.int64)
    none, nothing = np.float32(-np.inf), np.zeros(LANES, np.float32)
    inputs_gap, outputs_gap, total = (
        _PLACES * n_inputs,
        _PLACES * n_outputs,
        n_images * down * across,
    )
    for first in range(0, total, _PLACES):
        for place in range(_PLACES):
            image, tile = divmod(min(first + place, total - 1), down * across)
            y, x = min(tile // across * 4, height - 4), min(tile % across * 4, width - 4)
            corners[place] = ((image * height + y) * width + x) * n_outputs
            start = ((image * (height + 2) + y) * (width + 2) + x) * n_inputs
            for lane in range(0, n_inputs, LANES):
                goal = place * n_inputs + lane, 6 * inputs_gap, inputs_gap
                _to_points(
                    values, (start + lane, (width + 2) * n_inputs, n_inputs), none, given, goal
                )
        for point in range(36):
            for block in range(n_blocks):
                for place in range(_PLACES):
                    starts[place] = point * inputs_gap + place * n_inputs
                    ends[place] = point * outputs_gap + place * n_outputs + block * LANES
                # The point (1, 1) counts once in every output.
                own, bias = (
                    filters[point * n_blocks + block],
                    biases[block] if point == 7 else nothing,
                )
                _fill_tile(given, starts, point, own, bias, none, products, ends)
        for place in range(_PLACES):
            for lane in range(0, n_outputs, LANES):
                source = place * n_outputs + lane, 6 * outputs_gap, outputs_gap
                goal = corners[place] + lane, width * n_outputs, n_outputs
                _from_points(products, source, np.float32(floor), out, goal)


def pack_layers(layers: list[tuple[Array, Array, int]]) -> tuple[Array, Array]:
    """For `run_layers`, from filters (rows, columns, inputs, outputs), biases and strides."""
    parts, plan = list[Array](), []
    for filters, biases, stride in layers:
        (side, _, n_inputs, _), spare = filters.shape, (0, -len(biases) % LANES)
        padded = np.pad(filters, [(0, 0)] * 3 + [spare]).reshape(side, side, n_inputs, -1, LANES)
        has_points = (side, stride, n_inputs % LANES) == (3, 1, 0)
        plan.append((sum(part.size for part in parts), padded.shape[3], side, stride, has_points))
        parts += [np.pad(biases, spare), padded.transpose(3, 0, 1, 2, 4)]
        if has_points:
            at_rows = np.tensordot(_AT_POINTS, padded, 1).reshape(6, 3, n_inputs, -1)
            at_points = (_AT_POINTS @ at_rows.reshape(6, 3, -1)).reshape(36, n_inputs, -1, LANES)
            parts.append(at_points.swapaxes(1, 2))
    return np.concatenate(parts, None, dtype=np.float32), np.array(plan, np.int64)


@kernel
def run_layers(values: Array, weights: Array, plan: Array) -> Array:
    """Unpadded convolutions with a ReLU between them, from (images, rows, columns, channels)."""
    for layer in range(len(plan)):
        (start, n_blocks, side, stride, has_points), n_inputs = plan[layer], values.shape[3]
        rows, columns = (
            (values.shape[1] - side) // stride + 1,
            (values.shape[2] - side) // stride + 1,
        )
        n_outputs, floor = n_blocks * LANES, 0.0 if layer < len(plan) - 1 else -np.inf
        out = np.empty((len(values), rows, columns, n_outputs), np.float32)
        biases, start = weights[start : start + n_outputs].reshape(-1, LANES), start + n_outputs
        end = start + side * side * n_inputs * n_outputs
        if has_points and min(rows, columns) >= 4:
            filters = weights[end : end + 36 * n_inputs * n_outputs].reshape(-1, 1, n_inputs, LANES)
            _convolve_by_points(values, filters, biases, floor, out)
        else:
            filters = weights[start:end].reshape(n_blocks, side, -1, LANES)
            convolve(values, filters, biases, stride, floor, out)
        values = out
    return values


@kernel
def pool_responses(values: Array, filters: Array, side: int, n_peaks: int, out: Array) -> None:
    """Filter one image as `convolve` does, and pool the responses over cells of ``side`` pixels.

    A cell gets each filter's mean magnitude. Then it gets the highest response of the first
    ``n_peaks`` filters, at most `LANES`, and the lowest with its sign turned. Neither is below 0.
    A cell at the edge moves inwards until the filters fit, which they must do for one cell.
    """
    (rows, columns, _), n_filters = out.shape, len(filters) * LANES
    border = filters.shape[1] - 1
    height, width = values.shape[1] - border, values.shape[2] - border
    # A row of cells at a time, so that the responses never leave the cache.
    strip = np.empty((1, side, width, n_filters), np.float32)
    biases = np.zeros((len(filters), LANES), np.float32)
    flat, pooled = strip.reshape(-1), np.empty((len(filters), 3 * LANES), np.float32)
    for row in range(rows):
        top = min(max(row * side - border // 2, 0), height - side)
        band = values[0, top : top + side + border]
        convolve(band.reshape((1, *band.shape)), filters, biases, 1, -np.inf, strip)
        for column in range(columns):
            left = min(max(column * side - border // 2, 0), width - side)
            for block in range(len(filters)):
                first = flat[left * n_filters + block * LANES :]
                _pool_cell(first, side, width * n_filters, n_filters, pooled[block])
            cell = out[row, column]
            for block in range(len(filters)):
                for i in range(LANES):
                    cell[block * LANES + i] = pooled[block, i] * np.float32(1 / side**2)
            for i in range(n_peaks):
                cell[n_filters + i] = pooled[0, LANES + i]
                cell[n_filters + n_peaks + i] = -pooled[0, 2 * LANES + i]


@kernel
def highest_responses(rows: Array, filters: Array, biases: Array, out: Array) -> None:
    """For each row, the highest of its products with the filters, each plus its bias."""
    starts, ends = np.empty(_PLACES, np.int64), np.arange(_PLACES) * LANES
    highest = np.empty(_PLACES * LANES, np.float32)
    for first in range(0, len(rows), _PLACES):
        for place in range(_PLACES):
            starts[place] = min(first + place, len(rows) - 1) * rows.shape[1]
        highest[:] = -np.inf
        for block in range(len(filters)):
            _fill_tile(rows, starts, first, filters[block], biases[block], highest, highest, ends)
        for place in range(min(_PLACES, len(rows) - first)):
            top = highest[place * LANES]
            for i in range(1, LANES):
                top = max(top, highest[place * LANES + i])
            out[first + place] = top
