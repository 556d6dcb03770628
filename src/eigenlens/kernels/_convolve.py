"""One layer of a convolutional network.

LLVM will not keep a tile of sums in registers by itself, so the innermost loop is spelled out in
its vector type, which it maps to whatever width the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel

LANES = 16  # output channels that are computed together
_PLACES = 6  # and pixels: with AVX2, that takes 12 of the 16 registers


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

    ``filters`` is (rows, run, LANES), and a window's rows lie ``gap`` values apart.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, starts, gap, filters, biases, floor, out, ends = (
            context.make_array(kind)(context, builder, given)
            if isinstance(kind, types.Array)
            else given
            for kind, given in zip(signature.args, arguments, strict=True)
        )
        vector = ir.VectorType(ir.FloatType(), LANES)
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def spread(scalar: Any) -> Any:
            first = builder.insert_element(ir.Constant(vector, None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, zeros)

        def lanes_at(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())

        def entries(array: Any) -> list[Any]:
            return [builder.load(builder.gep(array.data, [gap.type(p)])) for p in range(_PLACES)]

        first = builder.load(lanes_at(biases, gap.type(0)), align=4)
        sums = [cgutils.alloca_once_value(builder, first) for _ in range(_PLACES)]
        windows = [builder.gep(values.data, [start]) for start in entries(starts)]
        n_rows, run, _ = cgutils.unpack_tuple(builder, filters.shape)
        with cgutils.for_range(builder, n_rows) as row, cgutils.for_range(builder, run) as step:
            tap = builder.add(builder.mul(row.index, run), step.index)
            weights = builder.load(lanes_at(filters, builder.mul(tap, gap.type(LANES))), align=4)
            offset = builder.add(builder.mul(row.index, gap), step.index)
            for total, window in zip(sums, windows, strict=True):
                value = spread(builder.load(builder.gep(window, [offset])))
                product = builder.fmul(value, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for total, end in zip(map(builder.load, sums), entries(ends), strict=True):
            least = spread(floor)
            kept = builder.select(builder.fcmp_ordered(">", total, least), total, least)
            builder.store(kept, lanes_at(out, end), align=4)

    return types.void(values, starts, gap, filters, biases, floor, out, ends), build


_fill_tile: Any = intrinsic(_tile_code)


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
