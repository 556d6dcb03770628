"""Decodes an opened file with whichever library keeps all of it, and turns it upright."""

import io
import logging
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image
from PIL.PpmImagePlugin import PpmImageFile

from eigenlens._messages import note
from eigenlens._types import Array, Size
from eigenlens.io._jpeg import decode_jpeg
from eigenlens.io._open import Jpeg, Opened
from eigenlens.ops.pixels._picture import flatten

Decoded: TypeAlias = Image.Image | Array
"""An array is grey or RGB, of any depth."""

for _decoder in ("tifffile", "imagecodecs"):  # they raise what matters, and log much else
    logging.getLogger(_decoder).addHandler(logging.NullHandler())

# For each EXIF orientation, Pillow's way to undo it, and NumPy's: swap the axes, then step.
_TURNS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, False, 1, -1),
    3: (Image.Transpose.ROTATE_180, False, -1, -1),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, -1, 1),
    5: (Image.Transpose.TRANSPOSE, True, 1, 1),
    6: (Image.Transpose.ROTATE_270, True, 1, -1),
    7: (Image.Transpose.TRANSVERSE, True, -1, -1),
    8: (Image.Transpose.ROTATE_90, True, -1, 1),
}


def orientation_of(picture: Image.Image) -> Any:
    """None if the EXIF cannot be parsed: viewers then show the pixels as they are, too."""
    picture.load()  # a PNG's may follow the pixels
    if picture.format == "JPEG" and not picture.info.keys() & {"exif", "xmp"}:
        return None  # spares a small file a tenth of its time
    with suppress(Exception):
        return picture.getexif().get(ExifTags.Base.Orientation)
    return None


def upright(decoded: Decoded, orientation: Any) -> Decoded:
    if orientation not in _TURNS:
        return decoded
    method, swapped, down, across = _TURNS[orientation]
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
