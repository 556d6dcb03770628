"""Runs a boosted cascade of block-LBP tests over every window of an image."""

from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, rule

WINDOW = 24
_DENSE_STAGES = 3  # so many windows pass these that testing all, in vectors, is cheaper
_RUN = 4096


@rule
def _block_row(sums: Array, at: Any, across: Any, down: Any) -> Any:
    """Three block sums side by side. They wrap at 16 bits, which holds any 8 x 8 block."""
    twice, thrice = across + across, across + across + across
    a, b = sums[at + down] - sums[at], sums[at + down + across] - sums[at + across]
    c, d = sums[at + down + twice] - sums[at + twice], sums[at + down + thrice] - sums[at + thrice]
    return np.uint16(b - a), np.uint16(c - b), np.uint16(d - c)


@rule
def _block_code(sums: Array, at: Any, across: Any, down: Any) -> Any:
    """The LBP code of 3 x 3 blocks, as OpenCV's: clockwise from the top left, high bit first."""
    a, b, c = _block_row(sums, at, across, down)
    h, middle, d = _block_row(sums, at + down, across, down)
    g, f, e = _block_row(sums, at + down + down, across, down)
    upper = (128 if a >= middle else 0) | (64 if b >= middle else 0) | (32 if c >= middle else 0)
    sides = (16 if d >= middle else 0) | (1 if h >= middle else 0)
    lower = (8 if e >= middle else 0) | (4 if f >= middle else 0) | (2 if g >= middle else 0)
    return np.uint8(upper | sides | lower)


@kernel
def scan_windows(
    images: Array, blocks: Array, votes: Array, ends: Array, bars: Array, hits: Array
) -> None:
    """Set ``hits[image, y, x]`` where the window with that top left corner passes every stage.

    Test t looks at ``blocks[t]`` (x, y, width, height) and adds ``votes[t, code]``. Stage s ends
    before test ``ends[s]``, and needs a total of ``bars[s]``.
    """
    n_images, height, width = images.shape
    stride = width + 1
    sums = np.zeros((height + 1) * stride, np.uint16)
    codes, totals = np.empty(_RUN, np.uint8), np.empty(_RUN, np.float32)
    alive = np.empty(_RUN, np.uint64)
    n_corners = (height - WINDOW) * stride + width - WINDOW + 1
    for index in range(n_images):
        for y in range(height):
            above, here, running = sums[y * stride + 1 :], sums[(y + 1) * stride + 1 :], 0
            for x in range(width):
                running += images[index, y, x]
                here[x] = above[x] + running
        for start in range(0, n_corners, _RUN):
            length, n_alive, column = min(_RUN, n_corners - start), 0, start % stride
            for i in range(length):
                alive[n_alive] = i
                n_alive += column + WINDOW <= width
                column = column + 1 if column < width else 0
            for stage in range(len(ends)):
                dense = stage < _DENSE_STAGES and 8 * n_alive > length
                totals[:n_alive] = 0
                for test in range(ends[stage - 1] if stage else 0, ends[stage]):
                    at = np.uint64(start + blocks[test, 1] * stride + blocks[test, 0])
                    across, down = np.uint64(blocks[test, 2]), np.uint64(blocks[test, 3] * stride)
                    vote = votes[test]
                    if dense:
                        for k in range(np.uint64(length)):
                            codes[k] = _block_code(sums, at + k, across, down)
                        for i in range(n_alive):
                            totals[i] += vote[codes[alive[i]]]
                    else:
                        for i in range(n_alive):
                            totals[i] += vote[_block_code(sums, at + alive[i], across, down)]
                passed = 0
                for i in range(n_alive):
                    alive[passed] = alive[i]
                    passed += totals[i] >= bars[stage]
                n_alive = passed
            for i in range(n_alive):
                y, x = divmod(start + np.int64(alive[i]), stride)
                hits[index, y, x] = True
