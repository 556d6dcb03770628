"""Nearest neighbour and nearest class mean."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from eigenlens._device import check_device
from eigenlens._messages import InputError
from eigenlens._settings import check_choice
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.linalg._distances import METRICS, make_index
from eigenlens.ops.linalg._moments import class_sums
from eigenlens.steps._validation import check_rows
from eigenlens.steps.heads._base import Closest
from eigenlens.steps.heads._gallery import Gallery


@dataclass(repr=False, eq=False)
class NearestNeighbor(Gallery):
    """Give each sample the label of the nearest training image, or of the nearest class mean.

    A class's score is minus its distance.

    Parameters
    ----------
    metric : {"euclidean", "cosine", "chi2", "columns"}, default "euclidean"
        "cosine" ignores length. "chi2" is Σ(a-b)²/(a+b), for histograms; OpenCV's is twice that.
        "columns" is for `TwoDPCA`'s matrices: the sum of their columns' Euclidean distances.
    rule : {"image", "class_mean"}, default "image"
        What a sample is compared with.
    device : {"cpu", "cuda"}, default "cpu"
        Where distances are computed. A model file does not keep it.

    Attributes
    ----------
    classes_ : array, shape (n_classes,)
    gallery_ : array, shape (n_samples, n_features)
    gallery_classes_ : array, shape (n_samples,)
        Indices into ``classes_``.
    sources_ : list of str

    Examples
    --------
    >>> import eigenlens as el
    >>> el.NearestNeighbor().fit([[0, 0], [3, 4]], ["low", "high"]).class_scores([[3, 0]])
    array([[-4., -3.]])
    """

    metric: str = "euclidean"
    _: KW_ONLY
    rule: str = "image"
    device: str = "cpu"

    score_kind = "minus distance"

    def check_settings(self) -> None:
        check_device(self.device)
        check_choice("metric", self.metric, METRICS)
        check_choice("rule", self.rule, ("image", "class_mean"))

    def set_params(self, **params: Any) -> Self:
        """Change parameters. A fitted step follows at once, as it would if saved and loaded."""
        super().set_params(**params)
        if hasattr(self, "gallery_"):
            self.check_settings()
            self.restore()
        return self

    def restore(self) -> None:
        if self.metric == "columns" and self.image_shape_ is None:
            raise InputError("The 'columns' metric compares matrices, as TwoDPCA gives; got rows.")
        n_columns = self.image_shape_[1] if self.image_shape_ else 1
        options = self.metric, n_columns, self.device
        self._images = self._references = make_index(self.gallery_, *options)
        counts = np.bincount(self.gallery_classes_)
        self._by_class = np.argsort(self.gallery_classes_, kind="stable")
        self._class_starts = np.cumsum(counts) - counts
        if self.rule == "class_mean":
            means = class_sums(self.gallery_, self.gallery_classes_, len(counts)) / counts[:, None]
            means = means.astype(working_float(self.gallery_.dtype))
            self._references = make_index(means, *options)

    def _class_scores(self, rows: Array) -> Array:
        return self._by_classes(self._references.distances(rows))

    def _by_classes(self, distances: Array) -> Array:
        if self._references is self._images:
            distances = distances.take(self._by_class, 1)
            if len(self._class_starts) < len(self._by_class):
                distances = np.minimum.reduceat(distances, self._class_starts, 1)
        return 0 - distances

    def compare(self, X: Any) -> tuple[Array, Closest]:
        rows = check_rows(self, X)
        distances = self._images.distances(rows)
        same = self._references is self._images
        scores = self._by_classes(distances) if same else self._class_scores(rows)
        return scores, lambda i, code: self._best_source(code, -distances[i, self._members(code)])
