"""Brings images to one size."""

from typing import Any

import numpy as np
from PIL import Image

from eigenlens._types import Array, Size

MAX_SIDE = 4096


def cast_pixels(values: Array, dtype: Any) -> Array:
    """Convert to ``dtype``, rounding and clipping if it is an integer type."""
    if values.dtype != dtype and np.dtype(dtype).kind == "u":
        values = np.clip(np.rint(values), 0, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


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
