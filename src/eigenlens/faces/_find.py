"""Our detector's faces as `Detection`s, and the squares that crops are framed by."""

import cmath
import math
from functools import cache

import numpy as np

from eigenlens._types import Array
from eigenlens._weights import load_weights
from eigenlens.faces._detection import Detection
from eigenlens.faces._detector import FOUND, SURE, Places, find_places, look, with_landmarks
from eigenlens.faces._network import FACE_PIXELS
from eigenlens.ops.pixels._pyramid import Pyramid
from eigenlens.ops.pixels._resize import cast_pixels

SURE_SCORE = 1 / (1 + math.exp(-SURE))
"""A `Detection`'s strength is its score over this."""
# Log odds. A search tries thousands of places, so a look at just one can ask for much less.
_FAINT, _FAINT_AT_ONE_PLACE = -1.0, -2.0
_USUAL_PLACES = 300
_SIZE_ERROR = 0.8  # a face of the smallest size may be measured as this share of it


@cache
def _framing() -> dict[str, Array]:
    arrays = load_weights("framing-1")
    return {name: array.view(np.complex64) for name, array in arrays.items()}


def squared(face: Detection) -> Detection:
    """The square that framings are measured in: a fifth larger, and set by the landmarks."""
    assert face.landmarks is not None
    points = face.landmarks @ [1, 1j]
    shift, axis = ((points - points.mean()) @ _framing()["square"]).tolist()
    middle = complex(points.mean()) + shift
    return face._replace(x=middle.real, y=middle.imag, side=abs(axis), angle=cmath.phase(axis))


def detect_faces(image: Array, smallest: float, *, faint: bool = False) -> list[Detection]:
    """The faces of a uint8 image. The main one, large, central and clear, comes first."""
    least = _FAINT if faint else FOUND
    places = find_places(image, smallest, least)
    sides = np.abs(places.axes)
    # The more places a picture has for a face of some size, the likelier a false one is.
    bars = least + np.log(np.maximum(image.size / sides**2 / _USUAL_PLACES, 1)) / 2
    places = places.take(
        (sides >= _SIZE_ERROR * smallest) & (places.scores >= np.minimum(bars, SURE))
    )
    x, y, axes = places.centres.real, places.centres.imag, places.axes
    strengths = 1 / (1 + np.exp(-places.scores)) / SURE_SCORE
    off_centre = (x / image.shape[1] - 0.5) ** 2 + (y / len(image) - 0.5) ** 2
    prominence = np.abs(axes) ** 2 * np.exp(np.minimum(places.scores - SURE, 0) - 8 * off_centre)
    rows = np.column_stack([x, y, np.abs(axes), np.angle(axes), strengths]).tolist()
    points = np.stack([places.landmarks.real, places.landmarks.imag], 2)
    return [Detection._make([*rows[i], points[i]]) for i in np.argsort(-prominence, kind="stable")]


def has_face_at(image: Array, x: float, y: float, side: float, *, faint: bool) -> bool:
    """Whether a uint8 image has an upright face whose `squared` is about this one."""
    shift, size = _framing()["typical"].tolist()
    side /= abs(size)
    y -= shift.imag * side
    if (bright := np.percentile(image[:: len(image) // 64 + 1], 98)) < 100:
        image = cast_pixels(image * np.float32(200 / max(bright, 8)), np.uint8)
    shrink = max(side / FACE_PIXELS["landmarks"], 1)
    pyramid = Pyramid(image, shrink, max(min(image.shape) / shrink / 2.5, 1))
    guess = Places(np.array([complex(x, y)]), np.array([side + 0j]), np.zeros(1), np.zeros((1, 0)))
    face = look("check", pyramid, guess)
    if face.scores[0] < SURE:
        face = with_landmarks(pyramid, face)
    near = abs(face.centres[0] - complex(x, y)) < side / 3 and 0.7 < abs(face.axes[0]) / side < 1.4
    return bool(near and face.scores[0] >= (_FAINT_AT_ONE_PLACE if faint else FOUND))
