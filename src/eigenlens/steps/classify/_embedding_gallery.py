"""The classifier of the ``faces`` recipe."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from eigenlens._errors import InputError
from eigenlens._machine import require_memory
from eigenlens._types import Array
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.patterns._face_features import GRID_VALUES
from eigenlens.steps.classify._population import (
    TRAITS,
    Templates,
    margins,
    passed_by,
    photo_shares,
    population,
    ridge_directions,
    weighted_scatter,
)
from eigenlens.steps.classify._ridge_gallery import RidgeGallery

STRANGERS = "embedding-strangers-1"
_MARGIN_SAMPLE = 32  # of a person's photos
_GRID_WEIGHT, _GRID_PENALTY = 3, 0.05
N_VALUES = 1024
_KEEPS_SCATTER_FROM = 10_000  # photos, from which computing it again would slow an enrolment
_WITH_GRID = N_VALUES + GRID_VALUES + 1
_EMBEDDING, _GRID = slice(N_VALUES), slice(N_VALUES, -1)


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
