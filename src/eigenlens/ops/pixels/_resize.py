"""Brings images to one size and one scale of grey."""

from typing import Any

import numpy as np
from PIL import Image

from eigenlens._types import Array, Size
from eigenlens.ops._arrays import working_float

MAX_SIDE = 4096


def white_level(pixels: Array) -> int:
    """The value of white: set by an integer type, and for floats the least of 1, 255 and 65535
    that the values nearly fit. Filters overshoot white a little, hence the slack."""
    if pixels.dtype.kind == "u":
        return int(np.iinfo(pixels.dtype).max)
    brightest = pixels.max()
    return 1 if brightest <= 2 else 255 if brightest <= 510 else 65535


def own_white(image: Array) -> int:
    """`white_level` for one image. Cameras put 8, 10 and 12 bits in 16-bit files, unscaled."""
    if image.dtype != np.uint16:
        return white_level(image)
    brightest = image.max()
    return next(level for level in (255, 1023, 4095, 65535) if brightest <= level)


def cast_pixels(values: Array, dtype: Any) -> Array:
    """Convert to ``dtype``, rounding and clipping if it is an integer type."""
    if values.dtype != dtype and np.dtype(dtype).kind == "u":
        values = np.clip(np.rint(values), 0, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def _grey_range(image: Array) -> tuple[float, float]:
    """Black and white. A clearly signed image, such as a standardised one, spans its own range."""
    if image.dtype.kind == "f" and (low := float(image.min())) < -0.1 * abs(
        high := float(image.max())
    ):
        return low, high if high > low else low + 1
    return 0, own_white(image)


def to_depth(pixels: Array, dtype: Any, white: int) -> Array:
    """Convert an image to another type, so that white stays white."""
    if pixels.dtype.kind == np.dtype(dtype).kind == "f":
        # Floats have no set scale, so only a plain mismatch is put right.
        brightest = pixels.max()
        if pixels.min() < 0 or not (brightest > 16 * white or (white > 1 and brightest <= 1)):
            return pixels.astype(dtype, copy=False)
    elif pixels.dtype == dtype:
        return pixels
    low, high = np.array(_grey_range(pixels), working_float(dtype))
    return cast_pixels((pixels - low) * (white / (high - low)), dtype)


def as_8_bit_floats(stack: Array) -> Array:
    """float32 from 0 to about 255, whatever each image's depth."""
    low, high = np.array([_grey_range(image) for image in stack], np.float32).T[..., None, None]
    return np.asarray(np.maximum(stack - low, 0, dtype=np.float32) * (255 / (high - low)))


def to_picture(image: Array) -> Image.Image:
    """Pillow resamples 8-bit and float32 images."""
    return Image.fromarray(image if image.dtype == np.uint8 else image.astype(np.float32))


def resize_picture(picture: Image.Image, size: Size) -> Image.Image:
    return picture.resize((size[1], size[0]), Image.Resampling.BILINEAR)


def resize(image: Array, size: Size) -> Array:
    """Bilinear resampling that averages when it shrinks. The dtype stays."""
    if image.shape == size:
        return image
    return cast_pixels(np.asarray(resize_picture(to_picture(image), size)), image.dtype)


def fit_within(shape: tuple[int, ...], longest: int) -> Size:
    """``shape``, shrunk if need be until no side is longer than ``longest``."""
    scale = min(1.0, longest / max(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
