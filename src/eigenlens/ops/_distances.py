"""Distances from probes to a fixed gallery."""

from functools import cached_property

import numpy as np

from eigenlens._errors import InputError
from eigenlens._parallel import count_jobs, map_parallel, spans
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float

METRICS = ("euclidean", "cosine", "chi2", "columns")
_CANCELLED = 1e-3  # below this share of |a|² + |b|², a squared distance has lost too many digits


def check_histograms(rows: Array) -> None:
    if rows.dtype.kind != "u" and rows.min() < 0:
        raise InputError(
            "Negative values in data: chi-square compares histograms. Use another metric."
        )


def unit_rows(rows: Array) -> Array:
    values = rows.astype(working_float(rows.dtype))
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
    values /= np.where(lengths > 0, lengths, 1)
    return values


class DistanceIndex:
    """Gallery rows, laid out for one metric on first use.

    With "columns", each row is a flattened matrix with ``n_columns`` columns, and the distance is
    the sum of the Euclidean distances between matching columns. "squared" is Euclidean, squared.
    """

    def __init__(self, rows: Array, metric: str, n_columns: int = 1) -> None:
        self.rows, self.metric = rows, metric
        self.n_columns = n_columns if metric == "columns" else 1

    def distances(self, probes: Array) -> Array:
        """``(n_probes, n_rows)`` floats."""
        if self.metric == "chi2":
            return self._chi_square(probes)
        if self.metric == "cosine":
            return np.asarray(np.clip(1 - unit_rows(probes) @ self._directions.T, 0, 2))
        columns = self._gallery[0] if probes is self.rows else self._columns(probes)
        if self.metric == "squared":
            return self._squared(columns[0], 0)
        total = np.sqrt(self._squared(columns[0], 0))
        for index in range(1, self.n_columns):
            total += np.sqrt(self._squared(columns[index], index))
        return np.asarray(total)

    def centred_products(self, probes: Array) -> Array:
        """Inner products with the rows, both taken from the rows' mean."""
        gallery = self._gallery[0][0]
        return np.asarray((gallery if probes is self.rows else probes - self._mean) @ gallery.T)

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.rows)

    @cached_property
    def _mean(self) -> Array:
        return np.asarray(
            self.rows.mean(0, dtype=np.float64).astype(working_float(self.rows.dtype))
        )

    def _columns(self, rows: Array) -> Array:
        """``(n_columns, n_rows, length)``, centred so that the products below cancel less."""
        centred = (rows - self._mean).reshape(len(rows), -1, self.n_columns)
        return np.ascontiguousarray(centred.transpose(2, 0, 1))

    @cached_property
    def _gallery(self) -> tuple[Array, Array]:
        columns = self._columns(self.rows)
        return columns, np.einsum("cij,cij->ci", columns, columns)

    def _squared(self, probes: Array, column: int) -> Array:
        gallery, sizes = (part[column] for part in self._gallery)
        probe_sizes = np.einsum("ij,ij->i", probes, probes)[:, None]
        squared = probes @ gallery.T
        squared *= -2
        squared += sizes
        squared += probe_sizes
        # Near pairs have |a| ≈ |b|. Summing them directly puts a copy at distance 0 exactly.
        near = np.flatnonzero(squared <= 2 * _CANCELLED * probe_sizes)
        for span in spans(len(near), (1 << 22) // probes.shape[1]):
            first, second = np.divmod(near[span], len(gallery))
            gaps = probes[first] - gallery[second]
            squared[first, second] = np.einsum("ij,ij->i", gaps, gaps)
        return np.asarray(squared)

    @cached_property
    def _blocks(self) -> tuple[Array, Array]:
        from eigenlens.kernels._chi_square import BLOCK, pack_block
        from eigenlens.kernels._compile import readonly

        check_histograms(self.rows)
        narrow = self.rows.dtype in (np.uint8, np.uint16)
        rows = np.ascontiguousarray(self.rows, None if narrow else working_float(self.rows.dtype))
        groups = spans(len(rows), BLOCK)
        blocks = np.zeros((len(groups), rows.shape[1], BLOCK), rows.dtype)

        def pack(index: int) -> Array:
            pack_block(readonly(rows[groups[index]]), blocks[index])
            return np.asarray(rows[groups[index]].sum(1, dtype=np.float64))

        return blocks, np.concatenate(map_parallel(pack, range(len(groups))))

    def _chi_square(self, probes: Array) -> Array:
        # Imported here, so that the other metrics do not wait for Numba to load.
        from eigenlens.kernels._chi_square import BLOCK, sum_overlaps

        check_histograms(probes)
        blocks, totals = self._blocks
        dtype = working_float(np.promote_types(probes.dtype, blocks.dtype))
        overlaps = np.empty((len(probes), len(blocks), BLOCK))

        def fill(task: tuple[slice, slice]) -> None:
            rows, part = task
            sums = np.zeros(overlaps[rows, part].shape)
            sum_overlaps(np.array(probes[rows], dtype, order="C"), blocks[part], sums)
            overlaps[rows, part] = sums

        probe_spans = spans(len(probes), min(64, -(-len(probes) // count_jobs())))
        block_spans = spans(len(blocks), min(8, -(-len(blocks) * len(probe_spans) // count_jobs())))
        map_parallel(fill, [(rows, part) for part in block_spans for rows in probe_spans])
        shared = overlaps.reshape(len(probes), -1)[:, : len(totals)]
        return np.asarray(
            np.maximum(probes.sum(1, dtype=np.float64)[:, None] + totals - 4 * shared, 0)
        )
