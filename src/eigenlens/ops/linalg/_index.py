"""Picks the distance index for a metric and a device."""

from functools import cached_property
from typing import Protocol

import numpy as np

from eigenlens._device import may_use_gpu, rows_that_fit, run_on, to_device
from eigenlens._parallel import spans
from eigenlens._types import Array
from eigenlens.ops.linalg._distances import CosineIndex, EuclideanIndex

METRICS = ("euclidean", "cosine", "chi2", "columns")
_MOST_ROWS = 8_000_000  # that one launch of the chi-square kernel can take


class DistanceIndex(Protocol):
    """Gallery rows, laid out for one metric on first use."""

    def distances(self, probes: Array) -> Array:
        """``(n_probes, n_rows)`` floats."""


def _plain_index(rows: Array, metric: str, n_columns: int, device: str) -> DistanceIndex:
    if metric == "chi2":
        # Imported here, so that the other metrics need not wait for Numba.
        from eigenlens.ops.linalg._chi_square import ChiSquareIndex

        return ChiSquareIndex(rows, device)
    rows = to_device(rows, device)
    return CosineIndex(rows) if metric == "cosine" else EuclideanIndex(rows, n_columns)


class _GpuIndex:
    """Keeps the gallery on the GPU if it fits, and else sends it through in parts."""

    def __init__(self, rows: Array, metric: str, n_columns: int) -> None:
        self.rows, self.metric, self.n_columns = rows, metric, n_columns

    @cached_property
    def _parts(self) -> list[slice]:
        # A row takes its own bytes, as floats but for chi-square, and 1,024 probes' distances.
        row_bytes = self.rows[0].nbytes if self.metric == "chi2" else 4 * self.rows.shape[1]
        return spans(len(self.rows), min(rows_that_fit(row_bytes + 4096, "cuda"), _MOST_ROWS))

    def _index_of(self, part: slice) -> DistanceIndex:
        return _plain_index(self.rows[part], self.metric, self.n_columns, "cuda")

    @cached_property
    def _resident(self) -> DistanceIndex:
        return self._index_of(slice(None))

    @may_use_gpu
    def distances(self, probes: Array) -> Array:
        found = []
        for part in self._parts:
            index = self._resident if len(self._parts) == 1 else self._index_of(part)
            on_host = self.metric == "chi2"  # its index takes and gives host arrays
            found.append(run_on("cpu" if on_host else "cuda", index.distances, probes))
        return np.hstack(found)


def make_index(rows: Array, metric: str, n_columns: int = 1, device: str = "cpu") -> DistanceIndex:
    """With "columns", each row is a flattened matrix with ``n_columns`` columns."""
    n_columns = n_columns if metric == "columns" else 1
    if device == "cuda":
        return _GpuIndex(rows, metric, n_columns)
    return _plain_index(rows, metric, n_columns, device)
