"""Which values are black and white in an image, and conversion between depths.

Only uint8 says so by its type. Cameras put 8 to 14 bits in wider types, unscaled, and leave the
odd pixel stuck at an extreme. So the values decide, and never the few most extreme ones.
"""

import math
from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.ops._arrays import working_float
from eigenlens.ops.pixels._resize import cast_pixels

_SAMPLE = 1 << 16  # pixels
_OVERSHOOT = 1.1  # filters exceed white a little


def levels(image: Array) -> tuple[float, float]:
    """The darkest and the brightest value, but for a thousandth of the pixels at each end."""
    step = max(math.isqrt(image.size // _SAMPLE), 1) | 1  # odd, to meet every colour of a mosaic
    values = np.sort(image[::step, ::step], None)
    strays = min(max(len(values) // 1000, 8), len(values) // 32)
    low, high = values[strays], values[-1 - strays]
    if low == high == 0:  # then the few are all that there is to see
        low, high = image.min(), image.max()
    return float(low), float(high)


def white_above(level: float, dtype: Any) -> float:
    """The top of the fewest of 8, 10, 12, 14, 16... bits that hold this level. For floats, or 1."""
    white = int(4 ** min(math.ceil(math.log(max(level / _OVERSHOOT, 255), 4)), 32) - 1)
    if np.dtype(dtype).kind == "u":
        return min(white, np.iinfo(dtype).max)
    if 0 < level < 1 / 255:  # in some unit, since it would be black on any scale
        return level
    return 1 if level <= 2 else white


def is_signed(low: float, high: float) -> bool:
    return low < -0.1 * abs(high)


def grey_range(image: Array) -> tuple[float, float]:
    """Black and white. A clearly signed image, such as a standardised one, spans its own range."""
    if image.dtype == np.uint8:
        return 0, 255
    low, high = levels(image)
    if is_signed(low, high):
        return low, high if high > low else low + 1
    return 0, white_above(high, image.dtype)


def without_stuck_pixels(image: Array) -> Array:
    """Clip the few values that lie a whole range beyond black or white."""
    if image.dtype == np.uint8:
        return image
    black, white = grey_range(image)
    low, high = 2 * black - white, 2 * max(white, 2) - black
    if low <= float(image.min()) and float(image.max()) <= high:
        return image
    stuck = (image < np.float64(low)) | (image > np.float64(high))
    return np.where(
        stuck, cast_pixels(np.clip(image, np.float64(black), white), image.dtype), image
    )


def to_depth(image: Array, dtype: Any, white: float) -> Array:
    """Convert an image to a type and a scale, so that white stays white."""
    if image.dtype == np.uint8 == np.dtype(dtype):
        return image
    image = without_stuck_pixels(image)
    low, high = np.array(grey_range(image), working_float(dtype))
    return cast_pixels((image - low) * (white / (high - low)), dtype)


def as_8_bit(image: Array) -> Array:
    return to_depth(image, np.uint8, 255)


def as_8_bit_floats(stack: Array) -> Array:
    """float32 from 0 to about 255, whatever each image's depth."""
    if stack.dtype == np.uint8:
        return stack.astype(np.float32)
    return np.maximum([to_depth(image, np.float32, 255) for image in stack], 0)


def as_16_bit(values: Array) -> Array:
    """Floats, and signed or wide integers. Whatever fills 10 to 16 bits keeps its values."""
    values = without_stuck_pixels(values.astype(working_float(values.dtype), copy=False))
    black, white = grey_range(values)
    if white > 255 and not black:
        white = max(white, 65535) if values.max() > 510 else 255
    black, white = min(black, float(values.min())), max(white, float(values.max()))
    return cast_pixels((values - black) * (65535 / (white - black)), np.uint16)
