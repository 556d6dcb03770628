"""The part of a picture that gets an answer."""

from collections.abc import Callable
from typing import NamedTuple

from eigenlens._types import Array, Size
from eigenlens.faces._detection import Detection

UNCLEAR = "the face is unclear"


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


def box_of(face: Detection, shape: tuple[int, ...]) -> Box:
    left, right = (round(min(max(face.x + half * face.side, 0), shape[1])) for half in (-0.5, 0.5))
    top, bottom = (round(min(max(face.y + half * face.side, 0), shape[0])) for half in (-0.5, 0.5))
    return Box(left, top, right - left, bottom - top)


class Overview(NamedTuple):
    """What tells the copies of a face."""

    face: Array  # its thumbnail
    whole: Array  # its picture's
    size: Size  # the picture's width and height


class Region(NamedTuple):
    """A face, or a whole picture. A picture that has neither gives one without a crop."""

    crop: Array | None
    box: Box | None = None  # None where the whole picture is the crop
    landmarks: Array | None = None  # (n_points, 2) as x and y, if the detector gives any
    fault: str | None = None  # why it can neither be learned nor be named, as `Answer.reason`
    remark: str | None = None  # a doubt, or the message of an error
    # Set where the training crops were cut by other means, so that no one framing matches them
    # all. It cuts again, moved across and down and enlarged by shares of the face's side, and
    # turned by radians.
    recut: Callable[[Array], Array] | None = None
    n_faces: int = 0  # that were detected in its picture
    overview: Overview | None = None  # if the intake was asked for it
