"""The one image reader."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from eigenlens._errors import InputError
from eigenlens._files import PathLike, file_error
from eigenlens._parallel import map_parallel, spans
from eigenlens._settings import check_pair
from eigenlens._types import Array, Size
from eigenlens.ops._arrays import as_image, as_pixels
from eigenlens.ops.pixels._resize import (
    MAX_SIDE,
    cast_pixels,
    resize,
    resize_picture,
    to_depth,
    white_level,
)

MAX_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses
_COMMON = ("JPEG", "PNG", "PPM", "BMP", "GIF")
# A fixed list, because some of Pillow's other plugins start outside programs.
_RARER = ("TIFF", "WEBP", "AVIF", "HEIF", "JPEG2000", "SUN")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")


class NotAnImageError(InputError):
    """The file does not begin as any supported image does."""


@cache
def _rarer_formats() -> tuple[str, ...]:
    Image.init()
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    return tuple(name for name in _RARER if name in Image.OPEN)


def _identify(file: BinaryIO, name: object) -> Image.Image:
    try:
        return Image.open(file, formats=_COMMON)
    except UnidentifiedImageError:
        pass  # only now is it worth loading the other plugins
    try:
        return Image.open(file, formats=_rarer_formats())
    except UnidentifiedImageError:
        file.seek(0)
        head = file.read(11)
    if head[4:] in _HEIF_BRANDS and "HEIF" not in _rarer_formats():
        raise InputError(f"{name}: reading HEIC needs the extra 'heic': pip install pillow-heif")
    cause = "not an image in a supported format, or its start is damaged" if head else "is empty"
    raise NotAnImageError(f"{name}: {cause}.")


def _open_file(source: PathLike | BinaryIO) -> AbstractContextManager[BinaryIO]:
    if not isinstance(source, str | os.PathLike):
        return nullcontext(source)
    # One read takes in a small file whole; every system call makes the threads swap the GIL.
    return open(source, "rb", 1 << 16)  # noqa: PTH123


@contextmanager
def _naming_errors(name: object) -> Iterator[None]:
    """Any failure in the block becomes an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        limit = f"{MAX_PIXELS:,} pixels"
        raise InputError(f"{name}: has more than the {limit} allowed. Shrink it first.") from None
    except Exception as error:  # decoders signal bad data with a dozen different types
        if isinstance(error, OSError) and error.errno:
            raise file_error(name, error) from None
        raise InputError(f"{name}: the image is cut short or damaged ({error}).") from None


@contextmanager
def open_picture(source: PathLike | BinaryIO) -> Iterator[Image.Image]:
    """Open without decoding."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "The image")
    with _naming_errors(name), _open_file(source) as file, _identify(file, name) as picture:
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield picture


def _stretch(values: Array) -> Array:
    """Floats and 32-bit integers as uint16, with 1, 255 or 65535 as white and nothing clipped."""
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite pixels")
    black = min(float(values.min()), 0)
    white = max(float(values.max()), white_level(values))
    return cast_pixels((values.astype(np.float64) - black) * (65535 / (white - black)), np.uint16)


def _grey(picture: Image.Image) -> Array:
    if picture.mode.startswith("I;16") or (picture.mode == "I" and picture.format != "TIFF"):
        return np.array(picture).astype(np.uint16, copy=False)
    if picture.mode in ("I", "F"):
        return _stretch(np.asarray(picture))
    if picture.has_transparency_data:
        backdrop = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(backdrop, picture.convert("RGBA"))
    if picture.mode != "L":
        picture = picture.getchannel("L") if picture.mode == "LAB" else picture.convert("L")
    return np.array(picture)


def _upright(picture: Image.Image, shrink_to: Size | None) -> Image.Image:
    """Decode, straight to grey and at a smaller size where the format allows."""
    # The longer side counts for both, since EXIF may yet swap them.
    picture.draft("L", (max(shrink_to),) * 2 if shrink_to else None)
    ImageOps.exif_transpose(picture, in_place=True)
    return picture


def _read_resized(paths: Sequence[PathLike], size: Size) -> list[Array]:
    """Headers are parsed in Python, so threads would only queue for the GIL: they just decode."""

    def decode(index: int) -> Array:
        with _naming_errors(paths[index]), closing(_upright(pictures[index], size)) as picture:
            if picture.mode == "L" and not picture.has_transparency_data:
                return np.asarray(resize_picture(picture, size))  # spares two large copies
            return resize(_grey(picture), size)

    with ExitStack() as stack:
        pictures = [stack.enter_context(open_picture(path)) for path in paths]
        return map_parallel(decode, range(len(paths)))


def read_image(path: PathLike | BinaryIO, *, shrink_to: Size | None = None) -> Array:
    """Read an image file as upright grey pixels.

    The format comes from the content, not the name: JPEG, PNG, TIFF, GIF, WebP, BMP, PNM, AVIF,
    JPEG 2000, Sun raster, and HEIC with the extra ``heic``. EXIF orientation is applied, a
    transparent background is white, and of several frames the first is read.

    Parameters
    ----------
    path : path or binary file
    shrink_to : (height, width), optional
        The least size that the caller needs. A JPEG is then decoded at a half, a quarter or an
        eighth of its size, which is faster, as long as this much remains.

    Returns
    -------
    array, shape (height, width)
        uint16 for 16-bit grey and float files, else uint8.

    Raises
    ------
    InputError
        If the file is missing, empty, cut short or larger than 175 megapixels.

    Examples
    --------
    >>> import io, eigenlens as el
    >>> el.read_image(io.BytesIO(b"P2 2 1 255 0 200"))
    array([[  0, 200]], dtype=uint8)
    """
    with open_picture(path) as picture:
        return _grey(_upright(picture, shrink_to))


def as_grey(photo: Any) -> Array:
    """A path, a PIL image, or an array with or without channels, as upright grey pixels."""
    if isinstance(photo, str | os.PathLike):
        return read_image(photo)
    if isinstance(photo, Image.Image):
        with _naming_errors(getattr(photo, "filename", "") or "The image"):
            upright = ImageOps.exif_transpose(photo)
            upright = upright.convert("LA") if upright.mode == "La" else upright
            upright.format = photo.format
            return _grey(upright)
    pixels = as_pixels(photo)
    if pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.size:
        return _grey(Image.fromarray(to_depth(pixels, np.uint8, 255)))
    return as_image(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def read_colour(path: PathLike | BinaryIO) -> Image.Image:
    """The upright picture in RGB, for showing to people."""
    with open_picture(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode in ("RGB", "CMYK"):
            return picture.convert("RGB")
        grey = _grey(picture)
        if grey.dtype == np.uint8 and picture.mode != "LAB":
            return picture.convert("RGBA").convert("RGB")
        return Image.fromarray(cast_pixels(grey * (255 / max(grey.max(), 1)), np.uint8)).convert(
            "RGB"
        )


def read_images(paths: Iterable[PathLike], size: int | Size) -> Array:
    """Read image files on several threads, into one stack of a given size.

    Large JPEGs are decoded smaller, so pixels differ a little from a resized `read_image`.

    Parameters
    ----------
    paths : list of paths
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
    listed = list(paths)
    images = [i for part in spans(len(listed), 64) for i in _read_resized(listed[part], shape)]
    dtype = np.result_type(np.uint8, *{image.dtype for image in images})
    return np.array([to_depth(i, dtype, np.iinfo(dtype).max) for i in images], dtype).reshape(
        -1, *shape
    )
