"""Distances from probes to a fixed gallery."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from eigenlens import _device
from eigenlens._machine import count_jobs, spans
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float

CANCELLED = 2e-3
"""A distance below this share of the sums that it is a difference of has lost too many digits."""
METRICS = ("euclidean", "cosine", "chi2", "columns")
_MOST_ROWS = 8_000_000  # that one launch of the chi-square kernel can take


def unit_rows(rows: Array) -> Array:
    values = rows.astype(working_float(rows.dtype))
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
    values /= np.where(lengths > 0, lengths, 1)
    return values


def redo_near_pairs(
    values: Array,
    limits: Array,
    probes: Array,
    rows: Array,
    directly: Callable[[Array, Array], Array],
) -> None:
    """Recompute the distances below their probe's limit, which puts a copy at exactly 0."""
    if not (values.min(1) <= limits).any():
        return
    near = np.flatnonzero(values <= limits[:, None])
    for span in spans(len(near), (1 << 20) // probes.shape[1]):
        first, second = np.divmod(near[span], len(rows))
        values[first, second] = directly(probes[first], rows[second])


class CosineIndex:
    def __init__(self, rows: Array) -> None:
        self.rows = rows

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.rows)

    def distances(self, probes: Array) -> Array:
        distances: Array = np.clip(1 - unit_rows(probes) @ self._directions.T, 0, 2)
        return distances


def _squared_gaps(first: Array, second: Array) -> Array:
    gaps: Array = np.square(first[:, :-2] + second[:, :-2] / 2).sum(1)
    return gaps


class EuclideanIndex:
    """The sum of the Euclidean distances between matching columns; for one column, the usual one.

    Probes become (a, |a|², 1) and rows (-2b, 1, |b|²), so one matrix product gives |a - b|².
    """

    def __init__(self, rows: Array, n_columns: int = 1) -> None:
        self.rows, self.n_columns = rows, n_columns

    @cached_property
    def _mean(self) -> Array:
        mean = self.rows.mean(0, dtype=np.float64).astype(working_float(self.rows.dtype))
        columns: Array = mean.reshape(-1, self.n_columns).T[:, None]
        return columns

    def _extended(self, rows: Array) -> Array:
        """``(n_columns, n_rows, length + 2)``, centred so that the products cancel less."""
        columns = rows.reshape(len(rows), -1, self.n_columns).transpose(2, 0, 1)
        dtype = np.promote_types(rows.dtype, self._mean.dtype)
        shape = self.n_columns, len(rows), columns.shape[2] + 2
        out: Array = _device.namespace(rows).empty(shape, dtype)
        centred = np.subtract(columns, self._mean, out=out[..., :-2])
        out[..., -2], out[..., -1] = np.einsum("cij,cij->ci", centred, centred), 1
        return out

    @cached_property
    def _gallery(self) -> Array:
        extended = self._extended(self.rows)
        extended[..., :-2] *= -2
        extended[..., -1], extended[..., -2] = extended[..., -2].copy(), 1
        return extended

    def _squared(self, probes: Array, column: int) -> Array:
        gallery = self._gallery[column]
        squared: Array = probes @ gallery.T
        redo_near_pairs(squared, CANCELLED * probes[:, -2], probes, gallery, _squared_gaps)
        return squared

    def squared_distances(self, probes: Array) -> Array:
        own = self._extended(probes)[0]
        if probes is not self.rows:
            return self._squared(own, 0)
        squared: Array = own[:, :-2] @ own[:, :-2].T  # a symmetric product takes half the time
        squared *= -2
        squared += own[:, -2]
        squared += own[:, -2:-1]
        np.fill_diagonal(squared, np.inf)  # known to be 0, so not worth doing again
        limits = CANCELLED * own[:, -2]
        redo_near_pairs(squared, limits, own, own, lambda a, b: np.square(a - b)[:, :-2].sum(1))
        np.fill_diagonal(squared, 0)
        return squared

    def _summed(self, probes: Array) -> Array:
        parts = (self._squared(part, column) for column, part in enumerate(self._extended(probes)))
        total: Array = np.sqrt(next(parts))
        for squared in parts:
            total += np.sqrt(squared, out=squared)
        return total

    def distances(self, probes: Array) -> Array:
        if self._gallery.shape[2] > 512:
            return self._summed(probes)
        # With short rows the square roots cost as much as the product, and BLAS threads only that.
        length = min(max(-(-len(probes) // count_jobs()), 32), 128)
        return np.concatenate(_device.map_parts(self._summed, probes, length))


class DistanceIndex(Protocol):
    """Gallery rows, laid out for one metric on first use."""

    rows: Array

    def distances(self, probes: Array) -> Array:
        """``(n_probes, n_rows)`` floats."""


def _plain_index(rows: Array, metric: str, n_columns: int) -> DistanceIndex:
    if metric == "chi2":
        # Imported here, so that the other metrics need not wait for Numba.
        from eigenlens.ops.linalg._chi_square import ChiSquareIndex

        return ChiSquareIndex(rows)
    rows = _device.to_device(rows)
    return CosineIndex(rows) if metric == "cosine" else EuclideanIndex(rows, n_columns)


@dataclass
class _DeviceIndex:
    """Keeps the gallery on the device if it fits, and else sends it through in parts."""

    rows: Array
    make: Callable[[Array], DistanceIndex]
    row_bytes: int
    device: str

    @cached_property
    def _parts(self) -> list[slice]:
        return spans(len(self.rows), min(_device.rows_that_fit(self.row_bytes), _MOST_ROWS))

    @cached_property
    def _resident(self) -> DistanceIndex:
        return self.make(self.rows)

    @_device.may_use_gpu
    def distances(self, probes: Array) -> Array:
        found = []
        for part in self._parts:
            index = self._resident if len(self._parts) == 1 else self.make(self.rows[part])
            found.append(_device.to_host(index.distances(_device.like(probes, index.rows))))
        return np.hstack(found)


def make_index(rows: Array, metric: str, n_columns: int = 1, device: str = "cpu") -> DistanceIndex:
    """With "columns", each row is a flattened matrix with ``n_columns`` columns."""
    make = partial(_plain_index, metric=metric, n_columns=n_columns if metric == "columns" else 1)
    if device == "cpu":
        return make(rows)
    # A row takes its own bytes, as floats but for chi-square, and 1,024 probes' distances.
    row_bytes = rows[0].nbytes if metric == "chi2" else 4 * rows.shape[1]
    return _DeviceIndex(rows, make, row_bytes + 4096, device)
