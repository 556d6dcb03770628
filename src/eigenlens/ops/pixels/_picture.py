"""A picture: its grey or colour pixels, with what is black and white in them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from eigenlens._machine import spans
from eigenlens._messages import InputError
from eigenlens._types import Array, Size
from eigenlens.ops._arrays import as_images, as_pixels, working_float
from eigenlens.ops.pixels._depth import (
    grey_range,
    original_values,
    to_depth,
    without_stuck_pixels,
)
from eigenlens.ops.pixels._resize import cast_pixels

_LUMA = 0.299, 0.587, 0.114  # as Pillow's
_PIXELS_AT_ONCE = 1 << 20


def flatten(bands: Array, *, premultiplied: bool = False) -> Array:
    """Grey or RGB from ``(height, width, bands)``. A second or fourth band is alpha.

    What is transparent is shown against white.
    """
    colours = bands[..., :3] if bands.shape[2] > 2 else bands[..., 0]
    if bands.shape[2] % 2:
        return colours
    alpha = bands[..., -1]
    if alpha.min() >= (opaque := grey_range(alpha.max(keepdims=True))[1]):
        return colours
    cover = np.minimum(alpha.astype(working_float(alpha.dtype)) / opaque, 1)
    cover = cover[..., None] if colours.ndim == 3 else cover
    # What is hidden may hold any values, so it has no say in what white is.
    white = grey_range(np.where(cover > 0, colours, 0))[1]
    shown = colours if premultiplied else colours * cover
    return cast_pixels(shown + white * (1 - cover), colours.dtype)


def luma(colours: Array) -> Array:
    """Grey or RGB as grey, in the same type."""
    if colours.ndim == 2:
        return colours
    grey = np.empty(colours.shape[:2], colours.dtype)
    for rows in spans(len(grey), _PIXELS_AT_ONCE // colours.shape[1]):
        if colours.dtype == np.uint8:
            grey[rows] = Image.fromarray(colours[rows]).convert("L")
        else:
            bands = np.moveaxis(colours[rows].astype(working_float(colours.dtype)), 2, 0)
            weighted = [weight * band for weight, band in zip(_LUMA, bands, strict=True)]
            grey[rows] = cast_pixels(np.sum(weighted, 0), grey.dtype)
    return grey


@dataclass(frozen=True, eq=False)
class Picture:
    """Black and white are found once, since a part of a picture says less of them than all."""

    pixels: Array  # (height, width) or (height, width, 3)
    black_and_white: tuple[float, float]
    size: Size  # of the user's own picture, which boxes refer to; these pixels may be fewer

    @staticmethod
    def of(image: Any) -> "Picture":
        """From an array that is grey, or has grey, grey and alpha, RGB or RGBA as its last axis."""
        if isinstance(image, Picture):
            return image
        pixels = as_pixels(original_values(image))
        if not (pixels.size and (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4))):
            raise InputError(
                "Expected a grey image (height, width), or one with up to 4 channels last, "
                f"got shape {pixels.shape}."
            )
        pixels = np.ascontiguousarray(flatten(pixels)) if pixels.ndim == 3 else pixels
        return Picture(pixels, grey_range(pixels), (len(pixels), pixels.shape[1]))

    @property
    def scale(self) -> Array:
        """The width and the height of a pixel, in pixels of the user's picture."""
        return np.asarray(np.divide(self.size, self.pixels.shape[:2])[::-1])

    def grey(self) -> Self:
        return self if self.pixels.ndim == 2 else replace(self, pixels=luma(self.pixels))

    def without_stuck_pixels(self) -> Self:
        return replace(self, pixels=without_stuck_pixels(self.pixels, self.black_and_white))

    def to_depth(self, dtype: Any = np.uint8, white: float = 255) -> Self:
        if self.pixels.dtype == np.uint8 == np.dtype(dtype):
            return self
        pixels = to_depth(self.pixels, dtype, white, self.black_and_white)
        return replace(self, pixels=pixels, black_and_white=(0, white))


def as_pictures(images: Any) -> list[Picture]:
    """Check a stack or a list of images, grey or in colour."""
    may_have_colour = isinstance(images, list | tuple) or getattr(images, "ndim", 0) in (1, 4)
    return list(map(Picture.of, images if may_have_colour and len(images) else as_images(images)))
