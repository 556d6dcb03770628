"""From face crops to embeddings: histograms round landmarks, PCA twice, and one linear map."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._types import Array, Images
from eigenlens._weights import load_weights
from eigenlens.faces._detector import (
    FOUND,
    TWINS,
    Places,
    find_places,
    judge,
    run_network,
    views_for,
)
from eigenlens.faces._patterns import channels, patch_histograms
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.pixels._picture import as_8_bit
from eigenlens.ops.pixels._resize import fit_within, resize
from eigenlens.ops.pixels._views import Pyramid

_FACE_SHARE = 0.7  # of the crop's side, as `FaceCrop` aligns it
_LONGEST = 256
_FAINT = -2.0  # log odds
_NEAR = 0.1  # in sides of the face; from further off, one pass sets the landmarks less well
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


class Landmarked(NamedTuple):
    pyramid: Pyramid
    landmarks: Array  # x + iy


def _settled(pyramid: Pyramid, guess: Places, face: Places, mean_shape: Array) -> Array:
    """The landmarks of a first pass if that was near, and else of a further search."""
    centre, side = guess.centres[0], guess.axes[0].real
    moved = max(abs(face.centres[0] - centre), abs(face.axes[0] - side)) / side
    if moved > _NEAR or face.scores[0] < _FAINT:
        face = run_network("landmarks", pyramid, face)
        if face.scores[0] < FOUND:
            found = find_places(pyramid.image, max(side / 3, 12))
            if len(found.scores):
                face = found.take(np.argsort(np.abs(found.centres - centre)))
            elif face.scores[0] < _FAINT:
                return np.asarray(centre + side * mean_shape)
    return np.asarray(face.landmarks[0])


def set_landmarks(crops: Images, mean_shape: Array) -> list[Landmarked]:
    """A crop that shows no face gets ``mean_shape``, which is in sides from a face's centre."""
    images = [resize(as_8_bit(crop), fit_within(crop.shape, _LONGEST)) for crop in crops]
    pyramids = [Pyramid(own, math.sqrt(2), max(min(own.shape) / 2.1, 1)) for own in images]
    centres = np.array([pyramid.size / 2 for pyramid in pyramids])
    sides = _FACE_SHARE * np.sqrt([complex(image.size) for image in images])
    guesses = Places(centres, sides, np.zeros(len(sides)), np.zeros((len(sides), 0)))
    each = [(pyramid, guesses.take(slice(i, i + 1))) for i, pyramid in enumerate(pyramids)]
    faces = judge(
        "landmarks", np.concatenate([views_for("landmarks", *own) for own in each]), guesses
    )
    return [
        Landmarked(own[0], _settled(*own, faces.take(slice(i, i + 1)), mean_shape))
        for i, own in enumerate(each)
    ]


def upright(faces: Sequence[Landmarked], scale: Scale, mean_shape: Array) -> tuple[Array, Array]:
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


def histograms(faces: Sequence[Landmarked], mean_shape: Array) -> list[Array]:
    """For each scale, an array (face, patch, cell, bin)."""
    return [patch_histograms(*upright(faces, scale, mean_shape), scale.reach) for scale in SCALES]


def patches(faces: Sequence[Landmarked], mean_shape: Array, cell_axes: Array) -> Array:
    """Shape (face, patch, values). All cells of a scale share their principal axes."""
    cells = [
        (counts.reshape(-1, axes.shape[1]) @ axes.T).reshape(*counts.shape[:3], -1)
        for axes, counts in zip(cell_axes, histograms(faces, mean_shape), strict=True)
    ]
    joined = np.concatenate(cells, 1).swapaxes(2, 3)
    return joined.reshape(*joined.shape[:2], -1)


def patch_components(values: Array, means: Array, axes: Array) -> Array:
    """A row for each face: every patch on its own principal axes."""
    by_patch: Array = (values - means).swapaxes(0, 1) @ axes
    return by_patch.swapaxes(0, 1).reshape(len(values), -1)


class Weights(NamedTuple):
    mean_shape: Array
    cell_axes: Array
    patch_means: Array
    patch_axes: Array
    final_map: Array


@cache
def embedding_weights() -> Weights:
    arrays = load_weights(EMBEDDING_WEIGHTS)
    return Weights(**arrays | {"mean_shape": arrays["mean_shape"] @ [1, 1j]})


def code_images(crop: Array) -> list[tuple[str, Array]]:
    """Those of the middle size, with titles."""
    shape = embedding_weights().mean_shape
    view, _ = upright(set_landmarks([crop], shape), SCALES[1], shape)
    return [picture for channel in channels(view) for picture in channel.pictures()]


def _components(crops: Images) -> Iterator[Array]:
    shape, cell_axes, patch_means, patch_axes, _ = embedding_weights()

    def describe(part: Images) -> Array:
        return patches(set_landmarks(part, shape), shape, cell_axes)

    for batch in (crops[span] for span in spans(len(crops), _MAPPED_AT_ONCE)):
        parts = [batch[span] for span in spans(len(batch), _COUNTED_AT_ONCE)]
        values = np.concatenate(map_parallel(describe, parts, uses_blas=True))
        yield patch_components(values, patch_means, patch_axes)


def embed(crops: Images) -> Array:
    final_map = embedding_weights().final_map
    return unit_rows(np.concatenate([rows @ final_map for rows in _components(crops)]))


def scaled_components(crops: Images) -> Array:
    """Scaled by the roots of their spreads, which suits a linear classifier best."""
    scales = np.linalg.norm(embedding_weights().patch_axes, axis=1).ravel() ** -0.5
    return np.concatenate([rows * scales for rows in _components(crops)])
