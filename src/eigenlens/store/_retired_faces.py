"""The steps of format 1's ``faces``. They load and answer, and nothing fits or edits them."""

import math
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError
from eigenlens._types import Array, Images
from eigenlens._weights import load_weights
from eigenlens.faces._gallery import RidgeGallery
from eigenlens.faces._patterns import GRID_VALUES, face_features, grid_channels
from eigenlens.faces._population import Templates, photo_shares, population
from eigenlens.ops._arrays import as_stack
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import check_rows
from eigenlens.store._steps import Retired

_MAP, _STRANGERS = "descriptor-1", "descriptor-strangers-1"
_PENALTY = 20.0
_CAUTION = 5  # strangers from one camera pass more often than those it was measured on
_LEAST_LIKENESS = 0.25  # cosine to some photo of the person; textures and noise stay under 0.2


class FaceDescriptor(ImageStep):
    """Local patterns in a fixed grid. A crop of 80 x 64 pixels gives a unit vector of 20,864."""

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        return [p for channel in grid_channels(as_stack(image)[0]) for p in channel.pictures()]

    def _apply(self, images: Images) -> Array:
        stack = as_stack(images)[0]
        if not 40 <= min(stack.shape[1:]) <= max(stack.shape[1:]) <= 512:
            raise InputError(
                "Expected face crops of 40 to 512 pixels a side, "
                f"got {stack.shape[1]} x {stack.shape[2]}. Resize them to 80 x 64 first."
            )
        parts = [stack[part] for part in spans(len(stack), 8)]  # their counts stay in cache
        return np.concatenate(map_parallel(face_features, parts, uses_blas=True))


@cache
def _identity_map() -> dict[str, Array]:
    return load_weights(_MAP)


def _identities(rows: Array) -> Array:
    """What is the face's in `FaceDescriptor`'s rows, which say as much about camera and light."""
    mean, axes = _identity_map()["mean"], _identity_map()["map"]
    parts = [(unit_rows(rows[part]) - mean) @ axes for part in spans(len(rows), 256)]
    return unit_rows(np.concatenate(parts))


class FaceGallery(Retired, RidgeGallery):
    """Ridge regression from descriptors to people, with a threshold from the gallery alone.

    With `FaceDescriptor`'s rows, a name must also pass a check against shipped statistics.
    """

    stored: ClassVar = RidgeGallery.stored | {"calibration_": "float t"}
    editable = False

    def __init__(self, *, false_accept_rate: float = 0.01, regularization: float = 0.05) -> None:
        self.false_accept_rate = false_accept_rate
        self.regularization = regularization

    def restore(self) -> None:
        if len(self.calibration_) != 3:
            raise InputError("calibration_ has the wrong length")

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        return (_MAP, _STRANGERS) if self.n_features_in_ == GRID_VALUES else ()

    def _threshold_at(self, rate: float, margin: Any = 0) -> float:
        """Lets in ``rate`` of strangers, or a tenth of that if most known people still pass."""
        mean, deviation, known_floor = self.calibration_.tolist()

        def passed_by(share: float) -> float:
            """A best score is a maximum, so its tail follows Gumbel's law."""
            steps = -math.log(-math.log1p(-max(share, 1e-300))) - np.euler_gamma
            return float(mean + deviation * math.sqrt(6) / math.pi * steps)

        return float(min(max(known_floor, passed_by(rate)), passed_by(rate / 10)))

    def _class_scores(self, rows: Array) -> Array:
        return np.asarray(self._unit_probes(rows) @ self.weights_.T)

    @cached_property
    def _templates(self) -> Templates:
        rows, people = _identities(self.gallery_), self.gallery_classes_
        return population(_STRANGERS).enrol(rows, photo_shares(rows, people), people, _PENALTY)

    def _passes(self, X: Any, scores: Array, thresholds: Array | None) -> Array:
        rows, best = self._unit_probes(check_rows(self, X)), scores.argmax(1)
        named = super()._passes(X, scores, thresholds)
        for index in np.flatnonzero(named):
            named[index] = self._likeness(rows[index], best[index]).max() >= _LEAST_LIKENESS
        if self.shipped_weights and named.any():
            strangers = population(_STRANGERS)
            checked = strangers.scores(_identities(rows[named]), self._templates)
            least = strangers.threshold(self.false_accept_rate / _CAUTION)
            named[named] = checked[np.arange(len(checked)), best[named]] >= least
        return named
