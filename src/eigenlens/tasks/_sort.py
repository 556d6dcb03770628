"""Groups the faces in a pile of photos by person."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._files import PathLike
from eigenlens._machine import count_jobs
from eigenlens._messages import InputError, counted, first_few, note
from eigenlens._types import Array
from eigenlens.faces._gallery import EmbeddingGallery
from eigenlens.faces._grouping import group_faces
from eigenlens.io._find import find_images
from eigenlens.io._pictures import Pictures
from eigenlens.io._read import see
from eigenlens.model._intake import Box, Region, crops_in
from eigenlens.model._model import Model
from eigenlens.model._settings import with_min_face
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.pixels._duplicates import duplicate_groups, merge_groups
from eigenlens.recipes._recipes import recipe

# A face is a copy of another if their thumbnails are this near, as well as those of their photos,
# and their places differ by less than this share of their size. A fixed camera repeats the photo.
_SAME_PIXELS, _SAME_PLACE = 0.12, 0.15


class Seen(NamedTuple):
    """One face, or a picture that has none."""

    path: str
    region: Region  # without its crop
    row: Array | None
    label: Any  # from a model that names people


def face_describer(min_face: int | None, name: str = "faces") -> Model:
    """The steps of a recipe on landmarks, but for its classifier. They need no training."""
    model = Model(recipe(name, detect=True).steps[:-1])
    model["detect"].fit([np.zeros((1, 1), np.uint8)])
    return with_min_face(model, min_face)


def _as_seen_by(namer: Model, region: Region) -> Region:
    """Older models frame a face in their own way, which the crop leaves room for."""
    if region.crop is None or (
        isinstance(namer.head, EmbeddingGallery) and len(namer.describers) == 1
    ):
        return region
    return namer.intake(answering=True).regions(see(region.crop))[0]


def _describe_batch(shared: tuple[Model, Model | None], pictures: Pictures) -> list[Seen]:
    describer, namer = shared
    found = replace(describer.intake(), overviews=True).read(pictures)
    paths = [path for path, own in zip(pictures.names, found, strict=True) for _ in own]
    regions = [region for own in found for region in own]
    rows = iter(describer.describe(crops) if (crops := crops_in(regions)) else ())
    labels = [None] * len(regions)
    if namer:
        faces = [[_as_seen_by(namer, region) for region in own] for own in found]
        labels = [answer.label for answer in namer.answer(faces, 1)]
    return [
        Seen(
            path,
            r._replace(crop=None, landmarks=None),
            None if r.crop is None else next(rows),
            label,
        )
        for path, r, label in zip(paths, regions, labels, strict=True)
    ]


def describe_pile(
    inputs: PathLike | Iterable[PathLike], describer: Model, namer: Model | None = None
) -> Iterator[Seen]:
    """Each file once, even if it is given twice or by two paths."""
    paths: dict[Path, str] = {}
    for path in find_images(inputs):
        paths.setdefault(Path(os.path.realpath(Path(path).parent), Path(path).name), path)
    pictures = Pictures.of(paths.values())
    length = (32 if describer.resizes else 4) * count_jobs()
    for batch in pictures.in_batches("Finding faces", _describe_batch, (describer, namer), length):
        yield from batch


@dataclass(frozen=True)
class SortedFace:
    """A face that `sort_faces` found, or a photo that has none.

    Attributes
    ----------
    path : str
    box : (x, y, width, height) or None
    group : str or None
        A name that the model knows, or "person-1" and so on, the largest group first. None for a
        face that is alone.
    reason : {"no face", "error"} or None
    error : str or None
    embedding : array or None
    min_face : int or None
        As it was given.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.SortedFace("wall.jpg", reason="no face").to_json()
    {'path': 'wall.jpg', 'group': None, 'reason': 'no face'}
    """

    path: str
    box: Box | None = None
    group: str | None = None
    reason: str | None = None
    error: str | None = None
    embedding: Array | None = field(default=None, repr=False, compare=False)
    min_face: int | None = field(default=None, repr=False)

    def to_json(self) -> dict[str, Any]:
        """The object that ``sort --json`` prints."""
        box = {"box": list(self.box)} if self.box else {}
        failure = {key: text for key in ("reason", "error") if (text := getattr(self, key))}
        return {"path": self.path} | box | {"group": self.group} | failure


def _originals(faces: list[Seen], photos: Array) -> Array:
    """For each face, the index of its largest copy, which may be itself."""
    boxes = np.array([face.region.box for face in faces], float)
    overviews = [face.region.overview for face in faces if face.region.overview]
    frames = np.array([overview.size for overview in overviews])
    centres = (boxes[:, :2] + boxes[:, 2:] / 2) / frames - 0.5
    places = np.sort(np.abs(centres))  # the same in a copy that is turned or mirrored
    reaches = _SAME_PLACE * (boxes[:, 2:] / frames).max(1)
    wholes = np.array([overviews[index].whole for index in np.unique_all(photos).indices])
    scenes, originals = duplicate_groups(wholes, _SAME_PIXELS)[photos], np.arange(len(faces))
    small = np.array([overview.face for overview in overviews])
    for scene in class_members(scenes, scenes.max() + 1):
        kept = np.empty(0, int)
        for index in scene[np.argsort(-frames[scene].prod(1), kind="stable")]:
            is_there = (np.abs(places[kept] - places[index]) < reaches[index]).all(1)
            near = kept[is_there & (photos[kept] != photos[index])]
            views = small[index], small[index, :, ::-1]
            gaps = np.minimum(*(np.linalg.norm(small[near] - view, axis=(1, 2)) for view in views))
            if gaps.min(initial=np.inf) <= _SAME_PIXELS:
                originals[index] = near[gaps.argmin()]
            else:
                kept = np.append(kept, index)
    return originals


def _group_names(groups: Array, taken: set[str]) -> list[str | None]:
    sizes = np.bincount(groups)
    free = (name for number in count(1) if (name := f"person-{number}") not in taken)
    names = {group: next(free) for group in np.argsort(-sizes, kind="stable") if sizes[group] > 1}
    return [names.get(group) for group in groups]


def _names(faces: list[Seen], taken: set[str]) -> list[str | None]:
    """Each face's group. A copy has no say, and goes where its original goes."""
    photos = np.unique_inverse(np.array([face.path for face in faces], object))[1]
    originals = _originals(faces, photos)
    is_copy = originals != np.arange(len(faces))
    if copies := [*dict.fromkeys(faces[index].path for index in np.flatnonzero(is_copy))]:
        note(f"Counted {counted(len(copies), 'repeated photo')} once: {first_few(copies)}")
    photos = merge_groups(photos.max() + 1, [photos], [photos[originals]])[photos]
    names = [None if face.label is None else str(face.label) for face in faces]
    if len(unnamed := np.flatnonzero(~is_copy & [name is None for name in names])):
        groups = group_faces(np.array([faces[index].row for index in unnamed]), photos[unnamed])
        for index, name in zip(unnamed, _group_names(groups, taken), strict=True):
            names[index] = name
    return [names[index] for index in originals]


def sort_faces(
    inputs: PathLike | Iterable[PathLike],
    model: Pipeline | None = None,
    *,
    min_face: int | None = None,
) -> list[SortedFace]:
    """Group every face in image files and folders by person. Nothing is written.

    Copies of a photo, also resized ones, count once, and each of them gets the same groups.

    Parameters
    ----------
    inputs : path or list of paths
    model : Pipeline, optional
        Of the recipe "faces". The faces that it names get those names, and the rest are grouped.
    min_face : int, optional
        As for `find_faces`.

    Returns
    -------
    list of SortedFace
        In the order of the files, and within one as `find_faces` gives them.

    Examples
    --------
    >>> import eigenlens as el
    >>> {face.reason for face in el.sort_faces(sample_folder / "test/brick")}
    {'no face'}
    """
    namer = None if model is None else Model.of(model)
    if namer and not namer.knows_strangers:
        raise InputError(
            f"A model of the recipe {namer.name} would give every stranger a name. "
            "Sort with a model of the recipe faces, or with none."
        )
    pile = list(describe_pile(inputs, face_describer(min_face), namer))
    known = {str(label).casefold() for label in namer.head.classes_} if namer else set()
    found = [seen for seen in pile if seen.row is not None]
    names, faces = iter(_names(found, known) if found else ()), []
    for path, region, row, _ in pile:
        if row is None:
            faces.append(SortedFace(path, reason=region.fault, error=region.remark))
        else:
            group = next(names)
            faces.append(SortedFace(path, region.box, group, embedding=row, min_face=min_face))
    return faces
