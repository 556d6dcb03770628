"""The steps of format 1's ``faces`` and ``attribute``. They load and answer, and that is all."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError
from eigenlens._types import Array, Images
from eigenlens._weights import load_weights
from eigenlens.faces._gallery import RidgeGallery
from eigenlens.faces._patterns import GRID_VALUES, face_features, grid_channels
from eigenlens.faces._population import Templates, photo_shares, population
from eigenlens.ops._arrays import as_stack
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._nystroem import INTERCEPT, NystroemPoints
from eigenlens.ops.pixels._cells import pool_softly
from eigenlens.ops.pixels._grey import normalize
from eigenlens.ops.pixels._picture import as_8_bit_floats
from eigenlens.ops.pixels._resize import resize
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import check_rows
from eigenlens.steps.heads._kernel_ridge import KernelRidge

_MAP, _STRANGERS = "descriptor-1", "descriptor-strangers-1"
_PENALTY = 20.0
_CAUTION = 5  # strangers from one camera pass more often than those it was measured on
_LEAST_LIKENESS = 0.25  # cosine to some photo of the person; textures and noise stay under 0.2
_SIDE, _N_FILTERS = 5, 256
_DEAD_ZONE = 1.6
_FLOOR = 5  # added to a patch's variance, so that flat patches are not blown up
_N_CHANNELS = 96  # what PCA keeps of each cell's 512 responses
_SCALES = (36, 2, 8), (64, 3, 10), (112, 6, 8)  # the sides of the image, a block, and the grid


class Retired:
    """Takes the place of the fitting code, which is gone."""

    def fit(self, *_: Any, **__: Any) -> Any:
        raise InputError(
            f"{type(self).__name__} is from an earlier eigenlens, and can no longer be fitted. "
            "Train a new model from a recipe."
        )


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


def pooled_responses(image: Array, filters: Array, block: int) -> Array:
    """For each block of patches, the sums of the positive and then of the negative responses."""
    windows = sliding_window_view(image, (_SIDE, _SIDE))
    rows, columns = (side // block for side in windows.shape[:2])
    patches = windows[: rows * block, : columns * block].reshape(-1, _SIDE**2)
    patches = patches - patches.mean(1, keepdims=True)
    responses = patches / np.sqrt(patches.var(1, keepdims=True) + _FLOOR) @ filters
    excess = np.maximum(np.hstack([responses, -responses]) - _DEAD_ZONE, 0)
    return np.asarray(excess.reshape(rows, block, columns, block, -1).sum((1, 3)))


def _cells(image: Array, filters: Array, side: int, block: int, grid: int) -> Array:
    """Unit vectors of pooled responses: the left half's cells, then the mirrored right half's."""
    greys = resize(as_8_bit_floats(image[None])[0], (side, side))
    whole = 50 * normalize(((greys + 4) ** np.float32(0.4))[None], "standard")[0]
    halves = (view[:, : (side + _SIDE - 1) // 2] for view in (whole, whole[:, ::-1]))
    blocks = np.array([pooled_responses(half, filters, block) for half in halves])
    energies = pool_softly(blocks, (grid, grid // 2)).reshape(-1, 2 * _N_FILTERS)
    return np.asarray(np.sqrt(energies) / (np.sqrt(energies.sum(1, keepdims=True)) + 1e-3))


class PatchDescriptor(Retired, ImageStep):
    """Responses to filters that were made from training patches (Coates, Lee and Ng 2011).

    A mirror leaves the first half of the 21,888 values alone, and negates the second.
    """

    learns = True
    keeps: ClassVar = (
        "256 patches of 5 x 5 pixels at each of three sizes,"
        " whitened, and their responses' mean and axes"
    )
    stored: ClassVar = {
        "filters_": "float s a f",
        "means_": "float s r",
        "projections_": "float s r k",
    }

    def restore(self) -> None:
        shapes = (len(_SCALES), _SIDE**2, _N_FILTERS), (len(_SCALES), 2 * _N_FILTERS, _N_CHANNELS)
        if (self.filters_.shape, self.projections_.shape) != shapes:
            raise InputError("the patch filters have the wrong shape")

    def _describe(self, image: Array) -> Array:
        parts = []
        for index, scale in enumerate(_SCALES):
            cells = _cells(image, self.filters_[index], *scale) - self.means_[index]
            parts.append((cells @ self.projections_[index]).reshape(2, -1))
        left, right = np.hstack(parts)
        return np.concatenate([left + right, left - right])

    def _apply(self, images: Images) -> Array:
        return np.array(map_parallel(self._describe, list(images), uses_blas=True))


@dataclass
class _MirroredPoints(NystroemPoints):
    """Rows have an even half, and an odd half that a mirror negates. Each half has its own axes."""

    n_even: int  # the even half's coordinates, which come first

    def _project(self, rows: Array) -> tuple[Array, Array]:
        values = rows.astype(np.float32)
        even, odd = np.hsplit(values, 2)
        even -= self.mean
        odd *= 2**0.5  # asymmetry is faint, and counts double
        values *= self.scale
        lengths = np.einsum("ij,ij->i", values, values)
        if self._axes is not None:
            even_axes, odd_axes = np.vsplit(self._axes, [self.n_even])
            values = np.hstack([even @ even_axes.T, odd @ odd_axes.T])
        return values, lengths

    def _compare(self, points: Array, lengths: Array, which: slice, out: Array) -> None:
        """The mean of the kernel to a stored point and to its mirror image."""
        own, split = self.rows[which], self.n_even
        even = (2 * points[:, :split]) @ own[:, :split].T - self.lengths[which] - lengths[:, None]
        odd = (2 * points[:, split:]) @ own[:, split:].T
        out[:] = (np.exp(even + odd) + np.exp(even - odd)) / 2 + INTERCEPT


class MirroredKernelRidge(Retired, KernelRidge):
    """A `KernelRidge` whose answers a mirror does not change."""

    stored: ClassVar = KernelRidge.stored | {"n_even_": "count"}

    def restore(self) -> None:
        self._points = _MirroredPoints(**self._stored_points(), n_even=self.n_even_)
        self._check_width(2 * len(self._points.mean))
