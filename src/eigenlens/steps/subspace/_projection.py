"""What the projecting steps share."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from eigenlens._device import is_on_gpu, like, to_device
from eigenlens._parallel import spans
from eigenlens._settings import is_whole
from eigenlens._types import Array


class Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A transformer from rows to ``n_components_`` scores."""

    components_: Array
    n_components: float | None

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def least_output(self, n_samples: int, example: Array) -> Array:
        return np.zeros(least_count(self.n_components, min(n_samples, example.size)), np.float32)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def least_count(wanted: Any, most: int) -> int:
    """Only fitting can tell how many components make up a share."""
    return min(wanted, most) if is_whole(wanted) else 1


def project(rows: Array, mean: Array, components: Array, device: str = "cpu") -> Array:
    """``(rows - mean) @ components.T``, without a centred copy of all rows at once."""
    device = "cuda" if is_on_gpu(rows) else device
    centre, axes = to_device(mean, device), to_device(components, device).T
    parts = spans(len(rows), max(256, (1 << 22) // rows.shape[1]))
    return np.concatenate([like((to_device(rows[p], device) - centre) @ axes, rows) for p in parts])


def shares(values: Array, total: float) -> Array:
    """Each value's share of the total; zeros for constant data."""
    return values / total if total > 0 else np.zeros_like(values)
