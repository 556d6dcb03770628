"""A picture's colour as region covariances, at three scales."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from eigenlens._types import Array
from eigenlens.ops.pixels._picture import Picture

_N_LEVELS = 3
_CHANNELS = "brightness", "redblue", "green"
_MEASURES = [f"{channel}{kind}" for kind in ("", "slope", "curve") for channel in _CHANNELS]
_PAIRS = [*combinations_with_replacement(_MEASURES, 2)]
COLOUR_NAMES = [f"scale{2 << n}_colour_{a}_{b}" for n in range(_N_LEVELS) for a, b in _PAIRS]
COLOUR_NAMES += [f"mean_colour_{channel}" for channel in _CHANNELS[1:]]
HUE = slice(-2, None)
"""The columns of the mean colour."""

# The variances that rounding and compression may add or take, for a brightness of 1. JPEG and
# video keep little of the colour's finest detail, which is why the full size is not described.
_NOISE = np.diag(np.outer([1, 4, 16], [1e-5, 1e-4, 1e-4]).ravel())
_LOG_UNIT = 16  # brings the logarithms to about the spread of a pattern histogram
_TILE, _N_TILES = 128, 16


def has_colour(picture: Picture) -> bool:
    """A grey picture may well be saved as RGB."""
    return picture.pixels.ndim == 3 and bool((picture.pixels != picture.pixels[..., :1]).any())


def are_grey(values: Array) -> Array:
    """For each row of `colour_values`, whether its picture had no colour."""
    return np.asarray(~values[:, HUE].any(1))


def _tiles(pixels: Array) -> list[Array]:
    """All of a small picture. Of a large one, tiles that each have their own row and column."""
    height, width = pixels.shape[:2]
    if height * width <= _N_TILES * _TILE**2:
        return [pixels]
    tops, lefts = (np.linspace(0, max(n - _TILE, 0), _N_TILES, dtype=int) for n in (height, width))
    corners = zip(tops, lefts[5 * np.arange(_N_TILES) % _N_TILES], strict=True)
    return [pixels[top : top + _TILE, left : left + _TILE] for top, left in corners]


def colour_values(pictures: Sequence[Picture]) -> Array:
    """A row for each picture, in the order of `COLOUR_NAMES`. Exposure and depth do not count."""
    from eigenlens.kernels._colour import add_colour_moments  # a grey model need not load it

    moments = np.zeros((len(pictures), _N_LEVELS, 10, 10))
    for index, picture in enumerate(pictures):
        black, white = picture.black_and_white
        for tile in _tiles(picture.without_stuck_pixels().pixels):
            rgb = tile if tile.ndim == 3 else np.dstack([tile] * 3)
            rgb = rgb if rgb.dtype == np.uint8 else (rgb - black) * (255 / (white - black))
            add_colour_moments(np.ascontiguousarray(rgb, np.float32), moments[index])
    moments /= np.maximum(moments[..., 9:, 9:], 1)
    means = moments[..., :9, 9]
    brightness = np.maximum(means[:, 0, :1], 0) + 1
    covariances = moments[..., :9, :9] - means[..., None] * means[..., None, :]
    variances, axes = np.linalg.eigh(covariances / brightness[..., None, None] ** 2 + _NOISE, "U")
    # Between the matrices' logarithms, plain distances suit covariances.
    logs = (axes * np.log(np.maximum(variances, 1e-6))[..., None, :]) @ axes.mT
    upper = logs[..., *np.triu_indices(9)].reshape(len(pictures), -1) / _LOG_UNIT
    return np.hstack([upper, means[:, 0, 1:3] / brightness], dtype=np.float32)
