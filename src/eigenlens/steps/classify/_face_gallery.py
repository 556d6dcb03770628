"""A gallery for any descriptor, which sets its own threshold for strangers."""

from typing import Any, ClassVar

import numpy as np

from eigenlens._device import check_device, run_on
from eigenlens._errors import InputError
from eigenlens._machine import require_memory
from eigenlens._types import Array
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._moments import class_members, class_sums, inner_products
from eigenlens.ops.linalg._ridge import invert_ridge
from eigenlens.steps._validation import check_rows
from eigenlens.steps.classify._ridge_gallery import RidgeGallery
from eigenlens.steps.classify._second_opinion import SecondOpinion
from eigenlens.steps.classify._strangers import Calibration, calibrate_threshold, left_out_scores

_FLOAT64_UP_TO = 4000  # photos; past this the inverse would take most of the time and memory
_LEAST_LIKENESS = 0.25  # cosine to some photo of the person; textures and noise stay under 0.2


def _inverse_gram(rows: Array, penalty: float) -> Array:
    gram = inner_products(rows)
    return invert_ridge(gram.astype(np.float64) if len(rows) <= _FLOAT64_UP_TO else gram, penalty)


class FaceGallery(RidgeGallery):
    """Ridge regression from descriptors to people, with a threshold for strangers.

    Everything derives from the stored descriptors, so an edited gallery equals one fitted afresh.
    A score is a similarity, higher for a better match. It is not a probability. `predict` gives
    the best person; `accepts` and `identify` apply the threshold.

    The threshold comes from the gallery alone. With `FaceDescriptor`'s rows, a name must also pass
    a check against statistics that ship trained. For `FaceEmbedding`, use `EmbeddingGallery`.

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

    stored: ClassVar = RidgeGallery.stored | {"calibration_": "float t"}

    def __init__(
        self, *, false_accept_rate: float = 0.01, regularization: float = 0.05, device: str = "cpu"
    ) -> None:
        self.false_accept_rate = false_accept_rate
        self.regularization = regularization
        self.device = device

    def check_settings(self) -> None:
        check_device(self.device)
        super().check_settings()

    def restore(self) -> None:
        if len(self.calibration_) != len(Calibration._fields):
            raise InputError("calibration_ has the wrong length")
        self._second = SecondOpinion.of(self.gallery_, self.gallery_classes_)

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        return SecondOpinion.WEIGHTS if self._second else ()

    def _threshold_at(self, rate: float, margin: Any = 0) -> float:
        return Calibration(*self.calibration_.tolist()).threshold(max(rate, 1e-300))

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return n_samples * (10 * example.size + 6 * n_samples)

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
        self.weights_ = (by_person / np.sqrt(energies)[:, None]).astype(np.float32) @ rows
        self.restore()

    def _class_scores(self, rows: Array) -> Array:
        return np.asarray(self._unit_probes(rows) @ self.weights_.T)

    def accepts(self, X: Any, scores: Array, pictures: Array | None = None) -> Array:
        rows, named = self._unit_probes(check_rows(self, X)), super().accepts(X, scores, pictures)
        best = scores.argmax(1)
        for index in np.flatnonzero(named):
            named[index] = self._likeness(rows[index], best[index]).max() >= _LEAST_LIKENESS
        if self._second and named.any():
            named[named] = self._second.agrees(rows[named], best[named], self.false_accept_rate)
        return named
