"""The one image reader: it decodes with whichever library keeps all of a file."""

import io
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.PpmImagePlugin import PpmImageFile

from eigenlens._files import PathLike, as_several
from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError, note
from eigenlens._settings import check_pair
from eigenlens._types import Array, Size
from eigenlens.io._jpeg import decode_jpeg
from eigenlens.io._open import MAX_PIXELS, ImageFile, Jpeg, Opened, naming_errors, open_picture
from eigenlens.ops.pixels._picture import Picture, flatten, grey_range, to_depth
from eigenlens.ops.pixels._resize import MAX_SIDE, fit_within, resize, resize_picture

type Decoded = Image.Image | Array
"""An array is grey or RGB, of any depth."""

for _decoder in ("tifffile", "imagecodecs"):  # they raise what matters, and log much else
    logging.getLogger(_decoder).addHandler(logging.NullHandler())

# For each EXIF orientation, Pillow's way to undo it, and NumPy's: swap the axes, then step.
TURNS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, False, 1, -1),
    3: (Image.Transpose.ROTATE_180, False, -1, -1),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, -1, 1),
    5: (Image.Transpose.TRANSPOSE, True, 1, 1),
    6: (Image.Transpose.ROTATE_270, True, 1, -1),
    7: (Image.Transpose.TRANSVERSE, True, -1, -1),
    8: (Image.Transpose.ROTATE_90, True, -1, 1),
}
ENCODED: Any = str, os.PathLike, bytes, bytearray, memoryview, io.IOBase, Image.Image, Picture
"""All that stands for a picture, but an array."""


def orientation_of(picture: Image.Image) -> Any:
    """None if the EXIF cannot be parsed: viewers then show the pixels as they are, too."""
    picture.load()  # a PNG's may follow the pixels
    if picture.format == "JPEG" and not picture.info.keys() & {"exif", "xmp"}:
        return None  # spares a small file a tenth of its time
    with suppress(Exception):
        return picture.getexif().get(ExifTags.Base.Orientation)
    return None


def upright(decoded: Decoded, orientation: Any) -> Decoded:
    if orientation not in TURNS:
        return decoded
    method, swapped, down, across = TURNS[orientation]
    if isinstance(decoded, Image.Image):
        return decoded.transpose(method)
    return (decoded.swapaxes(0, 1) if swapped else decoded)[::down, ::across]


def _deep_pnm(picture: Any, content: bytes) -> Array:
    """Pillow keeps the depth of grey, so it is shown the same values as a grey of triple width."""
    decoder, _, offset, (_, most) = picture.tile[0]
    kind = 2 if decoder == "ppm_plain" else 5
    header = f"P{kind} {3 * picture.width} {picture.height} {most}\n".encode()
    values = np.asarray(PpmImageFile(io.BytesIO(header + content[offset:])))
    return values.astype(np.uint16).reshape(picture.height, picture.width, 3)


def _deep_values(picture: Any, opened: Opened) -> Array | None:
    """What has more than 8 bits. Of colour, Pillow would keep only the top 8."""
    if picture.format == "PPM" and picture.mode == "I":
        return np.asarray(picture).astype(np.uint16)
    if picture.mode not in ("RGB", "RGBA", "LA") or not picture.tile:
        return None
    layout = picture.tile[0][3]
    if picture.format == "PPM" and isinstance(layout, tuple) and layout[1] > 255:
        return _deep_pnm(picture, opened.content())
    if picture.format == "JPEG2000" or (picture.format == "PNG" and ";16B" in str(layout)):
        import imagecodecs

        codec = imagecodecs.png_decode if picture.format == "PNG" else imagecodecs.jpeg2k_decode
        if (bands := codec(opened.content())).dtype == np.uint16:
            return flatten(bands)
    return None


def decode(opened: Opened, mode: str | None, least: Size | None) -> Decoded:
    """A JPEG comes straight in ``mode``, and smaller if ``least``, (width, height), remains."""
    picture = opened.picture
    if picture is None:
        from eigenlens.io._tiff import decode_tiff

        decoded, count, orientation = decode_tiff(opened)
    elif isinstance(picture, Jpeg):  # further frames are previews, and maps of depth or gain
        decoded = picture = decode_jpeg(picture, opened.file, mode, least)
        count, orientation = 1, orientation_of(picture)
    else:
        count, deep = getattr(picture, "n_frames", 1), _deep_values(picture, opened)
        decoded, orientation = picture if deep is None else deep, orientation_of(picture)
    if count > 1:
        note(f"{opened.name}: holds {count:,} pictures; read the first.")
    return upright(decoded, orientation)


def _pixels(decoded: Decoded, colour: bool) -> Array:
    """With the file's own values: to scale each alone would part the files of one camera."""
    if isinstance(decoded, Image.Image) and decoded.mode[0] not in "IF":
        if decoded.mode == "LAB" and not colour:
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


def decode_picture(given: Any, colour: bool = False, page: int | None = None) -> Picture:
    """A file, its bytes, a PIL image or an array as an upright picture.

    Without ``colour`` it is grey, which a JPEG gives much faster.
    """
    given = getattr(given, "picture", given)  # a region that was found earlier
    if isinstance(given, Image.Image):
        with naming_errors(getattr(given, "filename", "") or "The image"):
            given = _pixels(upright(given, orientation_of(given)), colour)
    elif isinstance(given, ENCODED) and not isinstance(given, Picture):
        with open_picture(given, page) as opened:
            given = _decode_file(opened, colour)
    return Picture.of(given) if colour else Picture.of(given).grey()


def stored_metadata(path: PathLike) -> tuple[Any, bytes]:
    """The orientation that turns the stored picture upright, and any XMP that the file holds."""
    with open_picture(path) as opened:
        if (picture := opened.picture) is None:
            from eigenlens.io._tiff import stored_tags

            orientation, xmp = stored_tags(opened, "Orientation", "XMP")
        else:
            # HEIF turns its pictures itself, and only reports that it did.
            orientation = picture.info.get("original_orientation") or orientation_of(picture)
            xmp = picture.info.get("xmp")
    return orientation, xmp.encode() if isinstance(xmp, str) else bytes(xmp or b"")


def pages_in(path: PathLike, every_channel: bool = False) -> Sequence[int | None]:
    """Each page of a TIFF stack. Any other file has one, None, even if reading it will fail."""
    with suppress(InputError), open_picture(path) as opened:
        if opened.picture is None:
            from eigenlens.io._tiff import stack_pages

            if len(pages := stack_pages(opened, every_channel)) > 1:
                return pages
    return [None]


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
            return resize(Picture.of(_pixels(decoded, False)).grey().pixels, size)

    with ExitStack() as stack:
        return map_parallel(read, [stack.enter_context(open_picture(path)) for path in paths])


def read_image(path: ImageFile, *, shrink_to: Size | None = None) -> Array:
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
        The file's own values: uint8, uint16, or floats for any that those cannot hold.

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
        return _decode_file(opened, False, shrink_to).grey().pixels


def read_colour(
    path: ImageFile,
    *,
    shrink_to: Size | None = None,
    page: int | None = None,
    longest: int | None = None,
) -> Image.Image:
    """The upright picture in RGB, for showing to people."""
    with open_picture(path, page) as opened:
        decoded = decode(opened, None, shrink_to and (max(shrink_to), max(shrink_to)))
        pixels = Picture.of(_pixels(decoded, True)).to_depth().pixels
    pixels = resize(pixels, fit_within(pixels.shape, longest)) if longest else pixels
    return Image.fromarray(pixels).convert("RGB")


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
        Of the widest type among the files.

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
