"""Chi-square distances between histograms.

Σ(a-b)²/(a+b) = Σa + Σb - 4Σab/(a+b), and the last sum needs only the bins where the probe is
not zero. The gallery is stored in blocks, bin by bin, so the inner loop runs across its images.
"""

from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel, rule

BLOCK = 128
_BINS_PER_PASS = 512  # this much of a block stays in cache while every probe visits it


@rule
def overlap(a: Any, b: Any) -> Any:
    """ab/(a+b) for a > 0, in the precision of ``a``."""
    return a * (b / (a + b))


@kernel
def pack_block(rows: Array, block: Array) -> None:
    """Transpose up to ``BLOCK`` histograms into ``block``, of shape (n_bins, BLOCK)."""
    n_rows, n_bins = rows.shape
    for start in range(0, n_bins, 64):
        for image in range(np.uint64(n_rows)):
            for k in range(np.uint64(start), np.uint64(min(start + 64, n_bins))):
                block[k, image] = rows[image, k]


@kernel
def sum_overlaps(probes: Array, blocks: Array, out: Array) -> None:
    """Add Σab/(a+b) to ``out[probe, block, image]``. Probes are floats."""
    n_probes, n_bins = probes.shape
    bins = np.empty(_BINS_PER_PASS + 4, np.uint64)
    values = np.empty(_BINS_PER_PASS + 4, probes.dtype)
    partial = np.empty(BLOCK, probes.dtype)
    for start in range(0, n_bins, _BINS_PER_PASS):
        for probe in range(n_probes):
            used = 0
            for k in range(np.uint64(start), np.uint64(min(start + _BINS_PER_PASS, n_bins))):
                bins[np.uint64(used)], values[np.uint64(used)] = k, probes[np.uint64(probe), k]
                used += probes[np.uint64(probe), k] > 0
            for index in range(len(blocks)):
                block = blocks[index]
                partial[:] = 0
                for j in range(0, used - 3, 4):
                    a0, a1, a2, a3 = values[j], values[j + 1], values[j + 2], values[j + 3]
                    k0, k1, k2, k3 = bins[j], bins[j + 1], bins[j + 2], bins[j + 3]
                    for i in range(np.uint64(block.shape[1])):
                        partial[i] += (overlap(a0, block[k0, i]) + overlap(a1, block[k1, i])) + (
                            overlap(a2, block[k2, i]) + overlap(a3, block[k3, i])
                        )
                for j in range(used - used % 4, used):
                    a0, k0 = values[j], bins[j]
                    for i in range(np.uint64(block.shape[1])):
                        partial[i] += overlap(a0, block[k0, i])
                total = out[probe, index]
                for i in range(BLOCK):
                    total[i] += partial[i]
