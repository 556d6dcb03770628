"""Sets the landmarks of a face crop, and views the face upright at the embedding's three sizes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.faces._detector import FOUND, TWINS, Places, find_places, look
from eigenlens.ops.pixels._depth import as_8_bit
from eigenlens.ops.pixels._pyramid import Pyramid
from eigenlens.ops.pixels._resize import fit_within, resize

_FACE_SHARE = 0.7  # of the crop's side, as `FaceCrop` aligns it
_LONGEST = 256
_FAINT = -2.0  # log odds
_NEAR = 0.1  # in sides of the face; from further off, one look sets the landmarks less well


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
