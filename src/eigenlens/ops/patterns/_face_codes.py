"""Code images of evenly lit faces, each with the bins that a mirror swaps."""

from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._signs import filter_signs
from eigenlens.ops.patterns._operator import make_operator
from eigenlens.ops.patterns._variants import ternary_codes
from eigenlens.ops.pixels._grey import smooth, with_border

_DEAD_ZONE = 0.4
_FREQUENCIES = ((0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (2, 2))  # down, across
_ODD_ACROSS = sum(1 << bit for bit, (_, columns) in enumerate(_FREQUENCIES) if columns % 2)


class Channel(NamedTuple):
    title: str
    codes: tuple[Array, ...]
    mirror_bins: Array  # the bin that each bin becomes in a mirror

    def pictures(self) -> list[tuple[str, Array]]:
        """The first face's code images, with titles."""
        suffixes = (", +", ", -") if self.codes[1:] else ("",)
        return [(self.title + s, codes[0]) for s, codes in zip(suffixes, self.codes, strict=True)]


def even_out(stack: Array, blur: float) -> tuple[Array, Array]:
    """From float32 up to 255: blurred logarithms, and their detail over the local contrast."""
    logs = np.log(stack + 4)
    logs -= logs.max((1, 2), keepdims=True)  # a flat image becomes exactly zero
    soft = smooth(logs, blur)
    band = soft - smooth(logs, 3)
    # Dividing by the local contrast gives shadowed and lit parts the same say.
    return soft, band / (smooth(np.abs(band), 4) + 0.005)


@cache
def _mirrored_u2() -> Array:
    """Read off a picture of every code, as the neighbours of a middle pixel, and its mirror."""
    rows, columns = np.array([[1, 0, 0, 0, 1, 2, 2, 2], [2, 2, 1, 0, 0, 0, 1, 2]])
    pictures = np.zeros((256, 3, 3), np.float32)
    pictures[:, rows, columns] = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1)
    operator = make_operator(mapping="u2", sampling="square")
    plain, mirrored = (
        ternary_codes(both, operator, 1)[0, :, 1, 1]
        for both in (pictures, pictures[..., ::-1].copy())
    )
    table = np.empty(operator.n_bins, np.intp)
    table[plain] = mirrored
    return table


def ternary(even: Array, radius: int) -> Channel:
    codes = ternary_codes(even, make_operator(8, radius, "u2"), _DEAD_ZONE)
    return Channel(f"Ternary\nradius {radius}", tuple(codes), _mirrored_u2())


def cosine_signs(stack: Array, length: int) -> Channel:
    """One bit for the sign of each of eight separable cosine filters."""
    taps = np.cos(np.pi * np.outer(range(3), np.arange(length) + 0.5) / length, dtype=np.float32)
    padded = with_border(stack, length // 2, np.float32)
    wide = np.zeros((*stack.shape[:2], padded.shape[2]), np.uint8)
    # The margin keeps rounding noise in a flat patch from setting bits.
    filter_signs(padded, taps, np.array(_FREQUENCIES), 1e-3, wide)
    codes = np.ascontiguousarray(wide[..., : stack.shape[2]])
    return Channel(f"Cosine signs\n{length} x {length}", (codes,), np.arange(256) ^ _ODD_ACROSS)


def slopes(stack: Array) -> Channel:
    """The gradient's direction, of 16, and its length against the local mean, of 4 levels."""
    down, across = np.zeros((2, *stack.shape), np.float32)
    np.subtract(stack[:, 2:], stack[:, :-2], out=down[:, 1:-1])
    np.subtract(stack[:, :, 2:], stack[:, :, :-2], out=across[:, :, 1:-1])
    lengths = np.sqrt(down * down + across * across)
    lengths /= smooth(lengths, 4) + 0.004
    codes = (across < -1e-4).view(np.uint8) * np.uint8(4)
    codes += (down < -1e-4).view(np.uint8) * np.uint8(8)
    down, across = np.abs(down) - 1e-4, np.abs(across)
    for tangent, level in ((0.414, 0.5), (1, 1), (2.414, 1.6)):
        codes += (down > tangent * across).view(np.uint8)
        codes += (lengths > level).view(np.uint8) * np.uint8(16)
    return Channel("Slopes", (codes,), np.arange(64) ^ 4)
