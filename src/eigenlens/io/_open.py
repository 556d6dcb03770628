"""Tells which kind of image a file holds, and names the file in any failure."""

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from importlib.util import find_spec
from typing import BinaryIO, NamedTuple

from PIL import Image, UnidentifiedImageError

from eigenlens._files import PathLike, file_error
from eigenlens._messages import InputError
from eigenlens.io._jpeg import Jpeg
from eigenlens.io._limits import MAX_JPEG_PIXELS, MAX_PIXELS, check_size, own_size_limit

_SMALL_FILE = 1 << 16  # bytes
_COMMON = ("PNG", "PPM", "BMP", "GIF")
# A fixed list, because some of Pillow's other plugins start outside programs.
_RARER = ("WEBP", "AVIF", "HEIF", "JPEG2000", "SUN")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

ANNOTATED = b"Annotated by eigenlens"
"""The JPEG comment by which a copy with answers drawn on it is told from a photo."""


class NotAnImageError(InputError):
    """The file does not begin as any supported image does."""


class Opened(NamedTuple):
    name: object
    file: BinaryIO
    picture: Image.Image | None  # None for a TIFF

    def content(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


@cache
def _rarer_formats() -> tuple[str, ...]:
    Image.init()
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    return tuple(name for name in _RARER if name in Image.OPEN)


def _identify(file: BinaryIO, name: object) -> Image.Image | None:
    file.seek(0)
    head = file.read(16)
    file.seek(0)
    if head.startswith(_TIFF_STARTS):
        return None
    if head.startswith(b"\xff\xd8\xff"):
        return Jpeg(file)
    for formats in (lambda: _COMMON), _rarer_formats:  # the other plugins load only if need be
        with suppress(UnidentifiedImageError), own_size_limit:
            return Image.open(file, formats=formats())
    if head[4:11] in _HEIF_BRANDS and "HEIF" not in _rarer_formats():
        raise InputError(f"{name}: reading HEIC needs the extra 'heic': pip install pillow-heif")
    cause = "not an image in a supported format, or its start is damaged" if head else "is empty"
    raise NotAnImageError(f"{name}: {cause}.")


def _open_file(source: PathLike | BinaryIO) -> AbstractContextManager[BinaryIO]:
    if not isinstance(source, str | os.PathLike):
        return nullcontext(source if source.seekable() else io.BytesIO(source.read()))
    # Every system call makes the threads swap the GIL, so a small file is taken in whole.
    with ExitStack() as unless_large:
        file = unless_large.enter_context(io.FileIO(source))
        parts = [file.read(_SMALL_FILE)]
        if len(parts[0]) < _SMALL_FILE or not file.seekable():
            parts += iter(lambda: file.read(_SMALL_FILE), b"")
            return io.BytesIO(b"".join(parts))
        unless_large.pop_all()
    return io.BufferedReader(file, _SMALL_FILE)


@contextmanager
def naming_errors(name: object) -> Iterator[None]:
    """Any failure in the block becomes an error that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # decoders signal bad data with a dozen different types
        if isinstance(error, Image.DecompressionBombError):
            check_size(name, MAX_PIXELS + 1)
        if isinstance(error, OSError) and error.errno:
            raise file_error(name, error) from None
        raise InputError(f"{name}: the image is cut short or damaged ({error}).") from None


@contextmanager
def open_picture(source: PathLike | BinaryIO) -> Iterator[Opened]:
    """Open without decoding."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "The image")
    with naming_errors(name), _open_file(source) as file:
        if picture := _identify(file, name):
            most = MAX_JPEG_PIXELS if isinstance(picture, Jpeg) else MAX_PIXELS
            check_size(name, picture.width * picture.height, most)
        yield Opened(name, file, picture)
