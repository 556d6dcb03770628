"""What the classifiers that keep their training samples share."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._files import Shortened, without_roots
from eigenlens._machine import spans
from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels
from eigenlens.steps.heads._base import Classifier

SAME_PHOTO = 0.92
"""The `Gallery.likeness` that 99% of copies of a face reach, at half size or JPEG quality 60."""


class Gallery(Classifier):
    """A classifier that keeps a row for each training image, and so can be edited."""

    keeps: ClassVar = "the label, the path and a descriptor of every enrolled photo"
    stored: ClassVar = INPUT_FIELDS | {
        "classes_": "labels c",
        "gallery_": "values n d",
        "gallery_classes_": "index:c n",
        "sources_": "paths n",
    }
    editable: ClassVar = True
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
        given = [""] * len(rows) if sources is None else sources
        names = [name if isinstance(name, Shortened) else str(name) for name in given]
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

    def relabel(self, rows: Array, label: Any, sources: Sequence[str]) -> int:
        """Give these rows another label and these sources. Gives how many it had, which go."""
        repeats = self._alike(self.gallery_[rows], self.gallery_[self.rows_of(label)]).any(1)
        labels, names = self.classes_[self.gallery_classes_].tolist(), list(self.sources_)
        for row, source in zip(rows, sources, strict=True):
            labels[row], names[row] = label, source
        kept = np.delete(np.arange(len(labels)), rows[repeats])
        dtype = object if self.classes_.dtype == object else None
        self._enrol(self.gallery_[kept], np.array(labels, dtype)[kept], [names[i] for i in kept])
        self._learn()
        return int(repeats.sum())

    def rows_of(self, label: Any) -> Array:
        """Which gallery rows have this label."""
        return np.asarray((self.classes_ == label)[self.gallery_classes_])

    def sources_of(self, label: Any) -> list[str]:
        return [self.sources_[index] for index in np.flatnonzero(self.rows_of(label))]

    def holds(self, X: Any, label: Any) -> Array:
        """For each sample, whether the label already has it, or it came earlier in ``X``."""
        rows = self._to_gallery(check_rows(self, X))
        known = self._alike(rows, self.gallery_[self.rows_of(label)]).any(1)
        return np.asarray(known | np.tril(self._alike(rows, rows), -1).any(1))

    def likeness(self, X: Any) -> Array:
        """For each sample, how like it each gallery row is, from 0 to 1 for a copy.

        In most features a changed copy may be as far off as another picture, so it has 0.
        """
        return self._alike(self._to_gallery(check_rows(self, X)), self.gallery_)

    def has_copy(self, X: Any) -> Array:
        """For each sample, whether any label has it."""
        return np.asarray(self.likeness(X).max(1) >= SAME_PHOTO)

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
