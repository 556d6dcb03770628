"""The classifier of the ``faces`` recipe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._machine import require_memory, spans
from eigenlens._messages import InputError, note
from eigenlens._settings import check_choice, check_flag, check_number
from eigenlens._types import Array
from eigenlens.faces._descriptors import N_HARSH_LIGHT_VALUES, N_VALUES
from eigenlens.faces._population import (
    STRANGERS,
    TRAITS,
    Templates,
    margins,
    passed_by,
    photo_shares,
    population,
    ridge_directions,
    weighted_scatter,
)
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.steps._validation import check_rows
from eigenlens.steps.heads._base import Closest
from eigenlens.steps.heads._gallery import Gallery

_CAUTION_WITH_SECOND = 20  # faces of one photo share its light, and are seldom one person
_REFLECTION = 0.65  # the cosine from which a face is the same one again, as in a mirror
_MARGIN_SAMPLE = 32  # of a person's photos
_GRID_WEIGHT, _GRID_PENALTY = 3, 0.05
_KEEPS_SCATTER_FROM = 10_000  # photos, from which computing it again would slow an enrolment
_EMBEDDING, _GRID = slice(N_VALUES), slice(N_VALUES, -1)


class RidgeGallery(Gallery):
    """Keeps each photo's direction, and derives a row of weights for each person from those."""

    score_kind = "similarity"
    answers_unknown = True
    stored: ClassVar = Gallery.stored | {"weights_": "float c d"}
    _rounding: ClassVar = 5e-3
    _identity = slice(None)  # the columns that say who it is
    false_accept_rate: float
    regularization: float
    weights_: Array

    def check_settings(self) -> None:
        check_number("false_accept_rate", self.false_accept_rate, 0.99)
        check_number("regularization", self.regularization)

    @property
    def threshold_(self) -> float | None:
        least = float(self._threshold_at(self.false_accept_rate))
        return least if least < np.inf else None

    def _threshold_at(self, rate: float, margin: Any = 0) -> Any:
        """What this share of strangers pass, if they score so much more than usual."""
        raise NotImplementedError

    def _margins(self, rows: Array, people: Array) -> Any:
        """How much more than usual a stranger like each row scores against that person."""
        return 0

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

        def closest(sample: int, code: int) -> str:
            return self._best_source(code, self._likeness(rows[sample], code))

        return self._class_scores(rows), closest

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # with few dimensions, direction says little
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class EmbeddingGallery(RidgeGallery):
    """Name people from their embeddings, even from one photo, and not strangers.

    Ridge regression gives each person a direction, in which near-copies count once. A score is
    the cosine to it. It is not a probability. `predict` gives the best person; `accepts` and
    `identify` apply the threshold. An edited gallery equals one fitted afresh.

    A threshold needs statistics of strangers for the very features at hand. Those for
    `FaceEmbedding` ship trained, and also correct its scores so that look-alike strangers score the
    same against anyone. With any other features, nobody is named until you `calibrate` the gallery.

    Parameters
    ----------
    false_accept_rate : float, default 0.01
        The share of strangers that may be given a name, even if they have the gallery's gender,
        age, origin and camera. It can be changed after fitting.
    regularization : float, default 20
        The ridge penalty. The lower it is, the more the gallery's people are told from each other
        and the less from everyone else.
    shipped_statistics : "auto" or bool, default "auto"
        Whether the rows are `FaceEmbedding`'s. "auto" checks that they are distributed like those.
    harsh_light : bool, default False
        Whether the values of `HarshLight` follow `FaceEmbedding`'s. They lower the scores of all
        but their own best person, as far as the light is harsh, and so let no stranger in.

    Attributes
    ----------
    gallery_, strangers_ : int8 arrays, shape (n_samples, n_features); the second may be None
        Each row's direction.
    weights_, offsets_ : arrays, shapes (n_classes, n_values) and (n_classes,)
    grid_weights_ : array, shape (n_classes, 20864), or None
    own_tail_ : array (mean, deviation)
        Of its people's scores against each other, which raise the threshold if they are unusual.
    scatter_, shares_ : arrays, or None under 10,000 photos
        What lets an enrolment go through only that person's photos.
    threshold_ : float, or None if it is not calibrated for this rate
        The least that any face needs. `thresholds` gives each face's own, which is higher where
        strangers are more alike: for a young, frontal, tightly cut or blurred face.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> people = np.random.default_rng(0).normal(5, size=(504, 128))
    >>> gallery = el.EmbeddingGallery().fit(people[:3], ["a", "b", "c"]).calibrate(people[4:])
    >>> gallery.accepts(people[:4], gallery.class_scores(people[:4])).tolist()
    [True, True, True, False]
    """

    false_accept_rate: float = 0.01
    regularization: float = 20.0
    shipped_statistics: bool | str = "auto"
    harsh_light: bool = False

    fixed_by_fit = ("harsh_light",)
    keeps: ClassVar = f"{Gallery.keeps}, and a descriptor of any stranger that it was calibrated on"
    stored: ClassVar = RidgeGallery.stored | {
        "weights_": "float c e",
        "offsets_": "float c",
        "own_tail_": "float t",
        "grid_weights_": "float? c g",
        "scatter_": "float? e e",
        "shares_": "float? n",
        "shipped_statistics_": "flag",
        "strangers_": "values? m d",
    }

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("shipped_statistics", self.shipped_statistics, ("auto", True, False))
        check_flag("harsh_light", self.harsh_light)

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        return (STRANGERS, TRAITS) if self.shipped_statistics_ else ()

    @property
    def _identity(self) -> slice:  # type: ignore[override]
        return _EMBEDDING if self._has_grid else slice(None)

    @property
    def _has_grid(self) -> bool:
        """Not where `HarshLight` turned itself off, nor for rows that it cannot have ended."""
        return self.harsh_light and self.n_features_in_ == N_VALUES + N_HARSH_LIGHT_VALUES

    def _grids(self, rows: Array) -> Array:
        """With no columns, unless `HarshLight` is on."""
        return rows[:, _GRID if self._has_grid else slice(0)]

    def _directions(self, rows: Array) -> Array:
        """Unit rows. Without the shipped statistics, what all strangers share is taken off."""
        units = self._unit_probes(rows[:, self._identity])
        return units if self._centre is None else unit_rows(units - self._centre)

    def restore(self) -> None:
        n_values, n_grid = self.gallery_[0, self._identity].size, self._grids(self.gallery_)[0].size
        grid_weights = np.empty((0, 0)) if self.grid_weights_ is None else self.grid_weights_
        if (
            (self.weights_.shape[1], grid_weights.shape[1]) != (n_values, n_grid)
            or (self.shipped_statistics_ and n_values != N_VALUES)
            or len(self.own_tail_) != 2
            or (self.scatter_ is None) != (self.shares_ is None)
        ):
            raise InputError("the gallery's weights do not fit its rows")
        self._set_centre()
        self._score_strangers()

    def _set_centre(self) -> None:
        self._centre: Array | None = None
        if self.strangers_ is not None and not self.shipped_statistics_:
            self._centre = unit_rows(self.strangers_[:, self._identity]).mean(0)

    def _not_enrolled(self, stored: Array) -> Array:
        """A stranger's photo that is also in the gallery would raise the threshold out of reach."""
        enrolled = {row.tobytes() for row in self.gallery_}
        return stored[[row.tobytes() not in enrolled for row in stored]]

    def _score_strangers(self) -> None:
        """Their best scores, highest first."""
        self._impostor_scores = np.empty(0)
        if self.strangers_ is not None and len(rows := self._not_enrolled(self.strangers_)):
            parts = (rows[part] for part in spans(len(rows), 1024))
            scores = np.concatenate([self._class_scores(part).max(1) for part in parts])
            # Each has had a share in the centre, which lowers its scores by about this much.
            self._impostor_scores = np.sort(scores)[::-1].astype(float) + 1 / len(scores)

    def _n_passing(self, rate: float) -> int:
        """A new stranger beats the k-th best of m others with a chance of k / (m + 1)."""
        return int(rate * (len(self._impostor_scores) + 1) + 1e-9)

    def _threshold_at(self, rate: float, margin: Any = 0) -> Any:
        measured, count = -np.inf, len(self.classes_)
        if self._n_passing(self.false_accept_rate):
            measured = self._impostor_scores[max(self._n_passing(rate), 1) - 1]
        elif self.strangers_ is not None or not self.shipped_statistics_:
            return np.inf
        if not self.shipped_statistics_:
            return measured
        usual = population(STRANGERS).threshold(rate / (count + 1)) + margin
        return np.maximum(usual, max(measured, passed_by(rate / (2 * count), self.own_tail_)))

    def _margins(self, rows: Array, people: Array) -> Any:
        if not self.shipped_statistics_:
            return 0
        theirs = np.zeros(count := len(self.classes_))
        for code in set(people):
            own = self._members(code)
            own = own[spread_sample(len(own), _MARGIN_SAMPLE)]
            theirs[code] = margins(self._directions(self.gallery_[own]), count).mean()
        return (margins(rows, count) + theirs[people]) / 2

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return n_samples * (14 * example.size + 8 * min(n_samples, example.size))

    def _to_gallery(self, rows: Array) -> Array:
        stored = np.zeros(rows.shape, np.int8)
        stored[:, self._identity] = super()._to_gallery(rows[:, self._identity])
        if (grids := self._grids(rows)).size:
            stored[:, _GRID] = super()._to_gallery(grids)
        return stored

    def fit(self, X: Any, y: Any, sources: Sequence[str] | None = None) -> Self:
        """Enrol the samples, and forget any calibration. ``sources`` names each sample."""
        self.check_settings()
        rows = check_rows(self, X, reset=True)[:, self._identity]
        if self.shipped_statistics is True and rows.shape[1] != N_VALUES:
            raise InputError(
                f"Expected FaceEmbedding's {N_VALUES:,} values, got {rows.shape[1]:,}."
            )
        self.shipped_statistics_ = self.shipped_statistics is True
        if self.shipped_statistics == "auto":
            sample = unit_rows(rows[spread_sample(len(rows), 1000)])
            self.shipped_statistics_ = population(STRANGERS).could_have_made(sample)
            if not self.shipped_statistics_:
                note(
                    "These are not FaceEmbedding's rows, so the gallery names nobody until you "
                    "calibrate it on strangers. Its predict gives the best label all the same."
                )
        self.strangers_: Array | None = None
        return super().fit(X, y, sources)

    def calibrate(self, strangers: Any) -> Self:
        """Set the threshold from the rows of people who are not enrolled, a photo of each.

        They should be like the strangers that it will meet. A rate of 1% takes at least 99. They
        are kept, so that the threshold follows every edit. With the shipped statistics, they can
        only raise it.
        """
        rows = self._not_enrolled(self._to_gallery(check_rows(self, strangers)))
        if len(rows) < (needed := math.ceil(1 / self.false_accept_rate - 1)):
            raise InputError(
                f"A false_accept_rate of {self.false_accept_rate:g} takes at least {needed:,} "
                f"strangers, got {len(rows):,} who are not enrolled. Give more, or raise the rate."
            )
        self.strangers_ = rows
        self._learn()
        return self

    def likeness(self, X: Any) -> Array:
        if not self.shipped_statistics_:
            return super().likeness(X)
        return np.asarray(self._directions(X) @ self._directions(self.gallery_).T)

    def _photos_of(self, labels: Array) -> tuple[Array, Array]:
        """Their indices, and their directions."""
        own = np.flatnonzero(np.isin(self.classes_, labels)[self.gallery_classes_])
        return own, self._directions(self.gallery_[own])

    def edit(self, keep: Array, X: Any = None, y: Any = None, sources: Sequence[str] = ()) -> None:
        # A removal starts afresh, so that not even a rounding error is left of the person.
        if self.scatter_ is None or self.shares_ is None or X is None or not np.all(keep):
            return super().edit(keep, X, y, sources)
        own, rows = self._photos_of(y)
        scatter = self.scatter_ - weighted_scatter(rows, self.shares_[own])
        self._change_rows(keep, X, y, sources)
        shares, (own, rows) = np.resize(self.shares_, len(self.gallery_)), self._photos_of(y)
        shares[own] = photo_shares(rows, np.unique_inverse(self.gallery_classes_[own])[1])
        return self._learn(shares, scatter + weighted_scatter(rows, shares[own]))

    def _learn(self, shares: Array | None = None, scatter: Array | None = None) -> None:
        self._set_centre()
        rows, people = self._directions(self.gallery_), self.gallery_classes_
        shares = photo_shares(rows, people) if shares is None else shares
        self.scatter_: Array | None = None
        self.shares_: Array | None = None
        if len(rows) >= _KEEPS_SCATTER_FROM:
            self.scatter_ = weighted_scatter(rows, shares) if scatter is None else scatter
            self.shares_ = shares
        system = rows, shares, people, self.regularization, self.scatter_
        if self.shipped_statistics_:
            self.weights_, self.offsets_ = templates = population(STRANGERS).enrol(*system)
            self.own_tail_ = population(STRANGERS).own_tail(rows, shares, people, templates)
        else:
            self.weights_, self.own_tail_ = ridge_directions(*system), np.zeros(2)
            self.offsets_ = np.zeros(len(self.weights_), np.float32)
        self.grid_weights_: Array | None = None
        if (grids := self._grids(self.gallery_)).size:
            needed = self.fit_bytes(len(rows), self.gallery_[0])
            require_memory(needed, f"A gallery of {len(rows):,} crops", "Train it afresh.")
            self.grid_weights_ = ridge_directions(unit_rows(grids), shares, people, _GRID_PENALTY)
        self._score_strangers()
        if self.strangers_ is not None and self.threshold_ is None:
            note("Too few strangers are left, so nobody is named until you calibrate again.")

    def _class_scores(self, rows: Array) -> Array:
        directions, templates = self._directions(rows), Templates(self.weights_, self.offsets_)
        if self.shipped_statistics_:
            scores = population(STRANGERS).scores(directions, templates)
        else:
            scores = directions @ self.weights_.T
        if self.grid_weights_ is not None:
            on_grid = self._unit_probes(self._grids(rows)) @ self.grid_weights_.T
            harshness = rows[:, -1:].clip(0, 1)
            scores -= _GRID_WEIGHT * harshness * (on_grid.max(1, keepdims=True) - on_grid)
        return scores
