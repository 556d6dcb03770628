"""From face crops to embeddings: histograms round landmarks, PCA twice, and one linear map."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._types import Array, Images
from eigenlens._weights import load_weights
from eigenlens.faces._detector import FOUND, TWINS, Places, find_places, look
from eigenlens.faces._patterns import channels, patch_histograms
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.pixels._depth import as_8_bit
from eigenlens.ops.pixels._resize import fit_within, resize
from eigenlens.ops.pixels._views import Pyramid

_FACE_SHARE = 0.7  # of the crop's side, as `FaceCrop` aligns it
_LONGEST = 256
_FAINT = -2.0  # log odds
_NEAR = 0.1  # in sides of the face; from further off, one look sets the landmarks less well
EMBEDDING_WEIGHTS = "embedding-1"
_COUNTED_AT_ONCE = 8  # the histograms of this many faces stay in cache
_MAPPED_AT_ONCE = 128  # enough to pay for reading the map from memory


class Scale(NamedTuple):
    eye_distance: int  # all in pixels of the view
    side: int
    reach: int  # of a patch, from its landmark
    landmarks: list[int]  # on the left and on the midline


SCALES = (
    Scale(48, 112, 10, [0, 1, 2, 3, 4, 6, 7, 8, 9, 11, 35, 36, 37, 38, 39]),
    Scale(30, 96, 10, [0, 1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 14, 15, 35, 36, 37, 38, 39, 40]),
    Scale(18, 72, 9, [1, 4, 7, 8, 12, 14, 15, 16, 34, 35, 37, 40]),
)


class Marked(NamedTuple):
    pyramid: Pyramid
    landmarks: Array  # x + iy


def mark(crop: Array, mean_shape: Array) -> Marked:
    """A crop that shows no face gets ``mean_shape``, which is in sides from a face's centre."""
    pixels = resize(as_8_bit(crop), fit_within(crop.shape, _LONGEST))
    pyramid = Pyramid(pixels, math.sqrt(2), max(min(pixels.shape) / 2.1, 1))
    centre, side = pyramid.size / 2, _FACE_SHARE * math.sqrt(pixels.size)
    guess = Places(np.array([centre]), np.array([side + 0j]), np.zeros(1), np.zeros((1, 0)))
    face = look("landmarks", pyramid, guess)
    moved = max(abs(face.centres[0] - centre), abs(face.axes[0] - side)) / side
    if moved > _NEAR or face.scores[0] < _FAINT:
        face = look("landmarks", pyramid, face)
        if face.scores[0] < FOUND:
            found = find_places(pixels, max(side / 3, 12))
            if len(found.scores):
                face = found.take(np.argsort(np.abs(found.centres - centre)))
            elif face.scores[0] < _FAINT:
                return Marked(pyramid, centre + side * mean_shape)
    return Marked(pyramid, face.landmarks[0])


def upright(faces: Sequence[Marked], scale: Scale, mean_shape: Array) -> tuple[Array, Array]:
    """Views, and the places in them of the scale's landmarks and of their twins."""
    points, shape = np.array([face.landmarks for face in faces]), mean_shape - mean_shape.mean()
    axes = (points * shape.conj()).sum(1) / np.square(np.abs(shape)).sum()
    heights = shape[scale.landmarks].imag
    centres = points.mean(1) + axes * 0.5j * (heights.min() + heights.max())
    steps = axes * abs(shape[20:24].mean() - shape[3:7].mean()) / scale.eye_distance
    views = [
        face.pyramid.views(centres[i : i + 1], steps[i : i + 1], scale.side)
        for i, face in enumerate(faces)
    ]
    places = (points - centres[:, None]) / steps[:, None] + scale.side * (0.5 + 0.5j)
    return np.concatenate(views), places[:, [scale.landmarks, TWINS[scale.landmarks]]]


def histograms(faces: Sequence[Marked], mean_shape: Array) -> list[Array]:
    """For each scale, an array (face, patch, cell, bin)."""
    return [patch_histograms(*upright(faces, scale, mean_shape), scale.reach) for scale in SCALES]


def patches(faces: Sequence[Marked], mean_shape: Array, cell_axes: Array) -> Array:
    """Shape (face, patch, values). All cells of a scale share their principal axes."""
    cells = [
        (counts.reshape(-1, axes.shape[1]) @ axes.T).reshape(*counts.shape[:3], -1)
        for axes, counts in zip(cell_axes, histograms(faces, mean_shape), strict=True)
    ]
    joined = np.concatenate(cells, 1).swapaxes(2, 3)
    return joined.reshape(*joined.shape[:2], -1)


def patch_components(values: Array, means: Array, axes: Array) -> Array:
    """A row for each face: every patch on its own principal axes."""
    return (
        np.asarray((values - means).swapaxes(0, 1) @ axes).swapaxes(0, 1).reshape(len(values), -1)
    )


class Projection(NamedTuple):
    mean_shape: Array
    cell_axes: Array
    patch_means: Array
    patch_axes: Array
    final_map: Array

    def code_images(self, crop: Array) -> list[tuple[str, Array]]:
        view, _ = upright([mark(crop, self.mean_shape)], SCALES[1], self.mean_shape)
        return [picture for channel in channels(view) for picture in channel.pictures()]

    def embed(self, crops: Images) -> Array:
        return unit_rows(self._mapped(crops, lambda rows: rows @ self.final_map))

    def components(self, crops: Images) -> Array:
        """Scaled by the roots of their spreads, which suits a linear classifier best."""
        scales = np.linalg.norm(self.patch_axes, axis=1).ravel() ** -0.5
        return self._mapped(crops, lambda rows: rows * scales)

    def _mapped(self, crops: Images, finish: Callable[[Array], Array]) -> Array:
        def describe(part: Images) -> Array:
            faces = [mark(crop, self.mean_shape) for crop in part]
            return patches(faces, self.mean_shape, self.cell_axes)

        rows = []
        for batch in (crops[span] for span in spans(len(crops), _MAPPED_AT_ONCE)):
            parts = [batch[span] for span in spans(len(batch), _COUNTED_AT_ONCE)]
            values = np.concatenate(map_parallel(describe, parts, uses_blas=True))
            rows.append(finish(patch_components(values, self.patch_means, self.patch_axes)))
        return np.concatenate(rows)


@cache
def projection() -> Projection:
    arrays = load_weights(EMBEDDING_WEIGHTS)
    return Projection(**arrays | {"mean_shape": arrays["mean_shape"] @ [1, 1j]})
