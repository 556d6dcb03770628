"""Finds the image files in folders."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from eigenlens._errors import InputError
from eigenlens._files import PathLike, file_error
from eigenlens._progress import counted, first_few, note
from eigenlens.io._read import NotAnImageError, open_picture
from eigenlens.io._video import is_video

_IMAGE_SUFFIXES = re.compile(
    r"\.(jpe?g|jfif|png|tiff?|gif|webp|bmp|p[bgpn]m|avif|hei[cf]|jp2|ras)$", re.I
)
_SYSTEM_ENTRIES = re.compile(r"\..*|__MACOSX|@eaDir|thumbs\.db|desktop\.ini", re.I)
_TEXT_FILES = re.compile(r"readme|licen[cs]e|.*\.(txt|md|csv|tsv|json|xml)|Icon\r", re.I)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts 2.png before 10.png."""
    parts = re.split(r"([0-9]+)", name)
    return [*(int(part) if index % 2 else part for index, part in enumerate(parts)), -1, name]


def list_folder(folder: PathLike) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: natural_order(entry.name))
    except OSError as error:
        raise file_error(folder, error) from None


def is_clutter_name(name: str) -> bool:
    return bool(_SYSTEM_ENTRIES.fullmatch(name))


def is_clutter(entry: os.DirEntry[str]) -> bool:
    is_text = _TEXT_FILES.fullmatch(entry.name) and not entry.is_dir()
    return bool(is_text) or is_clutter_name(entry.name)


def has_image_suffix(name: str) -> bool:
    return bool(_IMAGE_SUFFIXES.search(name))


def is_image(entry: os.DirEntry[str]) -> bool:
    """Whether the name or the content says so. A damaged image counts, and so gets reported."""
    if is_clutter(entry):
        return False
    if has_image_suffix(entry.name):
        return entry.is_file() or not Path(entry).exists()
    if not entry.is_file():
        return False
    with suppress(InputError):
        try:
            with open_picture(entry.path):
                pass
        except NotAnImageError:
            return not entry.stat().st_size  # an empty file may be an image that was lost
    return True


def walk_images(folder: PathLike, strays: list[str], above: tuple[Path, ...] = ()) -> list[str]:
    """The images in a folder and below it, in natural order. Other entries go to ``strays``."""
    above = (*above, Path(folder).resolve())
    images = []
    for entry in list_folder(folder):
        if entry.is_dir() and not is_clutter(entry) and Path(entry).resolve() not in above:
            images += walk_images(entry.path, strays, above)
        else:
            (images if is_image(entry) else strays).append(entry.path)
    return images


def note_strays(strays: list[str], empty: Sequence[PathLike]) -> None:
    if empty:
        note(f"Passed over {counted(len(empty), 'folder')} without images: {first_few(empty)}")
    if strays:
        note(f"Passed over {counted(len(strays), 'stray file')}: {first_few(strays)}")


def find_images(inputs: PathLike | Iterable[PathLike]) -> list[str]:
    """Files as they are given, and the images in folders."""
    images: list[str] = []
    strays: list[str] = []
    empty: list[PathLike] = []
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        found = walk_images(given, strays) if Path(given).is_dir() else [os.fspath(given)]
        empty += [] if found else [given]
        images += found
    if empty and not images:
        advice = " A video must be named itself." * any(map(is_video, strays))
        raise InputError(f"{first_few(empty)}: there are no images here.{advice}")
    note_strays(strays, empty)
    return images
