"""Where the samples of a local binary pattern lie, and their fixed-point weights."""

import itertools
import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eigenlens._types import Array

WEIGHT_SUM = 32760
"""What a sample's four weights add up to.

A weight fits int16 and a weighted sum of uint16 pixels fits int32. Rounding moves a sample by at
most 255 / 32760 = 0.008 of an 8-bit grey level. Halves, thirds and quarters stay exact.
"""


_Point = tuple[list[tuple[int, int]], tuple[int, ...], int]
_WIDEST = 512
_LINE = 64  # bytes of a cache line, and the most values that a run is rounded up by


class Samples(NamedTuple):
    """Sample points in the order the kernels take them.

    Points on a pixel come first, padded to a multiple of 4, then interpolated points, padded to
    a multiple of 2. Padding has the bit 0.
    """

    taps: Array  # (n, 4, 2) int64: row and column offsets of the four pixels round a point
    weights: Array  # (n, 4) int16
    bits: Array  # (n,) uint32: 2**p for sample p
    n_on_pixel: int
    n_points: int
    reach: int  # the furthest offset of any tap


def _position(turn: Fraction, radius: float, square: bool) -> tuple[float, float]:
    """(row, column) offset of a point. Mirror images and quarter turns match to the bit."""
    in_half = turn % Fraction(1, 2)
    from_horizontal = min(in_half, Fraction(1, 2) - in_half)
    # Rounding puts points such as cos 60° on the pixel grid, and hides libm's last digit.
    across, up = (
        round(radius * math.sin(2 * math.pi * part), 9)
        for part in (Fraction(1, 4) - from_horizontal, from_horizontal)
    )
    if square:
        across, up = radius * (across > 0), radius * (up > 0)
    leftward = Fraction(1, 4) < turn < Fraction(3, 4)
    return -up if turn < Fraction(1, 2) else up, -across if leftward else across


def _weights(row_fraction: float, column_fraction: float) -> tuple[int, ...]:
    """Bilinear weights of the nearest, the furthest and the two side pixels, as integers."""
    small, large = sorted((row_fraction, column_fraction))
    shares = ((1 - small) * (1 - large), small * large, (1 - small) * large, small * (1 - large))
    exact = [WEIGHT_SUM * share for share in shares]
    roundings = itertools.product(*((math.floor(w), math.floor(w) + 1) for w in exact))
    near, far, heavy, light = min(
        (w for w in roundings if sum(w) == WEIGHT_SUM and (small != large or w[2] == w[3])),
        key=lambda w: sum(abs(whole - real) for whole, real in zip(w, exact, strict=True)),
    )
    sides = (heavy, light) if row_fraction < column_fraction else (light, heavy)
    return near, far, *sides


def _neighbours(offset: float) -> tuple[int, int]:
    """The pixel offsets either side of ``offset``: towards the centre, and away from it."""
    return math.trunc(offset), int(math.copysign(math.ceil(abs(offset)), offset))


@lru_cache(maxsize=256)
def sample_table(n_points: int, radius: float, square: bool) -> Samples:
    """Sample p lies at angle 2πp/P, anticlockwise from east, on a circle or a square."""
    on_pixel: list[_Point] = []
    between: list[_Point] = []
    for point in range(n_points):
        row, column = _position(Fraction(point, n_points), radius, square)
        (near_y, far_y), (near_x, far_x) = _neighbours(row), _neighbours(column)
        taps = [(near_y, near_x), (far_y, far_x), (near_y, far_x), (far_y, near_x)]
        weights = _weights(abs(row) % 1, abs(column) % 1)
        (on_pixel if weights[0] == WEIGHT_SUM else between).append((taps, weights, 1 << point))
    padding = ([(0, 0)] * 4, (WEIGHT_SUM, 0, 0, 0), 0)
    on_pixel += [padding] * (-len(on_pixel) % 4)
    between += [padding] * (-len(between) % 2)
    all_taps, all_weights, bits = zip(*on_pixel, *between, strict=True)
    return Samples(
        np.array(all_taps, np.int64),
        np.array(all_weights, np.int16),
        np.array(bits, np.uint32),
        len(on_pixel),
        n_points,
        int(np.abs(all_taps).max()),
    )


class Tiling(NamedTuple):
    shape: tuple[int, int, int, int]  # rows and columns, the rows' length with the border, reach
    offsets: Array  # of each sample's four pixels, from the corner of the centre's window

    @classmethod
    def of(cls, samples: Samples, stack: Array) -> Tiling:
        n_pixels = 4096 if stack.itemsize < 8 else 2048
        return _tiling(samples.taps.tobytes(), samples.reach, stack.shape[2], n_pixels)

    def tile(self, dtype: Any) -> Array:
        """The spare end lets each run be rounded up to whole vectors, with no scalar tail."""
        rows, _, stride, reach = self.shape
        return np.zeros((rows + 2 * reach + 1) * stride + _LINE, dtype)

    @property
    def run_length(self) -> int:
        return -(-self.shape[0] * self.shape[2] // _LINE) * _LINE

    def scratch(self, count: int, dtype: Any) -> Array:
        """Rows that start on a cache line, so that no vector straddles two."""
        buffer = np.empty(count * self.run_length + _LINE, dtype)
        start = -buffer.ctypes.data % _LINE // buffer.itemsize
        return buffer[start : start + count * self.run_length].reshape(count, -1)


@lru_cache(maxsize=1024)
def _tiling(taps: bytes, reach: int, width: int, n_pixels: int) -> Tiling:
    columns = -(-width // -(-width // max(_WIDEST, 4 * reach)))  # tiles of equal width
    stride = columns + 2 * reach
    offsets = (np.frombuffer(taps, np.int64).reshape(-1, 4, 2) + reach) @ [stride, 1]
    rows = max(n_pixels // stride, reach, 1)
    return Tiling((rows, columns, stride, reach), offsets.astype(np.uint64))
