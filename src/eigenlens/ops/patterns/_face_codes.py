"""Code images of evenly lit faces, each with the bins that a mirror swaps."""

from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.ops.patterns._operator import make_operator
from eigenlens.ops.patterns._variants import ternary_codes
from eigenlens.ops.pixels._grey import smooth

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
    operator, codes = make_operator(mapping="u2"), np.arange(256)
    mirrored = sum(((codes >> point) & 1) << ((4 - point) % 8) for point in range(8))
    table = np.empty(operator.n_bins, np.intp)
    table[operator.map(codes)] = operator.map(np.asarray(mirrored))
    return table


def ternary(even: Array, radius: int) -> Channel:
    codes = ternary_codes(even, make_operator(8, radius, "u2"), _DEAD_ZONE)
    return Channel(f"Ternary\nradius {radius}", codes, _mirrored_u2())


@cache
def _cosine_filters(size: int, length: int) -> Array:
    """Three matrices that filter a line by a cosine of 0, 1 and 2 half waves."""
    taps = np.cos(np.pi * np.outer(range(3), np.arange(length) + 0.5) / length)
    sources = np.clip(np.arange(size)[:, None] + np.arange(length) - length // 2, 0, size - 1)
    return np.array(np.einsum("kt,its->kis", taps, np.eye(size)[sources]), np.float32, order="C")


def cosine_signs(stack: Array, length: int) -> Channel:
    """One bit for the sign of each of eight separable cosine filters."""
    down, across = (_cosine_filters(size, length) for size in stack.shape[1:])
    filtered = [matrix @ stack for matrix in down]
    codes = np.zeros(stack.shape, np.uint8)
    for bit, (rows, columns) in enumerate(_FREQUENCIES):
        # The margin keeps rounding noise in a flat patch from setting bits.
        codes |= (filtered[rows] @ across[columns].T > 1e-3).view(np.uint8) * np.uint8(1 << bit)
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
