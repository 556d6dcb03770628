"""The faces in a library of photos, which are found once and may be kept in an index."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eigenlens._files import PathLike
from eigenlens._machine import count_jobs, map_parallel, spans
from eigenlens._messages import InputError, counted, note, progress
from eigenlens._types import Array
from eigenlens._weights import fingerprint
from eigenlens.faces._embedding import EMBEDDING_WEIGHTS, embed
from eigenlens.faces._finder import DETECTOR_WEIGHTS
from eigenlens.faces._population import STRANGERS, TRAITS
from eigenlens.faces._search import FACE, face_records
from eigenlens.io._pictures import Pictures, gather, listed
from eigenlens.model._intake import Intake, crops_in
from eigenlens.ops.linalg._copies import THUMBNAIL_SIDE, thumbnail
from eigenlens.ops.pixels._picture import Picture
from eigenlens.store._index import File, Index, device_of, open_index
from eigenlens.tasks._detect import face_intake

ALBUM_RECORDS = ".eigenlens"
"""The hidden folder by which albums are known."""
_KEPT = ", since a drive may be unplugged. To erase them, delete the index."
_SAVED_AT_ONCE = 64  # photos, for each thread


class Scan(NamedTuple):
    """What was found in one photo, as an index stores it."""

    width: int = 0
    height: int = 0
    faces: bytes = b""  # a `FACE` each
    thumbnails: bytes = b""  # float16: the photo's and then each face's, by which copies are known

    @property
    def small(self) -> Array:
        return np.frombuffer(self.thumbnails, "<f2").reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)


def distinct_pictures(inputs: Any) -> Pictures:
    """Each file once, even if it is given twice or by two paths."""
    pictures: dict[object, Any] = {}
    real = cache(os.path.realpath)
    for given in gather(inputs):
        folder, name = os.path.split(given) if isinstance(given, str) else ("", object())
        pictures.setdefault((real(folder), name), given)
    return Pictures.of(pictures.values())


def _scan_batch(intake: Intake, pictures: Pictures) -> list[Scan | InputError]:
    wholes: dict[int, tuple[Array, tuple[int, int]]] = {}

    def keep(index: int, picture: Picture) -> None:
        wholes[index] = thumbnail(picture.pixels), picture.size

    found = intake.read(pictures, inspect=keep)
    crops = crops_in([region for own in found for region in own])
    boxes = [region.box for own in found for region in own if region.picture]
    faces = iter(face_records(embed(crops), boxes) if crops else ())

    def scan(index: int) -> Scan | InputError:
        if error := found[index][0].error:
            return error
        (whole, (height, width)), own = wholes[index], crops_in(found[index])
        small = np.array([whole, *map(thumbnail, own)] if own else [], "<f2")
        return Scan(width, height, b"".join(next(faces).tobytes() for _ in own), small.tobytes())

    return list(map(scan, range(len(pictures))))


def _digest(path: str) -> bytes:
    with suppress(OSError), Path(path).open("rb") as file:  # reading it will report it
        return hashlib.file_digest(file, "sha256").digest()
    return b""


class Scans:
    """What is in each of some pictures. With an index, only new and changed files are read."""

    def __init__(
        self, inputs: Any, index: PathLike | None, min_face: int | None, with_thumbnails: bool
    ) -> None:
        self._intake, self._index, self.min_face = face_intake(min_face), index, min_face
        inputs = listed(inputs)
        given = [
            own
            for own in (inputs if isinstance(inputs, list | tuple) else [inputs])
            if isinstance(own, str | os.PathLike)
        ]
        self._roots = [Path(own).resolve() for own in given if Path(own).is_dir()]
        try:
            self.pictures = self._without_albums(distinct_pictures(inputs))
        except InputError as error:
            if self._roots and index and Path(index).exists():
                error.args = (f"{error} {index} keeps any faces that were here{_KEPT}",)
            raise
        self.digests = [b""] * len(self.pictures)
        self.found: list[Scan | InputError] = []
        if index is None:
            self.found = [scan for batch in self._read(self.pictures) for scan in batch]
        elif not all(self.pictures.paths):
            raise InputError("An index keeps files, so it cannot be used with pictures in memory.")
        else:
            with self.open_index() as opened:
                self._update(opened, with_thumbnails)

    def open_index(self) -> AbstractContextManager[Index]:
        assert self._index is not None
        names = *DETECTOR_WEIGHTS, EMBEDDING_WEIGHTS, STRANGERS, TRAITS
        weights = hashlib.sha256("".join(map(fingerprint, names)).encode()).hexdigest()[:16]
        return open_index(self._index, weights, self.min_face)

    def _without_albums(self, pictures: Pictures) -> Pictures:
        """Albums that lie inside a given folder hold only copies of its photos."""

        @cache
        def is_album(folder: str) -> bool:
            places = Path(folder).resolve(), *Path(folder).resolve().parents
            albums = next((own for own in places if (own / ALBUM_RECORDS).is_dir()), None)
            return bool(albums and any(root in albums.parents for root in self._roots))

        return pictures[
            np.array([not (p and is_album(os.path.split(p)[0])) for p in pictures.paths], bool)
        ]

    def _read(self, pictures: Pictures) -> Iterator[list[Scan | InputError]]:
        return pictures.in_batches("Finding faces", _scan_batch, self._intake, 32 * count_jobs())

    def _files(self, known: dict[str, File]) -> tuple[list[str], list[File]]:
        """Where each file really is, and its facts. Only one that may be new is hashed."""
        real, places, files = cache(os.path.realpath), [], []
        by_name = {(os.path.split(path)[1], *file[:2]): path for path, file in known.items()}
        for path in self.pictures.paths:
            folder, name = os.path.split(path)
            places.append(place := f"{real(folder).rstrip(os.sep)}{os.sep}{name}")
            file = File(0, 0, 0)
            with suppress(OSError):
                status = os.stat(path)  # noqa: PTH116  (Path would take several times as long)
                file = File(status.st_size, status.st_mtime_ns, device_of(status))
                # A file of the same name, size and time, which is gone from its old place, moved.
                old = place if place in known else by_name.get((name, *file[:2]))
                if (
                    old
                    and known[old][:2] == file[:2]
                    and (old == place or not os.path.lexists(old))
                ):
                    file = file._replace(digest=known[old].digest)
            files.append(file)
        return places, files

    def _update(self, index: Index, with_thumbnails: bool) -> None:
        known, photos = index.files(), index.photos(with_thumbnails)
        places, files = self._files(known)
        scans: dict[bytes, Scan | InputError] = {
            digest: Scan(*row) for digest, row in photos.items()
        }
        if any(len(own[2]) % FACE.itemsize for own in photos.values()):
            raise InputError(f"{self._index}: the index is damaged. Delete it, and run this again.")
        if index.has_other_weights():
            note(f"{self._index}: was made with other weights, so its photos are read again.")
        waiting = [
            i
            for i, file in enumerate(files)
            if file.digest not in scans or known.get(places[i]) != file
        ]
        errors: dict[int, InputError] = {}
        n_read = 0
        # Each batch is saved by itself, so that a run that is stopped loses little.
        for part in spans(
            len(waiting), _SAVED_AT_ONCE * count_jobs() * self.pictures.runner.slots()
        ):
            progress("Indexing", part.start, len(waiting))
            batch = waiting[part]
            for i, digest in zip(
                batch,
                map_parallel(lambda i: files[i].digest or _digest(places[i]), batch),
                strict=True,
            ):
                files[i] = files[i]._replace(digest=digest)
            unread = [i for i in batch if files[i].digest not in scans]
            new: dict[bytes, tuple[Any, ...]] = {}
            for i, scan in zip(unread, chain(*self._read(self.pictures[unread])), strict=True):
                if isinstance(scan, Scan) and files[i].digest:
                    scans[files[i].digest] = new[files[i].digest] = scan
                else:
                    errors[i] = (
                        scan
                        if isinstance(scan, InputError)
                        else InputError(f"{places[i]}: changed while it was read.")
                    )
            index.add({places[i]: files[i] for i in batch if i not in errors}, new)
            n_read += len(unread)
        # A linked folder's files are really elsewhere, so their own folders count too.
        folders, seen = {*map(str, self._roots), *map(os.path.dirname, places)}, set(places)
        missing = {
            path: file
            for path, file in known.items()
            if path not in seen and not folders.isdisjoint(map(str, Path(path).parents))
        }
        n_dropped = index.drop(missing) if missing or waiting else 0
        n_away = sum(not os.path.lexists(path) for path in missing) - n_dropped
        note(
            f"{self._index}: read {counted(n_read, 'photo')}, and knew {len(files) - n_read:,}."
            + f" Moved or deleted: {n_dropped:,}." * bool(n_dropped)
            + f" It keeps the faces of {counted(n_away, 'missing photo')}{_KEPT}" * bool(n_away)
        )
        self.digests = [file.digest for file in files]
        self.found = [errors.get(i) or scans[digest] for i, digest in enumerate(self.digests)]

    def faces(self) -> tuple[Array, Array]:
        """Every `FACE`, and the index of each one's picture."""
        blobs = [scan.faces if isinstance(scan, Scan) else b"" for scan in self.found]
        counts = np.fromiter(map(len, blobs), int) // FACE.itemsize
        return np.frombuffer(b"".join(blobs), FACE), np.repeat(np.arange(len(blobs)), counts)
