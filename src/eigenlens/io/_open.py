"""Tells which kind of image a file holds, and names the file in any failure."""

import io
import math
import os
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType, SimpleNamespace
from typing import Any, BinaryIO, ClassVar, NamedTuple, cast

from PIL import Image
from PIL.JpegImagePlugin import MARKER, SOF, JpegImageFile

from eigenlens._files import PathLike, file_error
from eigenlens._messages import DamagedFileError, InputError

type ImageFile = PathLike | BinaryIO | bytes | bytearray | memoryview

MAX_PIXELS = 175_000_000
MAX_JPEG_PIXELS = 400_000_000  # past MAX_PIXELS, one is decoded at half its size
_SMALL_FILE = 1 << 16  # bytes
# A fixed list, because some of Pillow's other plugins start outside programs.
_PLUGINS = ("Png", "Ppm", "Bmp", "Gif", "WebP", "Avif", "Jpeg2K", "Sun")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

ANNOTATED = b"Annotated by eigenlens"
"""The JPEG comment by which a copy with answers drawn on it is told from a photo."""


class NotAnImageError(DamagedFileError):
    """The file does not begin as any supported image does."""


class Opened(NamedTuple):
    name: object
    file: BinaryIO
    picture: Image.Image | None  # None for a TIFF
    page: int | None = None  # of a TIFF, by its place in the file; by default the main one

    def content(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


def check_size(name: object, n_pixels: int, most: int = MAX_PIXELS) -> None:
    if n_pixels > most:
        raise InputError(f"{name}: has more than the {most:,} pixels allowed. Shrink it first.")


def _with_size_limit(function: Any, most: float, **other_globals: Any) -> Any:
    """Copy a function of Pillow's, so that it refuses a picture only past ``most`` pixels.

    Pillow's parsers warn of sizes that phones take, or refuse them. Their one setting is a global
    that belongs to the user's program. So the copy sees a stand-in for the module ``PIL.Image``.
    """

    def check(size: tuple[int, int], **_: Any) -> None:
        if size[0] * size[1] > most:
            raise Image.DecompressionBombError

    stand_in = SimpleNamespace(**vars(Image) | {"_decompression_bomb_check": check})
    scope = function.__globals__ | {"Image": stand_in} | other_globals
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


@cache
def pillow_parser(plugin: str) -> Any:
    """Pillow's class for a format such as "Png", with our size limit in place of its own."""
    parser = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    methods = {
        name: _with_size_limit(method, MAX_PIXELS)
        for name, method in vars(parser).items()
        if isinstance(method, FunctionType)
        and "_decompression_bomb_check" in method.__code__.co_names
    }
    return type(parser.__name__, (parser,), methods)


class Jpeg(JpegImageFile):
    """Pillow's parser, in which the handler of the frame header (SOF) checks no size."""

    _handlers: ClassVar = {
        marker: (*names, _with_size_limit(SOF, math.inf) if handler is SOF else handler)
        for marker, (*names, handler) in MARKER.items()
    }
    _open = _with_size_limit(JpegImageFile._open, math.inf, MARKER=_handlers)

    def _read_dpi_from_exif(self) -> None:
        """Not needed, and some releases of Pillow fail on a mistyped resolution."""


def _identify(file: BinaryIO, name: object) -> Image.Image | None:
    file.seek(0)
    head = file.read(16)
    file.seek(0)
    if head.startswith(_TIFF_STARTS):
        return None
    if head.startswith(b"\xff\xd8\xff"):
        return Jpeg(file)
    for plugin in _PLUGINS:
        with suppress(SyntaxError, IndexError, TypeError, struct.error):  # as Image.open does
            if import_module(f"PIL.{plugin}ImagePlugin")._accept(head) is True:
                return cast(Image.Image, pillow_parser(plugin)(file))
        file.seek(0)
    if head[4:11] in _HEIF_BRANDS:
        if not find_spec("pillow_heif"):
            raise InputError(
                f"{name}: reading HEIC needs the extra 'heic': pip install pillow-heif"
            )
        with suppress(SyntaxError):
            return cast(Image.Image, import_module("pillow_heif").HeifImageFile(file))
    cause = "not an image in a supported format, or its start is damaged" if head else "is empty"
    raise NotAnImageError(f"{name}: {cause}.")


def _open_file(source: ImageFile) -> AbstractContextManager[BinaryIO]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(bytes(source))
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
    except InputError, MemoryError:
        raise
    except Exception as error:  # decoders signal bad data with a dozen different types
        if isinstance(error, Image.DecompressionBombError):
            check_size(name, MAX_PIXELS + 1)
        if isinstance(error, OSError) and error.errno:
            raise file_error(name, error) from None
        raise DamagedFileError(f"{name}: the image is cut short or damaged ({error}).") from None


@contextmanager
def open_picture(source: ImageFile, page: int | None = None) -> Iterator[Opened]:
    """Parse the header of an image, given as a path, an open file or the file's bytes."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "The image")
    with naming_errors(name), _open_file(source) as file:
        if picture := _identify(file, name):
            most = MAX_JPEG_PIXELS if isinstance(picture, Jpeg) else MAX_PIXELS
            check_size(name, picture.width * picture.height, most)
        yield Opened(name, file, picture, page)


def begins_as_image(path: PathLike) -> bool:
    """Whether the content is an image's. One that cannot be read counts, and so gets reported."""
    try:
        with open_picture(path):
            return True
    except InputError as error:
        return not isinstance(error, NotAnImageError)
