"""Tells a JPEG that lacks only its end marker from one that is cut short.

The decoder fails on both, or, if any marker follows, fills in what is missing without a word.
"""

import io
import re
from typing import BinaryIO

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from eigenlens._types import Size
from eigenlens.io._limits import own_size_limit

_END = b"\xff\xd9"
# Any marker but a restart ends the pixels. Between progressive scans stand three more kinds.
_AFTER_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_AFTER_SCANS = re.compile(rb"\xff[^\x00\xd0-\xd7\xff\xc4\xda\xdd]")
# Made-up pixel data, which goes on after whichever restart marker is due.
_FILLER = b"".join(
    bytes(97 * n % 255 for n in range(1, 256)) + bytes([0xFF, 0xD0 + restart % 8])
    for restart in range(9)
)


class Jpeg(JpegImageFile):
    def __init__(self, file: BinaryIO) -> None:
        with own_size_limit:
            super().__init__(file)

    def _read_dpi_from_exif(self) -> None:
        """Not needed, and some releases of Pillow fail on a mistyped resolution."""


def _decode(picture: Jpeg, mode: str | None, least: Size | None) -> Jpeg:
    picture.draft(mode, least)
    picture.load()
    return picture


def _may_be_filled_in(picture: Image.Image) -> bool:
    """A block without data is a flat middle grey, and the last is the first to go."""
    right, bottom = picture.width - 1, picture.height - 1
    corner = picture.getpixel((right, bottom))
    return set(corner if isinstance(corner, tuple) else [corner]) <= {127, 128}


def _count_coefficients(scans: bytes) -> int:
    """How many are final after these progressive scans. A whole picture has 64 for each band."""
    heads = (scans[m.end() + 2 : m.end() + 14] for m in re.finditer(b"\xff\xda", scans))
    ranges = ((head[0], *head[1 + 2 * head[0] :][:3]) for head in heads)
    return sum(bands * (last - first + 1) for bands, first, last, bit in ranges if not bit & 15)


def _whole_content(file: BinaryIO) -> bytes:
    """The file up to its last pixel, if more data there would change none."""
    file.seek(0)
    picture = Jpeg(file)
    progressive = picture.info.get("progressive")
    start = file.tell()
    file.seek(0)
    data = file.read()
    end = (_AFTER_SCANS if progressive else _AFTER_SCAN).search(data, start)
    data = data[: end.start() if end else None].removesuffix(b"\xff")
    first, second = (
        hash(_decode(Jpeg(io.BytesIO(data + more + _END)), None, None).tobytes())
        for more in (b"", _FILLER)
    )
    scans = data[data.rindex(b"\xff\xda", 0, start) :]
    if first != second or (progressive and _count_coefficients(scans) < 64 * picture.layers):
        raise ValueError("its last pixels are missing")
    return data + _END


def decode_jpeg(picture: Jpeg, file: BinaryIO, mode: str | None, least: Size | None) -> Jpeg:
    """``mode`` and ``least`` are as for Pillow's ``draft``."""
    try:
        if not _may_be_filled_in(_decode(picture, mode, least)):
            return picture
    except OSError as error:
        if error.errno:
            raise
    return _decode(Jpeg(io.BytesIO(_whole_content(file))), mode, least)
