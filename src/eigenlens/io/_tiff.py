"""Finds the picture in a TIFF, and what its values mean."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from eigenlens._machine import count_jobs
from eigenlens._messages import InputError, note
from eigenlens._types import Array
from eigenlens.io._open import Opened, check_size, pillow_parser
from eigenlens.ops.pixels._picture import flatten, grey_range
from eigenlens.ops.pixels._resize import cast_pixels

_RAW_SUFFIXES = re.compile(r"\.(dng|cr2|nef|nrw|arw|sr[2fw]|pef|3fr|iiq|erf|kdc|dcr|mos)$", re.I)
_SENSOR_VALUES = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
_ONE_BAND = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE
_ALPHA = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
_JPEG_2000 = 33003, 33004, 33005, 34712
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
_PAGES_SEEN = 16
_MOST_BANDS = 32


def _area(page: Any) -> int:
    return int(page.imagelength * page.imagewidth)


def _full_pages(pages: Any) -> list[Any]:
    return [page for page in pages if not (page.is_reduced or page.is_mask)]


def _main_page(tiff: Any, opened: Opened) -> tuple[Any, int]:
    """The first that is no thumbnail, and how many such the file has."""
    if (
        opened.page and not tiff.pages.is_multipage
    ):  # ImageJ puts a large stack behind its first page
        page = tiff.pages.first
        page.dataoffsets = tuple(start + opened.page * page.nbytes for start in page.dataoffsets)
        return page, 1
    if opened.page is not None:
        return tiff.pages[opened.page], 1
    pages = tiff.pages[:_PAGES_SEEN]
    nested = (pages[0].pages or [])[:_PAGES_SEEN]
    opened.file.seek(8)
    is_raw = opened.file.read(3) == b"CR\2" or _RAW_SUFFIXES.search(str(opened.name))
    if is_raw or any(p.is_dng or p.photometric in _SENSOR_VALUES for p in (*pages, *nested)):
        raise InputError(f"{opened.name}: is a camera's raw file. Export it as JPEG or TIFF.")
    full = _full_pages(pages)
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
    """Decode inks, other colour spaces, and pages of under 8 bits, and turn them upright."""
    opened.file.seek(0)
    try:
        picture: Image.Image = pillow_parser("Tiff")(opened.file)
    except SyntaxError:  # tifffile has parsed the same tags, so they are not damaged
        raise InputError(
            f"{opened.name}: this kind of TIFF cannot be read. Save it as grey or RGB."
        ) from None
    picture.seek(page.index)
    picture.load()
    return picture


def _without_gaps(bands: Array, n_colours: int, page: Any, name: object) -> Array:
    """Pixels without data get the median, which disturbs the others' patterns least."""
    gaps = ~(np.abs(bands) < 1e37) if bands.dtype.kind == "f" else np.zeros(1, bool)
    with suppress(TypeError, ValueError), np.errstate(over="ignore"):
        no_data = float(page.tags.valueof("GDAL_NODATA"))
        gaps = gaps | (bands[..., :n_colours] == no_data).all(2, keepdims=True)
    if gaps.all():
        raise InputError(f"{name}: none of its pixels has a value.")
    if gaps.any():
        gaps = np.broadcast_to(gaps, bands.shape)
        bands[gaps] = np.median(bands[~gaps])
    return bands


def _decodes_to_ycbcr(page: Any) -> bool:
    """The JPEG 2000 codec itself gives RGB for a tile with subsampled colour or a JP2 header."""
    if page.compression not in _JPEG_2000 or page.samplesperpixel < 3:
        return False
    page.parent.filehandle.seek(max(page.dataoffsets))
    head = page.parent.filehandle.read(256)
    if not head.startswith(b"\xff\x4f") or (head[41] > 1 and head[46] > 1):
        return False
    if page.photometric == PHOTOMETRIC.YCBCR:
        return True
    # Aperio's slides state YCbCr by their compression, and use no colour transform of the codec's.
    has_transform = head[head.index(b"\xff\x52") + 8]
    return page.compression == COMPRESSION.APERIO_JP2000_YCBC and not has_transform


def _has_display_table(page: Any) -> bool:
    """Microscopy software stores the ramp that it shows values with as a palette, or as inversion.

    ImageJ stores a photo that was reduced to a few colours alike, and says so in its description.
    Its older versions do not, but such a palette zigzags even when sorted, and ends in black.
    """
    if page.photometric != PHOTOMETRIC.PALETTE:
        return bool(page.parent.is_imagej)
    if "8bitcolor=true" in page.description:
        return False
    table = page.colormap.astype(int)
    straight = (np.abs(np.diff(table, 2)) <= table.max() / 100) & table[:, 2:].any(0)
    is_ramp = straight.mean() > 0.6
    return any((page.parent.is_imagej, page.parent.is_ome, page.is_lsm)) and is_ramp


def _as_grey_or_rgb(colours: Array, page: Any) -> Array:
    if _decodes_to_ycbcr(page):
        middle = np.array([0, 1, 1], np.float32) * 2 ** (page.bitspersample - 1)
        return cast_pixels((colours - middle) @ _YCBCR_TO_RGB, colours.dtype)
    if page.photometric == PHOTOMETRIC.PALETTE and not _has_display_table(page):
        palette = page.colormap.T
        if colours.itemsize == 1:
            palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        return np.asarray(palette.take(colours[..., 0], 0))
    if page.photometric == PHOTOMETRIC.MINISWHITE and not _has_display_table(page):
        if colours.dtype.kind == "u":
            return np.asarray(2**page.bitspersample - 1 - colours)
        return np.asarray(sum(grey_range(colours[..., 0])) - colours.astype(float))
    return colours


def _by_tifffile(page: Any, name: object) -> Array:
    check_size(name, page.size // 4)
    if page.dtype is None or page.dtype.kind not in "uif":
        raise InputError(f"{name}: its pixels are not real numbers.")
    if page.compression in _JPEG_2000:
        page.subsampling = 1, 1  # tifffile would refuse any other, although the codec undoes it
    planes = page.asarray(squeeze=False, maxworkers=count_jobs())[:, 0]
    bands = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    n_bands = bands.shape[2]
    n_colours = 1 if page.photometric in _ONE_BAND or n_bands < 3 else 3
    extras = dict(zip(range(n_colours, n_bands), page.extrasamples, strict=False))
    alpha = [band for band, kind in extras.items() if kind in _ALPHA][:1]
    if n_bands > n_colours + len(alpha):
        note(f"{name}: has {n_bands} bands; read the first{' three' * (n_colours == 3)}.")
        bands = bands[..., [*range(n_colours), *alpha]]
    bands = bands.astype("f4") if bands.dtype == "f2" else bands
    bands = _without_gaps(bands, n_colours, page, name)
    stored = bands[..., :n_colours]
    colours = _as_grey_or_rgb(stored, page)
    if not alpha:
        return flatten(colours)
    premultiplied = extras[alpha[0]] == EXTRASAMPLE.ASSOCALPHA
    bands = bands if colours is stored else np.dstack([colours, bands[..., -1]])
    return flatten(bands, premultiplied=premultiplied)


def _open_tiff(opened: Opened) -> Any:
    opened.file.seek(0)
    return TiffFile(opened.file, name="image")


def _first_channel(tiff: Any, pages: list[int], name: object) -> list[int]:
    """A hyperstack's channels show other things, so one model cannot take them for more slices."""
    axes, shape = tiff.series[0].axes.partition("Y")[0], tiff.series[0].shape
    # Writers tag the slices of a plain stack as channels too, so there must be another axis.
    if "C" not in axes or len(axes) < 2 or math.prod(shape[: len(axes)]) != len(pages):
        return pages
    note(f"{name}: has {shape[axes.index('C')]} channels; read the first.")
    return list(np.reshape(pages, shape[: len(axes)]).take(0, axes.index("C")).ravel().tolist())


def stack_pages(opened: Opened, every_channel: bool) -> list[int]:
    """The pages that are no thumbnails. The others of a slide are smaller views of its first."""
    with _open_tiff(opened) as tiff:
        main = _main_page(tiff, opened)[0]
        n_planes = _count_planes(tiff, main, opened.name)
        if not tiff.pages.is_multipage and main.is_final and main.imagedepth == 1:
            pages = list(range(n_planes))
        else:
            pages = [] if main.is_svs else [page.index for page in _full_pages(tiff.pages)]
        has_axes = (tiff.is_imagej or tiff.is_ome) and len(pages) > 1
        return _first_channel(tiff, pages, opened.name) if has_axes and not every_channel else pages


def stored_tags(opened: Opened, *names: str) -> list[Any]:
    with _open_tiff(opened) as tiff:
        return [_main_page(tiff, opened)[0].tags.valueof(name) for name in names]


def stored_values(opened: Opened) -> tuple[Array, Any]:
    """A page's own numbers, whatever colours they stand for, and the orientation to undo."""
    with _open_tiff(opened) as tiff:
        page = _main_page(tiff, opened)[0]
        check_size(opened.name, page.size)
        if "JPEG" in page.compression.name:
            raise InputError(f"{opened.name}: JPEG blurs a mask's numbers. Save it without it.")
        return page.asarray(), page.tags.valueof("Orientation")


def decode_tiff(opened: Opened) -> tuple[Image.Image | Array, int, Any]:
    """The first picture as grey or colour, the number of pictures, and the orientation to undo."""
    with _open_tiff(opened) as tiff:
        page, n_pages = _main_page(tiff, opened)
        check_size(opened.name, _area(page))
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise ValueError("its last pixels are missing")
        count = max(n_pages, _count_planes(tiff, page, opened.name)) if opened.page is None else 1
        is_jpeg_2000 = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG_2000
        is_plain = is_jpeg_2000 or page.photometric in (*_ONE_BAND, PHOTOMETRIC.RGB)
        if page.is_subifd or (is_plain and page.bitspersample in range(8, 65)):
            return _by_tifffile(page, opened.name), count, page.tags.valueof("Orientation")
    return _by_pillow(opened, page), count, None
