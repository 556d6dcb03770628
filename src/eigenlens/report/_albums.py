"""Writes sorted faces as a folder of copies for each person."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eigenlens._errors import InputError
from eigenlens._files import PathLike, unused_path, write_atomically
from eigenlens._progress import progress
from eigenlens.faces._choice import choose_faces
from eigenlens.io._file_names import with_face_number
from eigenlens.io._find import is_clutter_name
from eigenlens.report._contact_sheet import contact_sheet
from eigenlens.tasks._sort import SortedFace

_NOT_IN_NAMES = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)  # on Windows


def check_album_folder(folder: PathLike) -> None:
    target = Path(folder)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{folder}: exists and is not an empty folder, so it was left alone.")
    nearest = next(place for place in (target, *target.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder}: cannot be made, since {nearest} is not a writable folder.")


def _folder_name(group: str) -> str:
    name = _NOT_IN_NAMES.sub("_", group.encode(errors="replace")[:200].decode(errors="ignore"))
    return f"_{name}_" if not name or _DEVICES.fullmatch(name) or is_clutter_name(name) else name


def _faces_to_mark(group: str, photos: dict[str, list[SortedFace]]) -> dict[str, int]:
    """The person's face in each group photo where `train` could take another."""
    own = {path: [face.group for face in faces].index(group) for path, faces in photos.items()}
    choice = choose_faces([np.array([f.embedding for f in faces]) for faces in photos.values()])
    return {
        path: face
        for (path, face), chosen in zip(own.items(), choice.faces, strict=True)
        if len(photos[path]) > 1
        and (choice.contested or chosen != face or photos[path][0].min_face)
    }


def _copy(source: str, target: Path) -> None:
    with Path(source).open("rb") as original, write_atomically(target) as copy:
        shutil.copyfileobj(original, copy)
    status = Path(source).stat()
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def write_albums(faces: Sequence[SortedFace], folder: PathLike) -> Path:
    """Copy each person's photos into a subfolder, and write a contact sheet, whose path it gives.

    The folder must be new or empty. No file is moved, changed or replaced.

    Examples
    --------
    >>> import tempfile, eigenlens as el
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     el.write_albums(el.sort_faces(sample_folder / "test/brick"), folder).name
    'index.html'
    """
    check_album_folder(folder)
    (root := Path(folder)).mkdir(parents=True, exist_ok=True)
    by_photo, groups = defaultdict(list), defaultdict(list)
    for face in (face for face in faces if face.box):
        by_photo[face.path].append(face)
        groups[face.group].append(face)
    alone, albums = groups.pop(None, []), {}
    for done, (group, own) in enumerate(sorted(groups.items(), key=lambda item: -len(item[1]))):
        progress("Copying photos", done, len(groups))
        (album := unused_path(root, _folder_name(str(group)))).mkdir()
        photos = {face.path: by_photo[face.path] for face in own}
        marks, albums[album.name] = _faces_to_mark(str(group), photos), own
        for path in photos:
            ending = with_face_number("", marks.get(path)) + Path(path).suffix
            _copy(path, unused_path(album, with_face_number(Path(path).stem, None), ending))
    with write_atomically(sheet := unused_path(root, "index", ".html")) as file:
        file.write(contact_sheet(albums, alone).encode(errors="backslashreplace"))
    return sheet
