"""Cuts a face out of a picture, upright."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.faces._detection import Detection
from eigenlens.ops.pixels._resize import cast_pixels

UNMOVED = np.zeros(4)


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
    from eigenlens.ops.pixels._views import Surroundings  # a step that is off needs no Numba

    (width, height, down, columns), dtype = frame, image.dtype

    def place(nudge: Array) -> tuple[float, float, float, float]:
        x, y, side, angle = nudge * [square.side, square.side, square.side, 1] + square[:4]
        x, y = x - math.sin(angle) * down * side, y + math.cos(angle) * down * side
        return x, y, width * side / columns, angle

    around = Surroundings(image, *place(UNMOVED)[:3], (round(columns * height / width), columns))
    return lambda nudge: cast_pixels(around.view(*place(nudge)), dtype)
