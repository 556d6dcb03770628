"""Tells a JPEG that lacks only its end marker from one that is cut short.

The decoder fails on both, or, if any marker follows, fills in what is missing without a word.
"""

import io
import re
from typing import BinaryIO

from eigenlens._types import Size
from eigenlens.io._open import Jpeg

_END, _ZEROS = b"\xff\xd9", bytes(32)
# Any marker but a restart ends the pixels. Between progressive scans stand three more kinds.
_AFTER_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_AFTER_SCANS = re.compile(rb"\xff[^\x00\xd0-\xd7\xff\xc4\xda\xdd]")
# Made-up pixel data, which goes on after whichever restart marker is due.
_FILLER = b"".join(
    bytes(97 * n % 255 for n in range(1, 256)) + bytes([0xFF, 0xD0 + restart % 8])
    for restart in range(9)
)


def _decode(picture: Jpeg, mode: str | None, least: Size | None) -> Jpeg:
    picture.draft(mode, least)
    picture.load()
    return picture


def _count_coefficients(scans: bytes) -> int:
    """How many are final after these progressive scans. A whole picture has 64 for each band."""
    heads = (scans[m.end() + 2 : m.end() + 14] for m in re.finditer(b"\xff\xda", scans))
    ranges = ((head[0], *head[1 + 2 * head[0] :][:3]) for head in heads)
    return sum(bands * (last - first + 1) for bands, first, last, bit in ranges if not bit & 15)


def _pixel_data(file: BinaryIO) -> tuple[bytes, bool, bool]:
    """The file up to its last pixel; whether the end marker is next; whether no scan is missing."""
    file.seek(0)
    picture = Jpeg(file)
    start, progressive = file.tell(), picture.info.get("progressive")
    file.seek(0)
    data = file.read()
    if end := (_AFTER_SCANS if progressive else _AFTER_SCAN).search(data, start):
        data = data[: end.start()]
    elif data.endswith(_ZEROS):
        data = data.rstrip(b"\0") + bytes(2)  # the last bits may be zero
    scans = data[data.rindex(b"\xff\xda", 0, start) :] if progressive else b""
    complete = not progressive or _count_coefficients(scans) >= 64 * picture.layers
    return data.removesuffix(b"\xff"), bool(end and end[0] == _END), complete


def _whole_content(file: BinaryIO) -> bytes:
    """With an end marker, if more data before that would change no pixel."""
    data, is_ended, complete = _pixel_data(file)
    first, second = (
        hash(_decode(Jpeg(io.BytesIO(data + more + _END)), None, None).tobytes())
        for more in (b"", _FILLER)
    )
    if first != second or not (complete or is_ended):  # an encoder may leave scans out
        raise ValueError("its last pixels are missing")
    return data + _END


def _may_be_cut(decoded: Jpeg, file: BinaryIO) -> bool:
    """The signs: a last block of middle grey, a download's padding of zeros, or too few scans."""
    corner = decoded.getpixel((decoded.width - 1, decoded.height - 1))
    if set(corner if isinstance(corner, tuple) else [corner]) <= {127, 128}:
        return True
    file.seek(-len(_ZEROS), io.SEEK_END)
    if file.read() == _ZEROS:
        return True
    return bool(decoded.info.get("progressive")) and not _pixel_data(file)[2]


def decode_jpeg(picture: Jpeg, file: BinaryIO, mode: str | None, least: Size | None) -> Jpeg:
    """``mode`` and ``least`` are as for Pillow's ``draft``."""
    try:
        if not _may_be_cut(_decode(picture, mode, least), file):
            return picture
    except OSError as error:
        if error.errno:
            raise
    return _decode(Jpeg(io.BytesIO(_whole_content(file))), mode, least)
