"""The classifier of the ``faces`` recipe."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from eigenlens._machine import require_memory, spans
from eigenlens._messages import InputError
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.faces._patterns import GRID_VALUES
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
from eigenlens.steps.heads._base import Closest, Gallery

_CAUTION_WITH_SECOND = 20  # faces of one photo share its light, and are seldom one person
_REFLECTION = 0.65  # the cosine from which a face is the same one again, as in a mirror
_MARGIN_SAMPLE = 32  # of a person's photos
_GRID_WEIGHT, _GRID_PENALTY = 3, 0.05
N_VALUES = 1024
_KEEPS_SCATTER_FROM = 10_000  # photos, from which computing it again would slow an enrolment
_WITH_GRID = N_VALUES + GRID_VALUES + 1
_EMBEDDING, _GRID = slice(N_VALUES), slice(N_VALUES, -1)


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


class EmbeddingGallery(RidgeGallery):
    """Name people from `FaceEmbedding`'s rows, even from one photo, and not strangers.

    Ridge regression gives each person a direction, in which near-copies count once. A score is
    the cosine to it, corrected by statistics that ship trained, so that look-alike strangers score
    the same against anyone. It is not a probability. `predict` gives the best person; `accepts`
    and `identify` apply the threshold. An edited gallery equals one fitted afresh.

    Where rows go on with a grid, it lowers the scores of all but its own best person, as far as the
    light is harsh. It raises none, so it lets no stranger in.

    Parameters
    ----------
    false_accept_rate : float, default 0.01
        The share of strangers that may be given a name, even if they have the gallery's gender,
        age, origin and camera. It can be changed after fitting.
    regularization : float, default 20
        The ridge penalty. The lower it is, the more the gallery's people are told from each other
        and the less from everyone else.

    Attributes
    ----------
    gallery_ : int8 array, shape (n_samples, n_features)
        Each embedding's direction.
    weights_, offsets_ : arrays, shapes (n_classes, 1024) and (n_classes,)
    grid_weights_ : array, shape (n_classes, 20864), or None
    own_tail_ : array (mean, deviation)
        Of its people's scores against each other, which raise the threshold if they are unusual.
    scatter_, shares_ : arrays, or None under 10,000 photos
        What lets an enrolment go through only that person's photos.
    threshold_ : float
        The least that any face needs. `thresholds` gives each face's own, which is higher where
        strangers are more alike: for a young, frontal, tightly cut or blurred face.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> people = np.random.default_rng(0).normal(size=(4, 1024))
    >>> gallery = el.EmbeddingGallery().fit(people[:3], ["a", "b", "c"])
    >>> gallery.accepts(people, gallery.class_scores(people)).tolist()
    [True, True, True, False]
    """

    stored: ClassVar = RidgeGallery.stored | {
        "weights_": "float c e",
        "offsets_": "float c",
        "own_tail_": "float t",
        "grid_weights_": "float? c g",
        "scatter_": "float? e e",
        "shares_": "float? n",
    }
    _identity: ClassVar = _EMBEDDING

    def __init__(self, *, false_accept_rate: float = 0.01, regularization: float = 20.0) -> None:
        self.false_accept_rate = false_accept_rate
        self.regularization = regularization

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        return STRANGERS, TRAITS

    def _threshold_at(self, rate: float, margin: Any = 0) -> Any:
        count = len(self.classes_)
        usual = population(STRANGERS).threshold(rate / (count + 1)) + margin
        return np.maximum(usual, passed_by(rate / (2 * count), self.own_tail_))

    def _margins(self, rows: Array, people: Array) -> Array:
        theirs = np.zeros(count := len(self.classes_))
        for code in set(people):
            own = self._members(code)
            own = own[spread_sample(len(own), _MARGIN_SAMPLE)]
            theirs[code] = margins(unit_rows(self.gallery_[own, _EMBEDDING]), count).mean()
        return np.asarray((margins(rows, count) + theirs[people]) / 2)

    def restore(self) -> None:
        grid = None if self.grid_weights_ is None else self.grid_weights_.shape[1]
        widths = self.n_features_in_, self.weights_.shape[1], grid
        if (
            widths not in ((N_VALUES, N_VALUES, None), (_WITH_GRID, N_VALUES, GRID_VALUES))
            or len(self.own_tail_) != 2
            or (self.scatter_ is None) != (self.shares_ is None)
        ):
            raise InputError("the gallery's weights do not fit its rows")

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return n_samples * (14 * example.size + 8 * min(n_samples, example.size))

    def _to_gallery(self, rows: Array) -> Array:
        if rows.shape[1] not in (N_VALUES, _WITH_GRID):
            raise InputError(
                f"EmbeddingGallery takes FaceEmbedding's {N_VALUES:,} values, got "
                f"{rows.shape[1]:,}. FaceGallery takes any descriptor."
            )
        stored = np.zeros(rows.shape, np.int8)
        for part in (_EMBEDDING, _GRID) if rows.shape[1] == _WITH_GRID else (_EMBEDDING,):
            stored[:, part] = super()._to_gallery(rows[:, part])
        return stored

    def _photos_of(self, labels: Array) -> tuple[Array, Array]:
        """Their indices, and their unit rows."""
        own = np.flatnonzero(np.isin(self.classes_, labels)[self.gallery_classes_])
        return own, unit_rows(self.gallery_[own, _EMBEDDING])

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
        rows, people = unit_rows(self.gallery_[:, _EMBEDDING]), self.gallery_classes_
        shares = photo_shares(rows, people) if shares is None else shares
        self.scatter_: Array | None = None
        self.shares_: Array | None = None
        if len(rows) >= _KEEPS_SCATTER_FROM:
            self.scatter_ = weighted_scatter(rows, shares) if scatter is None else scatter
            self.shares_ = shares
        templates = population(STRANGERS).enrol(
            rows, shares, people, self.regularization, self.scatter_
        )
        self.weights_, self.offsets_ = templates
        self.own_tail_ = population(STRANGERS).own_tail(rows, shares, people, templates)
        self.grid_weights_: Array | None = None
        if self.n_features_in_ == _WITH_GRID:
            require_memory(
                self.fit_bytes(len(rows), self.gallery_[0]),
                f"A gallery of {len(rows):,} crops",
                "Train it afresh.",
            )
            grids = unit_rows(self.gallery_[:, _GRID])
            self.grid_weights_ = ridge_directions(grids, shares, people, _GRID_PENALTY)

    def _class_scores(self, rows: Array) -> Array:
        templates = Templates(self.weights_, self.offsets_)
        scores = population(STRANGERS).scores(self._unit_probes(rows[:, _EMBEDDING]), templates)
        if self.grid_weights_ is not None:
            on_grid = self._unit_probes(rows[:, _GRID]) @ self.grid_weights_.T
            harshness = rows[:, -1:].clip(0, 1)
            scores -= _GRID_WEIGHT * harshness * (on_grid.max(1, keepdims=True) - on_grid)
        return scores
