"""Keeps look-alike strangers out of galleries of `FaceDescriptor`'s rows.

Those rows say as much about the camera and the light as about the face, and a small gallery cannot
tell which is which. A map that ships trained keeps what is the face's.
"""

from functools import cache, cached_property

import numpy as np

from eigenlens._parallel import spans
from eigenlens._types import Array
from eigenlens._weights import load_weights
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.patterns._face_features import GRID_VALUES
from eigenlens.steps.classify._population import Templates, photo_shares, population

_PENALTY = 20.0
_CAUTION = 5  # strangers from one camera pass more often than those it was measured on
_MAP, _STRANGERS = "descriptor-1", "descriptor-strangers-1"


@cache
def _arrays() -> dict[str, Array]:
    return load_weights(_MAP)


def _identities(rows: Array) -> Array:
    mean, axes = _arrays()["mean"], _arrays()["map"]
    parts = [(unit_rows(rows[part]) - mean) @ axes for part in spans(len(rows), 256)]
    return unit_rows(np.concatenate(parts))


class SecondOpinion:
    WEIGHTS = _MAP, _STRANGERS

    def __init__(self, rows: Array, codes: Array) -> None:
        self._rows, self._codes = rows, codes

    @classmethod
    def of(cls, rows: Array, codes: Array) -> "SecondOpinion | None":
        return cls(rows, codes) if rows.shape[1] == GRID_VALUES else None

    @cached_property
    def _templates(self) -> Templates:
        rows = _identities(self._rows)
        shares = photo_shares(rows, self._codes)
        return population(_STRANGERS).enrol(rows, shares, self._codes, _PENALTY)

    def agrees(self, rows: Array, people: Array, rate: float) -> Array:
        """Whether each row is more like its person than all but ``rate`` of strangers are."""
        strangers = population(_STRANGERS)
        scores = strangers.scores(_identities(rows), self._templates)
        return np.asarray(
            scores[np.arange(len(rows)), people] >= strangers.threshold(rate / _CAUTION)
        )
