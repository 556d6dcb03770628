"""Turns the bands of a decoded picture, of any depth, into grey."""

import numpy as np
from PIL import Image

from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.pixels._depth import grey_range, white_above
from eigenlens.ops.pixels._resize import cast_pixels

_LUMA = 0.299, 0.587, 0.114  # as Pillow's
_PIXELS_AT_ONCE = 1 << 20


def _is_mask(band: Array, colours: Array) -> bool:
    """Transparency is mostly all or nothing, where near-infrared is one more picture."""
    shown = np.count_nonzero(band)
    mostly_opaque = 0 < shown <= 2 * np.count_nonzero(band == band.max())
    return bool(mostly_opaque or (shown and (colours == colours[0, 0]).all()))


def flatten(bands: Array, *, surely_alpha: bool = False, premultiplied: bool = False) -> Array:
    """``(height, width, bands)`` as grey or RGB, with any transparency shown against white."""
    colours = bands[..., :3] if bands.shape[2] > 2 else bands[..., 0]
    extra = bands[..., -1]
    if bands.shape[2] not in (2, 4) or not (surely_alpha or _is_mask(extra, colours)):
        return colours
    if extra.min() == extra.max() > 0 and not surely_alpha:
        return colours
    opaque = white_above(extra.max(), extra.dtype) if surely_alpha else extra.max()
    cover = np.minimum(extra.astype(working_float(extra.dtype)) / opaque, 1)
    cover = cover[..., None] if colours.ndim == 3 else cover
    # What is hidden may hold any values, so it has no say in what white is.
    white = grey_range(np.where(cover > 0, colours, 0))[1]
    shown = colours if premultiplied else colours * cover
    return cast_pixels(shown + white * (1 - cover), colours.dtype)


def luma(colours: Array) -> Array:
    """Grey or RGB as grey, in the same type if that is unsigned."""
    if colours.ndim == 2:
        return colours
    whole = colours.dtype.kind == "u"
    grey = np.empty(colours.shape[:2], colours.dtype if whole else working_float(colours.dtype))
    for rows in spans(len(grey), _PIXELS_AT_ONCE // grey.shape[1]):
        if colours.dtype == np.uint8:
            grey[rows] = Image.fromarray(colours[rows]).convert("L")
        else:
            bands = np.moveaxis(colours[rows].astype(working_float(colours.dtype)), 2, 0)
            grey[rows] = cast_pixels(
                np.sum([w * b for w, b in zip(_LUMA, bands, strict=True)], 0), grey.dtype
            )
    return grey
