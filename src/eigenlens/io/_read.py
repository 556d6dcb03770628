"""The one image reader."""

import io
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from eigenlens._files import PathLike, as_several
from eigenlens._machine import map_parallel, spans
from eigenlens._messages import note
from eigenlens._settings import check_pair
from eigenlens._types import Array, Size
from eigenlens.io._bands import flatten, luma
from eigenlens.io._decode import Decoded, decode, orientation_of, upright
from eigenlens.io._open import MAX_PIXELS, Opened, naming_errors, open_picture
from eigenlens.ops._arrays import as_image, as_pixels
from eigenlens.ops.pixels._depth import as_8_bit, as_16_bit, grey_range, to_depth
from eigenlens.ops.pixels._resize import MAX_SIDE, resize, resize_picture


class Seen(NamedTuple):
    pixels: Array
    shrunk: int = 1  # the side of one of these, in pixels of the picture itself

    @property
    def size(self) -> Size:
        """The picture's own width and height."""
        return self.shrunk * self.pixels.shape[1], self.shrunk * len(self.pixels)


def _is_deep(picture: Image.Image) -> bool:
    return picture.mode[0] in "IF"


def _opaque(picture: Image.Image) -> Image.Image:
    if picture.mode == "LAB":
        return picture.getchannel("L")
    if not picture.has_transparency_data:
        return picture
    own = picture.convert("LA") if picture.mode == "La" else picture
    return Image.alpha_composite(Image.new("RGBA", own.size, "white"), own.convert("RGBA"))


def _grey(decoded: Decoded) -> Array:
    """With the file's own values: to scale each alone would part the files of one camera."""
    if isinstance(decoded, Image.Image) and not _is_deep(decoded):
        picture = _opaque(decoded)
        return np.array(picture if picture.mode == "L" else picture.convert("L"))
    values = np.array(decoded) if isinstance(decoded, Image.Image) else decoded
    if values.dtype.kind == "i" and values.itemsize <= 2 and values.min() >= 0:
        values = values.astype(np.uint16)
    return as_image(luma(values))


def _whole(grey: Array) -> Array:
    return grey if grey.dtype.kind == "u" else as_16_bit(grey)


def _least(size: Size | None) -> Size | None:
    """The longer side counts for both, since EXIF may yet swap them."""
    return size and (max(size), max(size))


def _see(opened: Opened, shrink_to: Size | None = None) -> Seen:
    width, height = opened.picture.size if opened.picture else (0, 0)
    if width * height <= MAX_PIXELS or (shrink_to and 2 * max(shrink_to) <= min(width, height)):
        return Seen(_grey(decode(opened, "L", _least(shrink_to))))
    note(f"{opened.name}: has over {MAX_PIXELS:,} pixels; read it at half its size.")
    return Seen(_grey(decode(opened, "L", (width // 2, height // 2))), 2)


def _read_resized(paths: Sequence[PathLike], size: Size) -> list[Array]:
    """Headers are parsed in Python, so threads would only queue for the GIL: they just decode."""

    def read(opened: Opened) -> Array:
        with naming_errors(opened.name), ExitStack() as pixels_held:
            if opened.picture:
                pixels_held.callback(opened.picture.close)
            decoded = decode(opened, "L", _least(size))
            if (
                isinstance(decoded, Image.Image)
                and decoded.mode == "L"
                and _opaque(decoded) is decoded
            ):
                return np.asarray(resize_picture(decoded, size))  # spares two large copies
            return resize(_whole(_grey(decoded)), size)

    with ExitStack() as stack:
        return map_parallel(read, [stack.enter_context(open_picture(path)) for path in paths])


def read_image(path: PathLike | BinaryIO, *, shrink_to: Size | None = None) -> Array:
    """Read an image file as upright grey pixels.

    The format comes from the content, not the name: JPEG, PNG, TIFF, GIF, WebP, BMP, PNM, AVIF,
    JPEG 2000, Sun raster, and HEIC with the extra ``heic``. EXIF orientation is applied, a
    transparent background is white, and of several frames the first is read, with a note. A JPEG
    of over 175 megapixels comes at half its size.

    Parameters
    ----------
    path : path or binary file
    shrink_to : (height, width), optional
        The least size that the caller needs. A JPEG is then decoded at a half, a quarter or an
        eighth of its size, which is faster, as long as this much remains.

    Returns
    -------
    array, shape (height, width)
        uint8, or uint16 for a file of more than 8 bits.

    Raises
    ------
    InputError
        If the file is missing, empty, cut short, a camera's raw file, or too large.

    Examples
    --------
    >>> import io, eigenlens as el
    >>> el.read_image(io.BytesIO(b"P2 2 1 255 0 200"))
    array([[  0, 200]], dtype=uint8)
    """
    with open_picture(path) as opened:
        return _whole(_see(opened, shrink_to).pixels)


def see(photo: Any) -> Seen:
    """A path, a PIL image, or an array with or without channels, as upright grey pixels."""
    if isinstance(photo, Seen):
        return photo
    if isinstance(photo, str | os.PathLike | io.BytesIO):
        with open_picture(photo) as opened:
            return _see(opened)
    if isinstance(photo, Image.Image):
        with naming_errors(getattr(photo, "filename", "") or "The image"):
            return Seen(_grey(upright(photo, orientation_of(photo))))
    pixels = as_pixels(photo)
    has_bands = pixels.ndim == 3 and pixels.shape[2] <= 4 and pixels.size
    return Seen(as_image(luma(flatten(pixels)) if has_bands else pixels))


def as_grey(photo: Any) -> Array:
    return see(photo).pixels


def read_colour(path: PathLike | BinaryIO, *, shrink_to: Size | None = None) -> Image.Image:
    """The upright picture in RGB, for showing to people."""
    with open_picture(path) as opened:
        decoded = decode(opened, None, _least(shrink_to))
        if isinstance(decoded, Image.Image) and not _is_deep(decoded):
            return _opaque(decoded).convert("RGB")
        return Image.fromarray(as_8_bit(as_pixels(decoded))).convert("RGB")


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
