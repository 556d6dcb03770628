"""Chi-square distances from probes to a fixed gallery of histograms."""

from functools import cached_property

import numpy as np

from eigenlens._device import on_gpu_call, to_device
from eigenlens._machine import count_jobs, map_parallel, spans
from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.kernels import _gpu
from eigenlens.kernels._chi_square import pack_block, sum_terms
from eigenlens.kernels._compile import readonly
from eigenlens.ops._arrays import working_float
from eigenlens.ops.linalg._distances import CANCELLED, redo_near_pairs

_WIDEST_BLOCK = 512
_FLOAT32_RANGE = 1e-7, 1e7  # of bins whose fifth power, which the kernel forms, is a float32
_FLOAT64_RANGE = 1e-60, 1e60


def _largest_bin(rows: Array) -> float:
    if rows.dtype in (np.uint8, np.uint16):
        return float(np.iinfo(rows.dtype).max)
    if rows.min() < 0:
        raise InputError(
            "Negative values in data: chi-square compares histograms. Use another metric."
        )
    if (largest := float(rows.max())) > _FLOAT64_RANGE[1]:
        raise InputError(f"Chi-square compares histograms, and {largest:g} is too large for one.")
    return largest


def _directly(first: Array, second: Array) -> Array:
    totals = np.add(first, second, dtype=np.float64)
    return np.asarray(((totals - 2.0 * second) ** 2 / np.where(totals > 0, totals, 1)).sum(1))


@on_gpu_call(_gpu.pack_gallery)
def _pack_gallery(rows: Array) -> tuple[Array, Array]:
    """Blocks of shape (n_bins, images), and each image's total."""
    n_blocks = -(-len(rows) // _WIDEST_BLOCK)
    width = -(-len(rows) // (32 * n_blocks)) * 32  # whole vectors
    groups = spans(len(rows), width)
    blocks = np.zeros((len(groups), rows.shape[1], width), rows.dtype)

    def pack(index: int) -> Array:
        pack_block(readonly(rows[groups[index]]), blocks[index])
        return np.asarray(rows[groups[index]].sum(1, dtype=np.float64))

    return blocks, np.concatenate(map_parallel(pack, range(len(groups))))


@on_gpu_call(_gpu.sum_terms)
def _sum_terms(blocks: Array, values: Array) -> Array:
    """Σa²/(a+b) for each probe a and image b. Spare columns follow the images'."""
    terms = np.empty((len(values), len(blocks), blocks.shape[2]))

    def fill(task: tuple[slice, slice]) -> None:
        sums = np.zeros(terms[task].shape)
        sum_terms(values[task[0]], blocks[task[1]], sums)
        terms[task] = sums

    rows = spans(len(values), min(64, -(-len(values) // count_jobs())))
    parts = spans(len(blocks), 1 if len(values) > 1 else -(-len(blocks) // count_jobs()))
    map_parallel(fill, [(some, part) for part in parts for some in rows])
    return terms.reshape(len(values), -1)


class ChiSquareIndex:
    def __init__(self, rows: Array) -> None:
        self.rows, self._largest = rows, _largest_bin(rows)

    @cached_property
    def _gallery(self) -> tuple[Array, Array]:
        narrow = self.rows.dtype in (np.uint8, np.uint16)
        dtype = self.rows.dtype if narrow else working_float(self.rows.dtype)
        return _pack_gallery(to_device(np.ascontiguousarray(self.rows, dtype)))

    def _as_floats(self, probes: Array) -> Array:
        low, high = _FLOAT32_RANGE
        in_range = max(_largest_bin(probes), self._largest) <= high
        if probes.dtype.kind == "f":
            in_range = in_range and not ((probes > 0) & (probes < low)).any()
        dtype = working_float(np.promote_types(probes.dtype, self.rows.dtype))
        if not in_range:
            probes, dtype = np.where(probes < np.float64(_FLOAT64_RANGE[0]), 0, probes), np.float64
        return np.array(probes, dtype, order="C")

    def distances(self, probes: Array) -> Array:
        values = self._as_floats(probes)
        gallery, totals = self._gallery
        result = _sum_terms(gallery, values)[:, : len(self.rows)]
        own = values.sum(1, dtype=np.float64)
        result *= 4
        result += totals
        result -= 3 * own[:, None]
        redo_near_pairs(result, CANCELLED * own, values, self.rows, _directly)
        return result
