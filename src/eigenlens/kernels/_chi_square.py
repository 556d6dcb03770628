"""Chi-square distances between histograms.

Σ(a-b)²/(a+b) = Σb - 3Σa + 4Σa²/(a+b), and the last sum needs only the bins where the probe a is
not zero. The gallery is stored in blocks, bin by bin, so the inner loop runs across its images.
"""

from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import fused_kernel, kernel, rule

_BINS_PER_PASS = 512  # this much of a block stays in cache while every probe visits it


@rule
def four_terms(a: Any, squares: Any, b0: Any, b1: Any, b2: Any, b3: Any) -> Any:
    """Σa²/(a+b) over four bins, on one denominator: dividing costs as much as all the rest."""
    s0, s1, s2, s3 = a[0] + b0, a[1] + b1, a[2] + b2, a[3] + b3
    first, second = s0 * s1, s2 * s3
    above = (squares[0] * s1 + squares[1] * s0) * second
    above += (squares[2] * s3 + squares[3] * s2) * first
    return above / (first * second)


@kernel
def pack_block(rows: Array, block: Array) -> None:
    """Transpose histograms into the first columns of ``block``."""
    n_rows, n_bins = rows.shape
    for start in range(0, n_bins, 64):
        for image in range(np.uint64(n_rows)):
            for k in range(np.uint64(start), np.uint64(min(start + 64, n_bins))):
                block[k, image] = rows[image, k]


@fused_kernel
def sum_terms(probes: Array, blocks: Array, out: Array) -> None:
    """Add Σa²/(a+b) to ``out[probe, block, image]``. Probes are floats."""
    n_probes, n_bins = probes.shape
    bins = np.zeros(_BINS_PER_PASS + 4, np.uint64)
    values = np.empty(_BINS_PER_PASS + 4, probes.dtype)
    squares = np.empty_like(values)
    partial = np.empty(blocks.shape[2], probes.dtype)
    for start in range(0, n_bins, _BINS_PER_PASS):
        for probe in range(n_probes):
            used, row = np.uint64(0), probes[probe]
            for k in range(np.uint64(start), np.uint64(min(start + _BINS_PER_PASS, n_bins))):
                bins[used], values[used] = k, row[k]
                used += np.uint64(row[k] > 0)
            count = np.int64(used)
            for j in range(count):
                squares[j] = values[j] * values[j]
            for j in range(count, count + 3):  # terms of zero fill the last four
                values[j], squares[j] = 1, 0
            for index in range(len(blocks)):
                block = blocks[index]
                for i in range(len(partial)):
                    partial[i] = 0
                for j in range(0, count, 4):
                    a = values[j], values[j + 1], values[j + 2], values[j + 3]
                    above = squares[j], squares[j + 1], squares[j + 2], squares[j + 3]
                    k0, k1, k2, k3 = bins[j], bins[j + 1], bins[j + 2], bins[j + 3]
                    for i in range(np.uint64(len(partial))):
                        partial[i] += four_terms(
                            a, above, block[k0, i], block[k1, i], block[k2, i], block[k3, i]
                        )
                total = out[probe, index]
                for i in range(len(partial)):
                    total[i] += partial[i]
