"""Values that follow an embedding where crops may be in harsh light.

Deep shadows mislead the landmarks, and a fixed grid needs none. In ordinary light it is much the
weaker, so each face also says how much its grid should count.
"""

import numpy as np

from eigenlens._types import Array, Images
from eigenlens.ops.patterns._face_features import GRID_SIZE, face_features
from eigenlens.ops.pixels._depth import as_8_bit_floats, without_stuck_pixels
from eigenlens.ops.pixels._resize import resize

_EVEN, _HARSH = 0.25, 0.65  # the spread of a face's coarse log brightness


def _middle(crop: Array, share: float) -> Array:
    top, left = (
        round(n * (1 - min(s, 1)) / 2)
        for n, s in zip(crop.shape, (1.25 * share, share), strict=True)
    )
    return crop[top : len(crop) - top, left : crop.shape[1] - left]


def grid_and_harshness(crops: Images, share: float) -> Array:
    """`face_features` of the middle ``share`` of each crop's width, then a number from 0 to 1."""
    middles = (without_stuck_pixels(_middle(crop, share)) for crop in crops)
    faces = np.concatenate([as_8_bit_floats(resize(m, GRID_SIZE)[None]) for m in middles])
    spreads = np.log(faces.reshape(len(faces), 5, 16, 4, 16).mean((2, 4)) + 4).std((1, 2))
    harshness = np.clip((spreads - _EVEN) / (_HARSH - _EVEN), 0, 1)
    return np.column_stack([face_features(faces), harshness])
