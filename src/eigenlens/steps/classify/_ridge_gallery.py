"""What the two galleries that answer "unknown" share."""

from typing import Any, ClassVar

import numpy as np

from eigenlens._parallel import spans
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.steps._validation import check_rows
from eigenlens.steps.classify._base import Closest, Gallery


class RidgeGallery(Gallery):
    """Keeps each photo's direction, and derives a row of weights for each person from those."""

    score_kind = "similarity"
    knows_strangers = True
    stored: ClassVar = Gallery.stored | {"weights_": "float c d"}
    _rounding: ClassVar = 5e-3
    false_accept_rate: float
    regularization: float
    weights_: Array

    def check_settings(self) -> None:
        check_number("false_accept_rate", self.false_accept_rate, 0.99)
        check_number("regularization", self.regularization)

    @property
    def threshold_(self) -> float | None:
        return self.threshold()

    def _to_gallery(self, rows: Array) -> Array:
        # Eight bits change a cosine by about 1e-4, and the file is a quarter of the size.
        stored = np.empty(rows.shape, np.int8)
        for part in spans(len(rows), 256):
            largest = np.abs(rows[part]).max(1, keepdims=True).astype(np.float32)
            stored[part] = np.rint(rows[part] * (127 / np.where(largest > 0, largest, 1)))
        return stored

    @staticmethod
    def _unit_probes(rows: Array) -> Array:
        # A float64 probe would have NumPy convert all the weights.
        return unit_rows(rows).astype(np.float32, copy=False)

    def _likeness(self, row: Array, code: int) -> Array:
        return np.asarray(unit_rows(self.gallery_[self._members(code)]) @ row)

    def compare(self, X: Any) -> tuple[Array, Closest]:
        rows = check_rows(self, X)
        return self._class_scores(rows), lambda i, code: self._best_source(
            code, self._likeness(rows[i], code)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # with few dimensions, direction says little
        return tags
