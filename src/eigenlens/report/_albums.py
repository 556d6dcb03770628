"""Writes sorted faces as a folder of copies for each person."""

import base64
import io
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np

from eigenlens._files import PathLike, unused_path, write_atomically
from eigenlens._machine import map_parallel
from eigenlens._messages import InputError, MissingFileError, counted, first_few, progress
from eigenlens.faces._subjects import choose_faces
from eigenlens.io._file_names import with_face_number
from eigenlens.io._find import is_clutter_name
from eigenlens.io._read import read_colour
from eigenlens.ops._arrays import spread_sample
from eigenlens.report import write_page
from eigenlens.tasks._sort import SortedFace

_SIDE = 80
_MOST_A_GROUP, _MOST_IN_ALL = 200, 5000  # which keeps the page near 15 MB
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


def _thumbnails(faces: list[SortedFace]) -> Iterator[tuple[SortedFace, str]]:
    """An HTML image of each of these faces, which are all in one photo."""
    picture = read_colour(faces[0].path)
    for face in faces:
        x, y, width, height = face.box or (0, 0, *picture.size)
        left, top, reach = x + width / 2, y + height / 2, 0.65 * max(width, height)
        part = picture.crop((left - reach, top - reach, left + reach, top + reach))
        part.resize((_SIDE, _SIDE)).save(file := io.BytesIO(), "JPEG", quality=80, comment=b"")
        source, name = base64.b64encode(file.getvalue()).decode(), escape(face.path)
        yield face, f'<img src="data:image/jpeg;base64,{source}" alt="{name}" title="{name}">'


def _contact_sheet(albums: dict[str, list[SortedFace]], alone: list[SortedFace]) -> Iterator[str]:
    progress("Drawing the contact sheet")
    each = min(max(_MOST_IN_ALL // (len(albums) + 1), 1), _MOST_A_GROUP)
    sections = [(name, faces, each) for name, faces in albums.items()]
    sections += [("Seen once, and not copied", alone, _MOST_A_GROUP)] * bool(alone)
    shown = [[faces[i] for i in spread_sample(len(faces), most)] for _, faces, most in sections]
    by_photo = defaultdict(list)
    for face in (face for faces in shown for face in faces):
        by_photo[face.path].append(face)
    drawn = map_parallel(lambda faces: list(_thumbnails(faces)), list(by_photo.values()))
    pictures = dict(pair for pairs in drawn for pair in pairs)
    yield "<h1>People</h1>\n<p>Rename a person's folder to their name, and train on these.</p>"
    for (name, faces, _), some in zip(sections, shown, strict=True):
        count = counted(len(faces), "face") + f", {len(some)} shown" * (len(some) < len(faces))
        yield f"<h2>{escape(name)} <small>{count}</small></h2>"
        yield f'<div class="faces">{"".join(pictures[face] for face in some)}</div>'
    yield "<footer>This file holds pictures of faces: share it with care.</footer>"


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
    if gone := [face.path for face in faces if face.box and not Path(face.path).is_file()]:
        raise MissingFileError(f"Albums are made of files, and {first_few(gone)} is none.")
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
    sheet = unused_path(root, "index", ".html")
    write_page(sheet, "People", _contact_sheet(albums, alone))
    return sheet
