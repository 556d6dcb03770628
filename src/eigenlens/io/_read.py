"""The one image reader."""

import io
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from eigenlens._files import PathLike, as_several
from eigenlens._machine import map_parallel, spans
from eigenlens._messages import note
from eigenlens._settings import check_pair
from eigenlens._types import Array, Size
from eigenlens.io._decode import Decoded, decode, orientation_of, upright
from eigenlens.io._open import MAX_PIXELS, Opened, naming_errors, open_picture
from eigenlens.ops.pixels._depth import as_16_bit, grey_range, to_depth
from eigenlens.ops.pixels._picture import Picture, flatten
from eigenlens.ops.pixels._resize import MAX_SIDE, resize, resize_picture

ENCODED: Any = str, os.PathLike, bytes, bytearray, memoryview, io.IOBase, Image.Image, Picture
"""All that stands for a picture, but an array."""


def _pixels(decoded: Decoded, colour: bool) -> Array:
    """With the file's own values: to scale each alone would part the files of one camera."""
    if isinstance(decoded, Image.Image) and decoded.mode[0] not in "IF":
        if decoded.mode == "LAB":
            return np.array(decoded.getchannel("L"))
        is_grey = Image.getmodebase(decoded.mode) == "L"
        if decoded.has_transparency_data:
            return flatten(np.array(decoded.convert("LA" if is_grey else "RGBA")))
        mode = "RGB" if colour and not is_grey else "L"
        return np.array(decoded if decoded.mode == mode else decoded.convert(mode))
    values = np.array(decoded) if isinstance(decoded, Image.Image) else decoded
    if values.dtype.kind == "i" and values.itemsize <= 2 and values.min() >= 0:
        return values.astype(np.uint16)
    return values


def _unsigned(picture: Picture) -> Array:
    grey = picture.grey().pixels
    return grey if grey.dtype.kind == "u" else as_16_bit(grey)


def _decode_file(opened: Opened, colour: bool, shrink_to: Size | None = None) -> Picture:
    width, height = opened.picture.size if opened.picture else (0, 0)
    # The longer side counts for both, since EXIF may yet swap them.
    least = shrink_to and (max(shrink_to), max(shrink_to))
    halved = width * height > MAX_PIXELS and not (least and 2 * least[0] <= min(width, height))
    if halved:
        note(f"{opened.name}: has over {MAX_PIXELS:,} pixels; read it at half its size.")
        least = width // 2, height // 2
    picture = Picture.of(_pixels(decode(opened, None if colour else "L", least), colour))
    return replace(picture, size=(2 * picture.size[0], 2 * picture.size[1])) if halved else picture


def decode_picture(given: Any, colour: bool = False) -> Picture:
    """A file, its bytes, a PIL image or an array as an upright picture.

    Without ``colour`` it is grey, which a JPEG gives much faster.
    """
    given = getattr(given, "picture", given)  # a region that was found earlier
    if isinstance(given, Image.Image):
        with naming_errors(getattr(given, "filename", "") or "The image"):
            given = _pixels(upright(given, orientation_of(given)), colour)
    elif isinstance(given, ENCODED) and not isinstance(given, Picture):
        with open_picture(given) as opened:
            given = _decode_file(opened, colour)
    return Picture.of(given) if colour else Picture.of(given).grey()


def _read_resized(paths: Sequence[PathLike], size: Size) -> list[Array]:
    """Headers are parsed in Python, so threads would only queue for the GIL: they just decode."""

    def read(opened: Opened) -> Array:
        with naming_errors(opened.name), ExitStack() as pixels_held:
            if opened.picture:
                pixels_held.callback(opened.picture.close)
            decoded = decode(opened, "L", (max(size), max(size)))
            is_plain = getattr(decoded, "mode", "") == "L"
            if is_plain and isinstance(decoded, Image.Image) and not decoded.has_transparency_data:
                return np.asarray(resize_picture(decoded, size))  # spares two large copies
            return resize(_unsigned(Picture.of(_pixels(decoded, False))), size)

    with ExitStack() as stack:
        return map_parallel(read, [stack.enter_context(open_picture(path)) for path in paths])


def read_image(path: PathLike | BinaryIO | bytes, *, shrink_to: Size | None = None) -> Array:
    """Read an image file as upright grey pixels.

    The format comes from the content, not the name: JPEG, PNG, TIFF, GIF, WebP, BMP, PNM, AVIF,
    JPEG 2000, Sun raster, and HEIC with the extra ``heic``. EXIF orientation is applied, a
    transparent background is white, and of several frames the first is read, with a note. A JPEG
    of over 175 megapixels comes at half its size.

    Parameters
    ----------
    path : path, binary file or bytes
    shrink_to : (height, width), optional
        The least size that the caller needs. A JPEG is then decoded at a half, a quarter or an
        eighth of its size, which is faster, as long as this much remains.

    Returns
    -------
    array, shape (height, width)
        uint8, or uint16 for a file of more than 8 bits.

    Raises
    ------
    MissingFileError, DamagedFileError, InputError
        If the file is missing; empty or cut short; a camera's raw file, or too large.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.read_image(b"P2 2 1 255 0 200")
    array([[  0, 200]], dtype=uint8)
    """
    with open_picture(path) as opened:
        return _unsigned(_decode_file(opened, False, shrink_to))


def read_colour(path: PathLike | BinaryIO | bytes, *, shrink_to: Size | None = None) -> Image.Image:
    """The upright picture in RGB, for showing to people."""
    with open_picture(path) as opened:
        decoded = decode(opened, None, shrink_to and (max(shrink_to), max(shrink_to)))
        return Image.fromarray(Picture.of(_pixels(decoded, True)).to_depth().pixels).convert("RGB")


def read_images(paths: PathLike | Iterable[PathLike], size: int | Size) -> Array:
    """Read image files on several threads, into one stack of a given size.

    Large JPEGs are decoded smaller, so pixels differ a little from a resized `read_image`.

    Parameters
    ----------
    paths : path or list of paths
    size : int or (height, width)

    Returns
    -------
    array, shape (n_images, height, width)
        uint8, or uint16 if any file is.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.read_images((sample_folder / "test/brick").iterdir(), 32).shape
    (8, 32, 32)
    """
    shape = check_pair("size", size, MAX_SIDE)
    listed = as_several(paths)
    images = [i for part in spans(len(listed), 64) for i in _read_resized(listed[part], shape)]
    dtype = np.result_type(np.uint8, *{image.dtype for image in images})
    white = max((grey_range(image)[1] for image in images if image.dtype == dtype), default=0)
    alike = [image if image.dtype == dtype else to_depth(image, dtype, white) for image in images]
    return np.array(alike, dtype).reshape(-1, *shape)
