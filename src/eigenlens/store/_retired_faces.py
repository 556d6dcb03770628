"""A gallery for any descriptor, which sets its own threshold for strangers."""

import math
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eigenlens._device import check_device, may_use_gpu, run_on_device
from eigenlens._machine import map_parallel, require_memory, spans
from eigenlens._messages import InputError
from eigenlens._types import Array, Images
from eigenlens._weights import load_weights
from eigenlens.faces._gallery import RidgeGallery
from eigenlens.faces._patterns import GRID_VALUES, face_features, grid_channels
from eigenlens.faces._population import Templates, photo_shares, population
from eigenlens.ops._arrays import as_stack
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._moments import class_members, class_sums, inner_products
from eigenlens.ops.linalg._ridge import invert_ridge
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import check_rows

_BATCH = 8  # the block counts of this many faces stay in cache
_PENALTY = 20.0
_SECOND_CAUTION = 5  # strangers from one camera pass more often than those it was measured on
_MAP, _STRANGERS = "descriptor-1", "descriptor-strangers-1"
# What strangers' best scores are like with `FaceDescriptor`: mean and deviation, times
# people ** -0.3. A small gallery cannot measure its own, and leans on these.
_USUAL = np.array([0.32, 0.06])
_CAUTION = 1.25  # look-alikes make the real tail heavier than a gallery shows
_FLOAT64_UP_TO = 4000  # photos; past this the inverse would take most of the time and memory
_LEAST_LIKENESS = 0.25  # cosine to some photo of the person; textures and noise stay under 0.2


class FaceDescriptor(ImageStep):
    """Describe face crops in a way that changes little with light, small shifts and mirroring.

    It learns nothing, so one photo's descriptor holds no trace of any other. Crops should be
    80 x 64 pixels, the size that its filters suit. Each gives a unit vector of 20,864 float32.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.FaceDescriptor().transform(np.random.default_rng(0).random((2, 80, 64))).shape
    (2, 20864)
    """

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The code images that are counted, with titles, for showing to people."""
        return [p for channel in grid_channels(as_stack(image)[0]) for p in channel.pictures()]

    def _apply(self, images: Images) -> Array:
        stack = as_stack(images)[0]
        if not 40 <= min(stack.shape[1:]) <= max(stack.shape[1:]) <= 512:
            raise InputError(
                "Expected face crops of 40 to 512 pixels a side, "
                f"got {stack.shape[1]} x {stack.shape[2]}. Resize them to 80 x 64 first."
            )
        parts = [stack[part] for part in spans(len(stack), _BATCH)]
        return np.concatenate(map_parallel(face_features, parts, uses_blas=True))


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
            scores[np.arange(len(rows)), people] >= strangers.threshold(rate / _SECOND_CAUTION)
        )


class Calibration(NamedTuple):
    stranger_mean: float
    stranger_deviation: float
    known_floor: float  # the score that nine in ten left-out photos of known people reach

    def _stranger_quantile(self, rate: float) -> float:
        """A best score is a maximum, so its tail follows Gumbel's law."""
        steps = -math.log(-math.log1p(-rate)) - np.euler_gamma
        return self.stranger_mean + self.stranger_deviation * math.sqrt(6) / math.pi * steps

    def threshold(self, rate: float) -> float:
        """Lets in ``rate`` of strangers, or as few as a tenth of that where it costs little."""
        return min(
            max(self.known_floor, self._stranger_quantile(rate)), self._stranger_quantile(rate / 10)
        )


def left_out_scores(
    inverse: Array, dual: Array, people: list[Array], energies: Array
) -> tuple[Array, Array]:
    """Score each photo as if its person, and then as if only it, had not been enrolled.

    Both follow in closed form from the inverse of the regularised Gram matrix. ``dual`` is that
    inverse times the one-hot labels, and ``energies`` its sum over each person's own photos. The
    second score keeps the whole gallery's scale, which is the one that a new photo will meet.
    """
    as_strangers, as_known = [], []
    for person, photos in enumerate(people):
        rows = dual[photos].astype(np.float64)
        if len(people) > 1:
            residuals = np.linalg.solve(inverse[np.ix_(photos, photos)], rows)
            remaining = np.maximum(energies - (rows * residuals).sum(0), 1e-12)
            as_strangers.append(np.delete(-residuals / np.sqrt(remaining), person, 1).max(1))
        if len(photos) > 1:
            as_known.append(
                (1 - rows[:, person] / inverse[photos, photos]) / math.sqrt(energies[person])
            )
    return np.concatenate(as_strangers or [np.zeros(1)]), np.concatenate(as_known or [np.zeros(1)])


def calibrate_threshold(scores: Array, as_known: Array, count: int) -> Calibration:
    """From the `left_out_scores` of a gallery of ``count`` people."""
    evidence = len(scores) * (count - 1) / count
    # A score far above the rest is a mislabelled photo, which must not shut everyone out.
    scores = scores[scores <= 2.4 * max(np.median(scores), 0.02)]
    # With one person fewer in the gallery, those scores run higher than real strangers' do.
    measured = np.array([scores.mean(), _CAUTION * scores.std()]) * ((count - 1) / count) ** 0.4
    trust = evidence / (evidence + 6)
    mean, deviation = trust * measured + (1 - trust) * _USUAL * count**-0.3
    return Calibration(mean, deviation, float(np.quantile(as_known, 0.1)))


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

    @may_use_gpu
    def _learn(self) -> None:
        count = len(self.gallery_)
        needed = count * (4 * self.n_features_in_ + 6 * count)
        require_memory(needed, f"A gallery of {count:,} photos", "Enrol fewer.")
        rows = unit_rows(self.gallery_)
        inverse = run_on_device(_inverse_gram, rows, self.regularization)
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
