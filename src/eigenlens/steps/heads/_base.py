"""Lets a fitted classifier of another library answer as ours do."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin

from eigenlens._machine import spans
from eigenlens._messages import InputError
from eigenlens._paths import Shortened, without_roots
from eigenlens._types import Array
from eigenlens.steps._base import Step
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels


class Match(NamedTuple):
    """One sample's best classes, each with its closest photo, and whether to name the first."""

    labels: list[Any]
    scores: list[float]
    photos: list[str | None]
    accepted: bool
    threshold: float | None


Closest = Callable[[int, int], str]
"""From a sample's index and a class's, the source of that class's closest photo, or ""."""


class Classifier(ClassifierMixin, Step):
    """A classifier that scores every class, and predicts the highest."""

    classes_: Array
    score_kind: ClassVar[str]
    """What a score is, for people: never a confidence unless it is a probability."""
    knows_strangers: ClassVar[bool] = False

    def _class_scores(self, rows: Array) -> Array:
        raise NotImplementedError

    def class_scores(self, X: Any) -> Array:
        """Scores of shape ``(n, n_classes)``, in the order of ``classes_``. Higher is better."""
        return self.calibrate(X, self.raw_scores(X))

    def calibrate(self, X: Any, raw_scores: Array) -> Array:
        """Turn the samples' `raw_scores` into `class_scores`, keeping their order."""
        return raw_scores

    def threshold(self) -> float | None:
        """The least of `class_scores` that is ever named, if there is one."""
        return None

    def thresholds(self, X: Any, scores: Array, pictures: Array | None = None) -> Array | None:
        """What each sample must score, given its `class_scores` and the picture it comes from."""
        return None

    def accepts(self, X: Any, scores: Array, pictures: Array | None = None) -> Array:
        """For each sample, whether to name its best class. The arguments are as `thresholds`'."""
        least = self.thresholds(X, scores, pictures)
        return np.ones(len(scores), bool) if least is None else np.asarray(scores.max(1) >= least)

    def raw_scores(self, X: Any) -> Array:
        """`class_scores` before any calibration, which would flatten clear cases."""
        rows = check_rows(self, X)
        return np.concatenate([self._class_scores(rows[part]) for part in spans(len(rows), 1024)])

    def compare(self, X: Any) -> tuple[Array, Closest]:
        """`raw_scores`, and the photos behind them, from one pass over any gallery."""
        return self.raw_scores(X), lambda sample, code: ""

    def match(self, X: Any, top: int, pictures: Array | None = None) -> list[Match]:
        raw, closest = self.compare(X)
        scores = self.calibrate(X, raw)
        accepted, least = self.accepts(X, scores, pictures), self.thresholds(X, scores, pictures)
        matches = []
        for sample, codes in enumerate(np.argsort(-raw, 1, kind="stable")[:, :top]):
            labels, values = self.classes_[codes].tolist(), scores[sample, codes].tolist()
            photos = [closest(sample, code) or None for code in codes]
            threshold = None if least is None else float(least[sample])
            matches.append(Match(labels, values, photos, accepted[sample], threshold))
        return matches

    def decision_function(self, X: Any) -> Array:
        """`raw_scores`; for two classes, the second's lead over the first, as scikit-learn asks."""
        scores = self.raw_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """The best label for each sample. A tie goes to the first in ``classes_``."""
        best = self.raw_scores(X).argmax(1)
        return np.asarray(self.classes_[best])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class Gallery(Classifier):
    """A classifier that keeps a row for each training image, and so can be edited."""

    keeps: ClassVar = "the label, the path and a descriptor of every enrolled photo"
    stored: ClassVar = INPUT_FIELDS | {
        "classes_": "labels c",
        "gallery_": "values n d",
        "gallery_classes_": "index:c n",
        "sources_": "paths n",
    }
    _rounding: ClassVar = 1e-3  # how far two rows of one photo can be apart, over their length

    def fit(self, X: Any, y: Any, sources: Sequence[str] | None = None) -> Self:
        """Remember the samples. ``sources`` names each; an absolute path is cut to its end."""
        self.check_settings()
        rows = check_rows(self, X, reset=True)
        self._enrol(self._to_gallery(rows), y, sources)
        self._learn()
        return self

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return 3 * n_samples * example.nbytes  # the rows, the gallery, and the file being saved

    def _to_gallery(self, rows: Array) -> Array:
        """The rows as they are stored, in memory of their own."""
        return rows.copy()

    def _enrol(self, rows: Array, labels: Any, sources: Sequence[str] | None) -> None:
        names = (
            [""] * len(rows)
            if sources is None
            else [n if isinstance(n, Shortened) else str(n) for n in sources]
        )
        if len(names) != len(rows):
            raise InputError(
                f"Expected one source for each of {len(rows)} samples, got {len(names)}."
            )
        self.classes_, self.gallery_classes_ = encode_labels(labels, len(rows))
        self.gallery_, self.sources_ = rows, without_roots(names)

    def _learn(self) -> None:
        """Derive whatever answers depend on from the gallery."""
        self.restore()

    def edit(self, keep: Array, X: Any = None, y: Any = None, sources: Sequence[str] = ()) -> None:
        """Keep the gallery rows where ``keep`` is true, and append those of ``X``."""
        self._change_rows(keep, X, y, sources)
        self._learn()

    def _change_rows(self, keep: Array, X: Any, y: Any, sources: Sequence[str]) -> None:
        rows = self.gallery_ if np.all(keep) else self.gallery_[keep]
        labels = self.classes_[self.gallery_classes_[keep]]
        names = [name for name, kept in zip(self.sources_, keep, strict=True) if kept]
        if X is not None:
            rows = np.concatenate([rows, self._to_gallery(check_rows(self, X))])
            labels, names = np.concatenate([labels, y]), [*names, *sources]
        self._enrol(rows, labels, names)

    def rows_of(self, label: Any) -> Array:
        """Which gallery rows have this label."""
        return np.asarray((self.classes_ == label)[self.gallery_classes_])

    def holds(self, X: Any, label: Any) -> Array:
        """For each sample, whether the label already has it, or it came earlier in ``X``."""
        rows = self._to_gallery(check_rows(self, X))
        known = self._alike(rows, self.gallery_[self.rows_of(label)]).any(1)
        return np.asarray(known | np.tril(self._alike(rows, rows), -1).any(1))

    def copies_of(self, X: Any) -> Array:
        """For each sample, which gallery rows are it."""
        return self._alike(self._to_gallery(check_rows(self, X)), self.gallery_)

    def _alike(self, rows: Array, others: Array) -> Array:
        # BLAS rounds a row differently in batches of different sizes. In float32, the sums of
        # squares below would be rounded by more than that.
        rows, alike = rows.astype(float), np.empty((len(rows), len(others)), bool)
        squares = np.vecdot(rows, rows)[:, None]
        # Rows of few values, as LDA gives for two labels, come that close by chance.
        limits = min(self._rounding, 5e-5 * rows.shape[1]) ** 2 * squares
        for part in spans(len(others), 128):
            block = others[part].astype(float)
            alike[:, part] = squares + np.vecdot(block, block) - 2 * (rows @ block.T) <= limits
        return alike

    def _members(self, code: int) -> Array:
        return np.flatnonzero(self.gallery_classes_ == code)

    def _best_source(self, code: int, likeness: Array) -> str:
        """The source of the class's photo whose ``likeness`` is highest."""
        return str(self.sources_[self._members(code)[likeness.argmax()]])


class Borrowed(Classifier):
    score_kind = "score"

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    @property
    def classes_(self) -> Array:  # type: ignore[override]
        return np.asarray(self.classifier.classes_)

    def raw_scores(self, X: Any) -> Array:
        """Its own `predict` always comes first, also where its scores would say otherwise."""
        chosen = np.asarray(self.classifier.predict(X))[:, None] == self.classes_
        for method in ("predict_proba", "decision_function"):
            if hasattr(self.classifier, method):
                scores = np.asarray(getattr(self.classifier, method)(X), float)
                scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
                if scores.shape == chosen.shape:  # not so for one class against one
                    lifted = np.nextafter(scores.max(1, keepdims=True), np.inf)
                    beaten = ~chosen[np.arange(len(scores)), scores.argmax(1), None]
                    return np.where(chosen & beaten, lifted, scores)
        return np.asarray(chosen, float)
