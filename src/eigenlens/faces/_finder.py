"""Finds the faces of a picture, and cuts them out upright."""

import cmath
import hashlib
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eigenlens._settings import check_whole
from eigenlens._types import Array
from eigenlens._weights import load_weights
from eigenlens.faces._detector import (
    FACE_PIXELS,
    FOUND,
    SURE,
    Places,
    find_places,
    look,
    with_landmarks,
)
from eigenlens.ops.pixels._resize import cast_pixels
from eigenlens.ops.pixels._views import Pyramid

SURE_SCORE = 1 / (1 + math.exp(-SURE))
"""A `Detection`'s strength is its score over this."""
# Log odds. A search tries thousands of places, so a look at just one can ask for much less.
_FAINT, _FAINT_AT_ONE_PLACE = -1.0, -2.0
_USUAL_PLACES = 300
_SIZE_ERROR = 0.8  # a face of the smallest size may be measured as this share of it
UNMOVED = np.zeros(4)


class Detection(NamedTuple):
    """A face as a square from brow to chin, in pixels of the image.

    Attributes
    ----------
    x, y : float
        The centre.
    side : float
    angle : float
        The head's clockwise tilt, in radians.
    strength : float
        1 or more for a sure face, and less for a doubtful one.
    landmarks : array, shape (n_points, 2), optional

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> step = el.FaceCrop(True, detector=lambda image: [el.Detection(50, 50, 40)])
    >>> step.fit([np.eye(100)]).find(np.eye(100))[0].box
    Box(x=30, y=30, width=40, height=40)
    """

    x: float
    y: float
    side: float
    angle: float = 0
    strength: float = 1
    landmarks: Array | None = None


Detector: TypeAlias = Callable[[Array], list[Detection]]
"""Takes a uint8 image, and gives its faces with the main one first."""


def check_min_face(min_face: Any) -> None:
    if min_face is not None:
        check_whole("min_face", min_face, 12, 100_000)


def smallest_face(shape: tuple[int, ...], min_face: int | None, shrunk: int = 1) -> float:
    """In pixels of an image that is ``shrunk`` times smaller than the user's picture."""
    return max(min_face / shrunk, 12) if min_face else max(24, min(shape) / 64)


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


class Frame(NamedTuple):
    """A crop's width, height and shift downwards, in sides of the face's square, and its pixels."""

    width: float
    height: float
    down: float
    columns: int


ALIGNED = Frame(1.18, 1.18, 0.04, 160)
"""What `FaceEmbedding` was trained on. The face takes 0.7 of the side."""


def cutter(image: Array, square: Detection, frame: Frame) -> Callable[[Array], Array]:
    """Cuts the face out, nudged as for `Region.recut`."""
    from eigenlens.ops.pixels._views import Surroundings

    (width, height, down, columns), dtype = frame, image.dtype

    def place(nudge: Array) -> tuple[float, float, float, float]:
        x, y, side, angle = nudge * [square.side, square.side, square.side, 1] + square[:4]
        x, y = x - math.sin(angle) * down * side, y + math.cos(angle) * down * side
        return x, y, width * side / columns, angle

    around = Surroundings(image, *place(UNMOVED)[:3], (round(columns * height / width), columns))
    return lambda nudge: cast_pixels(around.view(*place(nudge)), dtype)


_MOST_PICTURES = 50_000  # at about 2 kB each
_found: ContextVar[dict[Hashable, list[Detection]] | None] = ContextVar("found", default=None)


@contextmanager
def recalling_faces() -> Iterator[None]:
    token = _found.set({})
    try:
        yield
    finally:
        _found.reset(token)


def recall(pixels: Array, search: Hashable, find: Callable[[], list[Detection]]) -> list[Detection]:
    """``find()``, or what it gave for the same pixels and ``search`` in this job."""
    if (found := _found.get()) is None:
        return find()
    key = hashlib.sha256(np.ascontiguousarray(pixels).data).digest(), pixels.shape, search
    if (faces := found.get(key)) is None:
        faces = find()
        if len(found) < _MOST_PICTURES:
            found[key] = faces
    return faces
