"""What the two galleries that answer "unknown" share."""

from typing import Any, ClassVar

import numpy as np

from eigenlens._parallel import spans
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.steps._validation import check_rows
from eigenlens.steps.classify._base import Closest, Gallery

_CAUTION_WITH_SECOND = 20  # faces of one photo share its light, and are seldom one person
_REFLECTION = 0.65  # the cosine from which a face is the same one again, as in a mirror


class RidgeGallery(Gallery):
    """Keeps each photo's direction, and derives a row of weights for each person from those."""

    score_kind = "similarity"
    knows_strangers = True
    stored: ClassVar = Gallery.stored | {"weights_": "float c d"}
    _rounding: ClassVar = 5e-3
    _identity: ClassVar = slice(None)  # the columns that say who it is
    false_accept_rate: float
    regularization: float
    weights_: Array

    def check_settings(self) -> None:
        check_number("false_accept_rate", self.false_accept_rate, 0.99)
        check_number("regularization", self.regularization)

    @property
    def threshold_(self) -> float | None:
        return self.threshold()

    def _threshold_at(self, rate: float, margin: Any = 0) -> Any:
        """What this share of strangers pass, if they score so much more than usual."""
        raise NotImplementedError

    def _margins(self, rows: Array, people: Array) -> Any:
        """How much more than usual a stranger like each row scores against that person."""
        return 0

    def threshold(self) -> float:
        return float(self._threshold_at(self.false_accept_rate))

    def thresholds(self, X: Any, scores: Array, pictures: Array | None = None) -> Array:
        rows, people = self._unit_probes(check_rows(self, X)[:, self._identity]), scores.argmax(1)
        rate, margins = self.false_accept_rate, self._margins(rows, people)
        usual, strict = (self._threshold_at(rate / c, margins) for c in (1, _CAUTION_WITH_SECOND))
        is_second, leaders = np.zeros(len(rows), bool), dict[tuple[int, int], int]()
        if pictures is not None:
            leads = scores.max(1) - usual
            for index in np.argsort(-leads, kind="stable"):
                leader = leaders.setdefault((pictures[index], people[index]), index)
                is_second[index] = leads[leader] >= 0 and rows[index] @ rows[leader] < _REFLECTION
        return np.asarray(np.where(is_second, strict, usual))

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
        own = self.gallery_[self._members(code), self._identity]
        return np.asarray(unit_rows(own) @ row[self._identity])

    def compare(self, X: Any) -> tuple[Array, Closest]:
        rows = check_rows(self, X)
        return self._class_scores(rows), lambda i, code: self._best_source(
            code, self._likeness(rows[i], code)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # with few dimensions, direction says little
        return tags
