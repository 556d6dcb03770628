"""Finds the picture in a TIFF, and what its values mean."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

from eigenlens._errors import InputError
from eigenlens._parallel import count_jobs
from eigenlens._progress import note
from eigenlens._types import Array
from eigenlens.io._bands import flatten
from eigenlens.io._limits import check_size, own_size_limit
from eigenlens.io._open import Opened
from eigenlens.ops.pixels._depth import grey_range

_RAW_SUFFIXES = re.compile(r"\.(dng|cr2|nef|nrw|arw|sr[2fw]|pef|3fr|iiq|erf|kdc|dcr|mos)$", re.I)
_SENSOR_VALUES = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_PLAIN_VALUES = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB
_PAGES_SEEN = 16
_MOST_BANDS = 32


def _area(page: Any) -> int:
    return int(page.imagelength * page.imagewidth)


def _main_page(tiff: Any, opened: Opened) -> tuple[Any, int]:
    """The first that is no thumbnail, and how many such the file has."""
    pages = tiff.pages[:_PAGES_SEEN]
    nested = (pages[0].pages or [])[:_PAGES_SEEN]
    opened.file.seek(8)
    is_raw = opened.file.read(3) == b"CR\2" or _RAW_SUFFIXES.search(str(opened.name))
    if is_raw or any(p.is_dng or p.photometric in _SENSOR_VALUES for p in (*pages, *nested)):
        raise InputError(f"{opened.name}: is a camera's raw file. Export it as JPEG or TIFF.")
    full = [page for page in pages if not (page.is_reduced or page.is_mask)]
    main = max([*(full[:1] or pages), *nested], key=_area)
    return main, len(tiff.pages) - len(pages) + max(len(full), 1)


def _count_planes(tiff: Any, page: Any, name: object) -> int:
    """A volume may lie behind a single page."""
    shape, stacked = page.shape, 1
    with suppress(Exception):  # both come from the description, where anything may stand
        stacked = int((tiff.imagej_metadata or {}).get("images", 1))
        stated = tuple(map(int, tiff.shaped_metadata[0]["shape"]))
        shape = shape if math.prod(stated) % page.size else stated
    if len(shape) == 3 and page.ndim == 2 and 1 < shape[2] < min(*shape[:2], _MOST_BANDS + 1):
        raise InputError(
            f"{name}: has {shape[2]} bands, stored as {shape[0]} narrow pages. "
            "Save one band, or three as RGB."
        )
    return int(max(math.prod(shape) // page.size * page.imagedepth, stacked))


def _by_pillow(opened: Opened, page: Any) -> Image.Image:
    """Palettes, inks, fax pages and other colour spaces. It also turns them upright."""
    opened.file.seek(0)
    with own_size_limit:
        picture = TiffImageFile(opened.file)
        picture.seek(page.index)
        check_size(opened.name, picture.width * picture.height)
        picture.load()
    return picture


def _without_gaps(bands: Array, page: Any, name: object) -> Array:
    """Pixels without data get the median, which disturbs the others' patterns least."""
    gaps = ~(np.abs(bands) < 1e37) if bands.dtype.kind == "f" else np.zeros(1, bool)
    with suppress(TypeError, ValueError), np.errstate(over="ignore"):
        gaps = gaps | (bands[..., :3] == float(page.tags.valueof("GDAL_NODATA"))).all(
            2, keepdims=True
        )
    if gaps.all():
        raise InputError(f"{name}: none of its pixels has a value.")
    if gaps.any():
        gaps = np.broadcast_to(gaps, bands.shape)
        bands[gaps] = np.median(bands[~gaps])
    return bands


def _by_tifffile(page: Any, name: object) -> Array:
    check_size(name, page.size // 4)
    if page.dtype is None or page.dtype.kind not in "uif":
        raise InputError(f"{name}: its pixels are not real numbers.")
    planes = page.asarray(squeeze=False, maxworkers=count_jobs())[:, 0]
    bands = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    if bands.shape[2] > 4:
        note(f"{name}: has {bands.shape[2]} bands; read the first three.")
    bands = _without_gaps(bands.astype("f4") if bands.dtype == "f2" else bands, page, name)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        whole = bands.dtype.kind == "u"
        top = 2**page.bitspersample - 1 if whole else sum(grey_range(bands[..., 0]))
        bands = bands if whole else bands.astype(float)
        bands[..., 0] = top - bands[..., 0]
    return flatten(bands, premultiplied=page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,))


def decode_tiff(opened: Opened) -> tuple[Image.Image | Array, int, Any]:
    """The first picture as grey or colour, the number of pictures, and the orientation to undo."""
    opened.file.seek(0)
    with TiffFile(opened.file, name="image") as tiff:
        page, n_pages = _main_page(tiff, opened)
        check_size(opened.name, _area(page))
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise ValueError("its last pixels are missing")
        count = max(n_pages, _count_planes(tiff, page, opened.name))
        if page.is_subifd or (
            page.photometric in _PLAIN_VALUES and page.bitspersample in range(8, 65)
        ):
            return _by_tifffile(page, opened.name), count, page.tags.valueof("Orientation")
    return _by_pillow(opened, page), count, None
