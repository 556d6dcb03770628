"""Finds the faces of a picture, and cuts them out upright.

The detector is imported where it is used, so a model that finds no faces need not wait for Numba.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eigenlens._answer import Box
from eigenlens._machine import map_parallel
from eigenlens._messages import option
from eigenlens._settings import check_whole
from eigenlens._types import Array
from eigenlens.model._intake import Region, cached_search
from eigenlens.ops.pixels._picture import Picture
from eigenlens.ops.pixels._resize import cast_pixels

DETECTOR_WEIGHTS = "scan-1", "check-1", "landmarks-1"
SURE_SCORE = 1 / (1 + math.exp(-3))
"""A `Detection`'s strength is its score over this."""
UNCLEAR = "the face is unclear"
UNMOVED = np.zeros(4)
# A cut can be moved across and down and enlarged, by shares of the face's side, and turned.
_NUDGES = np.diag([0.06, 0.06, 0.08, 0.1])
_SMALLEST_UNASKED = 18  # pixels; below this, blurred specks begin to pass for faces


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


type Detector = Callable[[Array], list[Detection]]
"""Takes a uint8 image, and gives its faces with the main one first."""


class Frame(NamedTuple):
    """A crop's width, height and shift downwards, in sides of the face's square, and its pixels."""

    width: float
    height: float
    down: float
    columns: int


ALIGNED = Frame(1.18, 1.18, 0.04, 160)
"""What `FaceEmbedding` was trained on. The face takes 0.7 of the side."""


@dataclass(frozen=True, eq=False)
class AlignedFace(Picture):
    """A face that was found earlier and cut to `ALIGNED`, given in the place of its photo."""

    is_region = True
    box: Box | None
    landmarks: Array | None
    score: float | None


def check_min_face(min_face: Any) -> None:
    if min_face is not None:
        check_whole(option("min_face"), min_face, 12, 100_000)


def cutter(picture: Picture, square: Detection, frame: Frame) -> Callable[[Array], Picture]:
    """A function that cuts the face out, moved by a sum of `_NUDGES`."""
    from eigenlens.ops.pixels._views import Surroundings

    width, height, down, columns = frame
    shape, pixels = (round(columns * height / width), columns), picture.pixels

    def place(nudge: Array) -> tuple[float, float, float, float]:
        x, y, side, angle = nudge * [square.side, square.side, square.side, 1] + square[:4]
        x, y = x - math.sin(angle) * down * side, y + math.cos(angle) * down * side
        return x, y, width * side / columns, angle

    channels = [pixels] if pixels.ndim == 2 else np.moveaxis(pixels, 2, 0)
    parts = [Surroundings(channel, *place(UNMOVED)[:3], shape) for channel in channels]

    def cut(nudge: Array) -> Picture:
        views = [cast_pixels(part.view(*place(nudge)), pixels.dtype) for part in parts]
        crop = np.dstack(views) if views[1:] else views[0]
        return Picture(crop, picture.black_and_white, shape)

    return cut


def _best_cut(cut: Callable[[Array], Picture], score: Callable[[list[Picture]], Array]) -> Picture:
    """Climbs to the best score by a nudge each way on each axis, twice over."""
    place, crop = (0.0,) * len(_NUDGES), cut(UNMOVED)
    scores = {place: score([crop])[0]}
    for nudge in (*_NUDGES, *_NUDGES):
        beside = (tuple((place + sign * nudge).round(6).tolist()) for sign in (-1, 1))
        if new := [other for other in beside if other not in scores]:
            crops = [cut(np.array(other)) for other in new]
            scores.update(zip(new, score(crops), strict=True))
            place = max(scores, key=scores.__getitem__)
            crop = crops[new.index(place)] if place in new else crop
    return crop


def _box(face: Detection, picture: Picture) -> Box:
    """In pixels of the user's picture, and cut at its edges."""
    corners = np.add([face.x, face.y], [[-face.side / 2], [face.side / 2]])
    start, end = np.rint(corners.clip(0, picture.pixels.shape[1::-1]))
    return Box(*np.rint([start, end - start] * picture.scale).astype(int).ravel().tolist())


def _remark(faces: list[Detection], index: int) -> str | None:
    if faces[index].strength < 1:
        return UNCLEAR
    if not index and any(other.side > 0.8 * faces[0].side for other in faces[1:]):
        return f"{len(faces)} faces; took the most prominent"
    return None


@dataclass(frozen=True)
class FaceFinder:
    """The search behind `FaceCrop`, `find_faces` and `verify`."""

    min_face: int | None = None
    frame: Frame = ALIGNED
    halved: bool = False  # whether the default for ``min_face`` is
    detector: Detector | None = None

    def smallest(self, picture: Picture) -> float:
        """The side of the smallest face to look for, in the pixels at hand."""
        if self.min_face:
            return max(self.min_face / float(picture.scale.max()), 12)
        usual = max(24, min(picture.pixels.shape[:2]) / 64)
        return max(usual / 2, _SMALLEST_UNASKED) if self.halved else usual

    def detect(self, picture: Picture, smallest: float, faint: bool = False) -> list[Detection]:
        from eigenlens.faces._detector import detect_faces

        pixels = picture.grey().to_depth().pixels
        if self.detector:
            return self.detector(pixels)
        search = partial(detect_faces, pixels, smallest, faint=faint)
        return cached_search(pixels, (smallest, faint), search)

    def square(self, face: Detection) -> Detection:
        from eigenlens.faces._detector import squared

        return face if self.detector else squared(face)

    def prepare(self, picture: Picture) -> Picture:
        return picture.to_depth() if self.frame is ALIGNED else picture.without_stuck_pixels()

    def find(
        self,
        picture: Picture,
        only: int | None = None,
        score: Callable[[list[Picture]], Array] | None = None,
    ) -> list[Region]:
        """As `Finder.find`. With ``score``, each face is framed as suits the model best."""
        if isinstance(picture, AlignedFace):
            plain = Picture.of(picture.pixels)
            found = [] if self.frame is ALIGNED else self.find(plain, 0, score)
            region = found[0] if found else Region(plain)
            return [Region(region.picture, picture.box, picture.landmarks, picture.score, 1)]
        picture = self.prepare(picture)
        faces = self.detect(picture, self.smallest(picture))

        def region_of(index: int) -> Region:
            cut = cutter(picture, self.square(face := faces[index]), self.frame)
            return Region(
                _best_cut(cut, score) if score else cut(UNMOVED),
                _box(face, picture),
                None if face.landmarks is None else face.landmarks * picture.scale,
                face.strength * SURE_SCORE,
                len(faces),
                remark=_remark(faces, index),
            )

        return map_parallel(region_of, [i for i in range(len(faces)) if only in (None, i)])

    def regions(self, picture: Picture, only: int | None) -> list[Region]:
        """`find` for an `Intake`."""
        return self.find(picture, only) or [Region(None, fault="no face")]
