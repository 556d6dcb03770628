"""A picture: its grey or colour pixels, with what is black and white in them.

Only uint8 says so by its type. Cameras put 8 to 16 bits in wider types, unscaled, and leave the
odd pixel stuck at an extreme. So there is one rule: white is the top of the fewest bits that hold
an image's highlights and 255 of its grey steps.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from eigenlens._machine import spans
from eigenlens._messages import InputError
from eigenlens._types import Array, Size
from eigenlens.ops._arrays import as_images, as_pixels, working_float
from eigenlens.ops.pixels._resize import cast_pixels

_SAMPLE = 1 << 16  # pixels
_OVERSHOOT = 1.1  # filters exceed white a little
_LUMA = 0.299, 0.587, 0.114  # as Pillow's
_PIXELS_AT_ONCE = 1 << 20


def _sorted_sample(image: Array) -> Array:
    """Without a thousandth of the pixels at each end, which may be stuck."""
    step = max(math.isqrt(image.size // _SAMPLE), 1) | 1  # odd, to meet every colour of a mosaic
    by_counting = image.dtype == np.uint8  # which NumPy's stable sort does, many times as fast
    values = np.sort(image[::step, ::step], None, "stable" if by_counting else None)
    strays = min(max(len(values) // 1000, 8), len(values) // 32)
    kept = values[strays : len(values) - strays]
    # On pure black, those few pixels are all that there is to see.
    return kept if kept[0] or kept[-1] else np.array([image.min(), image.max()])


def _grey_step(values: Array) -> float:
    """The spacing of sorted values if it is regular, as in 8 bits that were multiplied; else 0."""
    gaps = np.diff(values)
    if len(gaps := gaps[gaps > 0].astype(float)) <= 5:
        return 0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.mean(np.abs(multiples - multiples.round()) < 0.1) > 0.9 else 0


def is_signed(low: float, high: float) -> bool:
    return low < -0.1 * abs(high)


def grey_range(image: Array) -> tuple[float, float]:
    """Black and white. A clearly signed image, such as a standardised one, spans its own range."""
    return (0, 255) if image.dtype == np.uint8 else _range_of(_sorted_sample(image))


def _range_of(values: Array) -> tuple[float, float]:
    low, high = float(values[0]), float(values[-1])
    if is_signed(low, high):
        return low, high if high > low else low + 1
    if values.dtype.kind == "f" and high <= 2:
        return 0, high if 0 < high < 1 / 255 else 1  # so little is in some unit, and is not black
    held = max(high / _OVERSHOOT, 255 * _grey_step(values) / _OVERSHOOT, 255)
    n_bits = min(math.ceil(math.log2(held)), 16 if values.dtype == np.uint16 else 64)
    return 0, 2**n_bits - 1


def without_stuck_pixels(image: Array, black_and_white: tuple[float, float] | None = None) -> Array:
    """Clip the few values that lie a whole range beyond black or white."""
    if image.dtype == np.uint8:
        return image
    black, white = black_and_white or grey_range(image)
    low, high = 2 * black - white, 2 * max(white, 2) - black
    if low <= float(image.min()) and float(image.max()) <= high:
        return image
    stuck = (image < np.float64(low)) | (image > np.float64(high))
    clipped = cast_pixels(np.clip(image, np.float64(black), white), image.dtype)
    return np.where(stuck, clipped, image)


def to_depth(
    image: Array, dtype: Any, white: float, black_and_white: tuple[float, float] | None = None
) -> Array:
    """Convert an image to a type and a scale, so that white stays white."""
    if image.dtype == np.uint8 == np.dtype(dtype):
        return image
    own = black_and_white or grey_range(image)
    low, high = np.array(own, working_float(dtype))
    return cast_pixels((without_stuck_pixels(image, own) - low) * (white / (high - low)), dtype)


def as_8_bit(image: Array) -> Array:
    return to_depth(image, np.uint8, 255)


def as_8_bit_floats(stack: Array) -> Array:
    """float32 from 0 to about 255, whatever each image's depth."""
    if stack.dtype == np.uint8:
        return stack.astype(np.float32)
    return np.maximum([to_depth(image, np.float32, 255) for image in stack], 0)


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

    is_region: ClassVar[bool] = False  # whether a finder cut it from another picture earlier
    pixels: Array  # (height, width) or (height, width, 3)
    known_range: tuple[float, float] | None  # black and white, once they were found
    size: Size  # of the user's own picture, which boxes refer to; these pixels may be fewer

    @staticmethod
    def of(image: Any) -> Picture:
        """From an array that is grey, or has grey, grey and alpha, RGB or RGBA as its last axis."""
        if isinstance(image, Picture):
            return image
        pixels = as_pixels(image)
        if not (pixels.size and (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4))):
            raise InputError(
                "Expected a grey image (height, width), or one with up to 4 channels last, "
                f"got shape {pixels.shape}."
            )
        pixels = np.ascontiguousarray(flatten(pixels)) if pixels.ndim == 3 else pixels
        return Picture(pixels, None, (len(pixels), pixels.shape[1]))

    @cached_property
    def _sample(self) -> Array:
        return _sorted_sample(self.pixels)

    @property
    def levels(self) -> tuple[float, float]:
        """Its shadows and highlights: the darkest and brightest values, less stuck pixels."""
        return float(self._sample[0]), float(self._sample[-1])

    @property
    def was_widened(self) -> bool:
        """Whether it is 8 bits that were multiplied, which shows its white however dark it is."""
        return _grey_step(self._sample) > 1.5

    @cached_property
    def black_and_white(self) -> tuple[float, float]:
        is_plain = self.pixels.dtype == np.uint8
        return self.known_range or ((0, 255) if is_plain else _range_of(self._sample))

    def with_pixels(self, pixels: Array, white: float | None = None) -> Self:
        """Other pixels of the same picture: on its scale, or from 0 to ``white``."""
        own = self.black_and_white if white is None else (0, white)
        return replace(self, pixels=pixels, known_range=own)

    @property
    def scale(self) -> Array:
        """The width and the height of a pixel, in pixels of the user's picture."""
        return np.asarray(np.divide(self.size, self.pixels.shape[:2])[::-1])

    def grey(self) -> Self:
        return self if self.pixels.ndim == 2 else self.with_pixels(luma(self.pixels))

    def without_stuck_pixels(self) -> Self:
        return self.with_pixels(without_stuck_pixels(self.pixels, self.black_and_white))

    def to_depth(self, dtype: Any = np.uint8, white: float = 255) -> Self:
        if self.pixels.dtype == np.uint8 == np.dtype(dtype):
            return self
        return self.with_pixels(to_depth(self.pixels, dtype, white, self.black_and_white), white)


def as_pictures(images: Any) -> list[Picture]:
    """Check a stack or a list of images, grey or in colour."""
    may_have_colour = isinstance(images, list | tuple) or getattr(images, "ndim", 0) in (1, 4)
    return list(map(Picture.of, images if may_have_colour and len(images) else as_images(images)))
