"""The seam between a face detector and the rest."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from eigenlens._settings import check_whole
from eigenlens._types import Array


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
