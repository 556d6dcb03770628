"""The classifier of the ``faces`` recipe."""

from typing import Any, ClassVar

import numpy as np

from eigenlens._device import check_device, run_on
from eigenlens._errors import InputError
from eigenlens._machine import require_memory
from eigenlens._parallel import spans
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._moments import class_members, class_sums, inner_products
from eigenlens.ops.linalg._ridge import invert_ridge
from eigenlens.steps._validation import check_rows
from eigenlens.steps.classify._base import Closest, Gallery
from eigenlens.steps.classify._strangers import Calibration, calibrate_threshold, left_out_scores

_FLOAT64_UP_TO = 4000  # photos; past this the inverse would take most of the time and memory
_LEAST_LIKENESS = 0.25  # cosine to some photo of the person; textures and noise stay under 0.2


def _inverse_gram(rows: Array, penalty: float) -> Array:
    gram = inner_products(rows)
    return invert_ridge(gram.astype(np.float64) if len(rows) <= _FLOAT64_UP_TO else gram, penalty)


class FaceGallery(Gallery):
    """Ridge regression from descriptors to people, with a threshold for strangers.

    Everything derives from the stored descriptors, so an edited gallery equals one fitted afresh.
    A score is a similarity, higher for a better match. It is not a probability. `predict` gives
    the best person; `accepts` and `identify` apply the threshold.

    Parameters
    ----------
    false_accept_rate : float, default 0.01
        The share of strangers that may be given a name. It can be changed after fitting.
    regularization : float, default 0.05
        The ridge penalty, for descriptors scaled to unit length.
    device : {"cpu", "cuda"}, default "cpu"
        Where the ridge system is formed and solved. A model file does not keep it.

    Attributes
    ----------
    gallery_ : int8 array, shape (n_samples, n_features)
        Each descriptor's direction.
    weights_ : array, shape (n_classes, n_features)
    threshold_ : float

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> people = np.random.default_rng(0).normal(size=(4, 500))
    >>> gallery = el.FaceGallery().fit(people[:3], ["a", "b", "c"])
    >>> gallery.accepts(people, gallery.class_scores(people)).tolist()
    [True, True, True, False]
    """

    score_kind = "similarity"
    knows_strangers = True
    stored: ClassVar = Gallery.stored | {"weights_": "float c d", "calibration_": "float t"}

    def __init__(
        self, *, false_accept_rate: float = 0.01, regularization: float = 0.05, device: str = "cpu"
    ) -> None:
        self.false_accept_rate = false_accept_rate
        self.regularization = regularization
        self.device = device

    def check_settings(self) -> None:
        check_device(self.device)
        check_number("false_accept_rate", self.false_accept_rate, 0.99)
        check_number("regularization", self.regularization)

    def restore(self) -> None:
        if len(self.calibration_) != len(Calibration._fields):
            raise InputError("calibration_ has the wrong length")

    @property
    def threshold_(self) -> float:
        return Calibration(*self.calibration_.tolist()).threshold(
            max(self.false_accept_rate, 1e-300)
        )

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return n_samples * (10 * example.size + 6 * n_samples)

    def _to_gallery(self, rows: Array) -> Array:
        # Eight bits change a cosine by about 1e-4, and the file is a quarter of the size.
        stored = np.empty(rows.shape, np.int8)
        for part in spans(len(rows), 256):
            largest = np.abs(rows[part]).max(1, keepdims=True).astype(np.float32)
            stored[part] = np.rint(rows[part] * (127 / np.where(largest > 0, largest, 1)))
        return stored

    def _learn(self) -> None:
        count = len(self.gallery_)
        needed = count * (4 * self.n_features_in_ + 6 * count)
        require_memory(needed, f"A gallery of {count:,} photos", "Enrol fewer.")
        rows = unit_rows(self.gallery_)
        inverse = run_on(self.device, _inverse_gram, rows, self.regularization)
        people = class_members(self.gallery_classes_, len(self.classes_))
        by_person = class_sums(inverse, self.gallery_classes_, len(people))
        energies = np.array(
            [row[photos].sum() for row, photos in zip(by_person, people, strict=True)]
        )
        left_out = left_out_scores(inverse, by_person.T, people, energies)
        self.calibration_: Array = np.array(calibrate_threshold(*left_out, len(people)))
        # Without this scaling, people with many photos would outscore those with few.
        self.weights_: Array = (by_person / np.sqrt(energies)[:, None]).astype(np.float32) @ rows

    def _class_scores(self, rows: Array) -> Array:
        # A float64 probe would have NumPy convert all the weights.
        return np.asarray(unit_rows(rows).astype(np.float32, copy=False) @ self.weights_.T)

    def _likeness(self, row: Array, code: int) -> Array:
        return np.asarray(unit_rows(self.gallery_[self._members(code)]) @ row)

    def accepts(self, X: Any, scores: Array) -> Array:
        rows, named = unit_rows(check_rows(self, X)), scores.max(1) >= self.threshold_
        for index in np.flatnonzero(named):
            named[index] = (
                self._likeness(rows[index], scores[index].argmax()).max() >= _LEAST_LIKENESS
            )
        return np.asarray(named)

    def compare(self, X: Any) -> tuple[Array, Closest]:
        rows = check_rows(self, X)
        return self._class_scores(rows), lambda i, code: self._best_source(
            code, self._likeness(rows[i], code)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # with few dimensions, direction says little
        return tags
