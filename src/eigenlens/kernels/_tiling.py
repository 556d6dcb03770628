"""How the LBP loops cut an image into tiles, and the memory that they work in.

Doing this in Python spares the first run the compiling of it.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._sampling import Samples

_WIDEST = 512
_LINE = 64  # bytes of a cache line, and the most values that a run is rounded up by


class Tiling(NamedTuple):
    shape: tuple[int, int, int, int]  # rows and columns, the rows' length with the border, reach
    offsets: Array  # of each sample's four pixels, from the corner of the centre's window

    @classmethod
    def of(cls, samples: Samples, stack: Array) -> "Tiling":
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
