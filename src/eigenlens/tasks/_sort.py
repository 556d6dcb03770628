"""Groups the faces in a pile of photos by person."""

import os
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._answer import Answer
from eigenlens._machine import count_jobs
from eigenlens._messages import InputError, counted, first_few, note
from eigenlens._types import Array, Size
from eigenlens.faces._descriptors import FaceEmbedding
from eigenlens.faces._grouping import group_faces
from eigenlens.io._pictures import Pictures, gather
from eigenlens.model._intake import Region, crops_in, with_sources
from eigenlens.model._model import Model
from eigenlens.ops.linalg._copies import duplicate_groups, merge_groups, thumbnail
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.pixels._picture import Picture
from eigenlens.recipes._recipes import face_describer
from eigenlens.tasks._detect import Face

# A face is a copy of another if their thumbnails are this near, as well as those of their photos,
# and their places differ by less than this share of their size. A fixed camera repeats the photo.
_SAME_PIXELS, _SAME_PLACE = 0.12, 0.15


@dataclass(frozen=True)
class SortedFace(Answer):
    """An `Answer` of `sort_faces`: a face, or a photo that has none.

    Attributes
    ----------
    group : str or None
        Its label: a name that the model knows, or "person-1" and so on, the largest group first.
        None for a face that is alone.
    embedding : array or None
        Its features.
    min_face : int or None
        As it was given.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.SortedFace(path="wall.jpg", reason="no face").to_json()
    {'path': 'wall.jpg', 'group': None, 'reason': 'no face'}
    """

    path: str = ""
    min_face: int | None = field(default=None, repr=False)

    @property
    def group(self) -> str | None:
        return None if self.label is None else str(self.label)

    @property
    def embedding(self) -> Array | None:
        return self.features

    def to_json(self) -> dict[str, Any]:
        """The object that ``sort --json`` prints."""
        group = {"group": self.group}
        return self._present("path", "box") | group | self._present("reason", "error")


class _Thumbnails(NamedTuple):
    """What tells the copies of a face."""

    face: Array
    whole: Array
    size: Size  # the picture's width and height


def distinct_pictures(inputs: Any) -> Pictures:
    """Each file once, even if it is given twice or by two paths."""
    pictures: dict[object, Any] = {}
    for given in gather(inputs):
        is_path = isinstance(given, str)
        place = (os.path.realpath(Path(given).parent), Path(given).name) if is_path else object()
        pictures.setdefault(place, given)
    return Pictures.of(pictures.values())


def _named(namer: Model, found: list[list[Region]]) -> list[Any]:
    """Each region's label. A model may frame a face in its own way, which the crop has room for."""
    intake = namer.intake(answering=True)

    def framed(region: Region) -> Region:
        return intake.regions(Face.of(region).picture)[0] if region.picture else region

    return [answer.label for answer in namer.answer([list(map(framed, own)) for own in found])]


def _describe_batch(
    shared: tuple[Model, Model | None], pictures: Pictures
) -> tuple[list[Answer], list[_Thumbnails]]:
    """An answer for each region, and the thumbnails of those that are faces."""
    describer, namer = shared
    wholes: dict[int, tuple[Array, Size]] = {}

    def keep_thumbnail(index: int, picture: Picture) -> None:
        wholes[index] = thumbnail(picture.pixels), picture.size[::-1]

    found = describer.intake().read(pictures, inspect=keep_thumbnail)
    answers = with_sources(describer.answer(found), found, pictures)
    if namer:
        labels = _named(namer, found)
        answers = [replace(a, label=label) for a, label in zip(answers, labels, strict=True)]
    crops = ((index, crop) for index, own in enumerate(found) for crop in crops_in(own))
    return answers, [_Thumbnails(thumbnail(crop), *wholes[index]) for index, crop in crops]


def _originals(faces: list[Answer], thumbnails: list[_Thumbnails], photos: Array) -> Array:
    """For each face, the index of its largest copy, which may be itself."""
    boxes = np.array([face.box for face in faces], float)
    frames = np.array([own.size for own in thumbnails])
    centres = (boxes[:, :2] + boxes[:, 2:] / 2) / frames - 0.5
    places = np.sort(np.abs(centres))  # the same in a copy that is turned or mirrored
    reaches = _SAME_PLACE * (boxes[:, 2:] / frames).max(1)
    wholes = np.array([thumbnails[index].whole for index in np.unique_all(photos).indices])
    scenes, originals = duplicate_groups(wholes, _SAME_PIXELS)[photos], np.arange(len(faces))
    small = np.array([own.face for own in thumbnails])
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


def _names(faces: list[Answer], thumbnails: list[_Thumbnails], taken: set[str]) -> list[Any]:
    """Each face's group. A copy has no say, and goes where its original goes."""
    photos = np.unique_inverse(np.array([face.path for face in faces], object))[1]
    originals = _originals(faces, thumbnails, photos)
    is_copy = originals != np.arange(len(faces))
    if copies := [*dict.fromkeys(faces[index].path for index in np.flatnonzero(is_copy))]:
        note(f"Counted {counted(len(copies), 'repeated photo')} once: {first_few(copies)}")
    photos = merge_groups(int(photos.max()) + 1, [photos], [photos[originals]])[photos]
    names = [face.label for face in faces]
    if len(unnamed := np.flatnonzero(~is_copy & [name is None for name in names])):
        embeddings = np.array([faces[index].features for index in unnamed])
        groups = group_faces(embeddings, photos[unnamed])
        for index, name in zip(unnamed, _group_names(groups, taken), strict=True):
            names[index] = name
    return [names[index] for index in originals]


def sort_faces(
    inputs: Any, model: Pipeline | None = None, *, min_face: int | None = None
) -> list[SortedFace]:
    """Group every face in image files and folders by person. Nothing is written.

    Copies of a photo, also resized ones, count once, and each of them gets the same groups.

    Parameters
    ----------
    inputs : path, picture or a list of them
        Files, folders, or pictures as for `find_faces`, which are called "image 0" and so on.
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
    if namer and not namer.is_open_gallery:
        raise InputError(
            f"A model of the recipe {namer.name} could give every stranger a name. "
            "Sort with a model of the recipe faces, or with none."
        )
    shared, pictures = (face_describer(FaceEmbedding(), min_face), namer), distinct_pictures(inputs)
    batches = list(pictures.in_batches("Finding faces", _describe_batch, shared, 32 * count_jobs()))
    answers = [answer for own, _ in batches for answer in own]
    thumbnails = [thumbnail for _, own in batches for thumbnail in own]
    known = {str(label).casefold() for label in namer.head.classes_} if namer else set()
    faces = [answer for answer in answers if answer.box]
    names = iter(_names(faces, thumbnails, known) if faces else ())
    grouped = (replace(answer, label=next(names)) if answer.box else answer for answer in answers)
    return [SortedFace(**vars(answer), min_face=min_face) for answer in grouped]
