"""The part of a picture that gets an answer."""

from collections.abc import Callable
from typing import NamedTuple

from eigenlens._types import Array


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Region(NamedTuple):
    """A face, or a whole picture. A picture that has neither gives one without a crop."""

    crop: Array | None
    box: Box | None = None  # None where the whole picture is the crop
    landmarks: Array | None = None  # (n_points, 2) as x and y, if the detector gives any
    fault: str | None = None  # why it can neither be learned nor be named, as `Answer.reason`
    remark: str | None = None  # a doubt, or the message of an error
    # Set where the training crops were cut by other means, so that no one framing matches them
    # all. It cuts again, moved across and down and enlarged by these shares of the face's side.
    recut: Callable[[float, float, float], Array] | None = None
