"""Adds people and photos to a model, and takes them out."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._answer import Answer
from eigenlens._files import PathLike, as_several
from eigenlens._messages import InputError, counted, distinct_names, first_few, note
from eigenlens._paths import Shortened, is_absolute, place_of, without_roots
from eigenlens._settings import check_whole
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.faces._finder import recalling_faces
from eigenlens.faces._subjects import find_subjects, numbered_faces, read_subjects
from eigenlens.io._dataset import clean_label, text_array
from eigenlens.io._find import find_images
from eigenlens.io._pictures import Pictures, is_one_picture
from eigenlens.model._intake import Region, complaint, crops_in
from eigenlens.model._model import Model
from eigenlens.model._settings import with_min_face
from eigenlens.steps.heads._base import Gallery
from eigenlens.tasks._doubts import LIKELY, check_photos, copies_elsewhere, note_alike_name


def _most_like(label: object, answers: list[Answer]) -> int | None:
    """The face that is most like the label's enrolled photos, if any is like them at all."""
    scores = {
        index: best.score
        for index, answer in enumerate(answers)
        if (best := answer.candidates[0]).label == label
        and (answer.threshold is None or best.score >= LIKELY * answer.threshold)
    }
    return max(scores, key=scores.__getitem__, default=None)


def _refuse_to_guess(model: Model, label: object, name: str, faces: list[Region]) -> None:
    """The label may correct the name of an enrolled face, or mean someone else in the photo."""
    assert model.gallery
    features = model.describe(crops_in(faces))
    if len(held := np.flatnonzero(copies_elsewhere(model.gallery, label, features).any(1))):
        raise InputError(
            f"{name}: has {len(faces)} faces, and another label has face {held[0] + 1}. "
            f"Choose the face of {label} with --face."
        )


def _by_likeness(
    model: Model, label: object, pictures: Pictures, regions: list[Region], move: bool
) -> dict[int, int]:
    intake, labels = model.intake(), np.full(len(pictures), label, object)
    is_known = label in model.head.classes_.tolist()
    numbered = numbered_faces(pictures, regions)
    subjects = numbered if is_known else find_subjects(intake, pictures, labels, regions)
    for index in (i for i, r in enumerate(regions) if r.n_faces > 1 and i not in numbered):
        answers = model.answer([faces := intake.regions(pictures.see(index))], 1)
        face = _most_like(label, answers) if is_known else None
        if move and (face is None or not model.knows_strangers):  # then any bystander may match
            _refuse_to_guess(model, label, pictures.names[index], faces)
        if face is not None:
            subjects[index] = face
        elif (taken := answers[subjects.get(index, 0)].label) is not None:
            free = [face for face, answer in enumerate(answers) if answer.label is None]
            if free:
                subjects[index] = free[0]
                note(
                    f"{pictures.names[index]}: passed over {taken}, and took face {free[0] + 1}. "
                    "--face chooses."
                )
    return subjects


def faces_to_enrol(
    model: Model, label: object, pictures: Pictures, face: int | None, move: bool
) -> list[Region]:
    regions = (intake := model.intake()).main_regions(pictures)
    if face is None:
        subjects = _by_likeness(model, label, pictures, regions, move)
    else:
        check_whole("face", face, 1)
        for name, region in zip(pictures.names, regions, strict=True):
            if region.crop is not None and face > (count := max(region.n_faces, 1)):
                raise InputError(f"{name}: has {counted(count, 'face')}, so it has no face {face}.")
        subjects = {i: face - 1 for i, region in enumerate(regions) if region.n_faces}
    read_subjects(intake, pictures, regions, subjects)
    return regions


class WouldBeEmptyError(InputError):
    def __init__(self, count: int) -> None:
        super().__init__("That would leave the model empty. Delete its file instead.")
        self.count = count


def _gallery_of(model: Model) -> Gallery:
    if not model.gallery:
        raise InputError(
            f"A model of the recipe {model.name} keeps no gallery to edit. Train it again instead."
        )
    return model.gallery


def _as_class(label: Any, gallery: Gallery) -> Any:
    """The label in the type that the model's labels have."""
    if isinstance(gallery.classes_[0], str):
        if not (text := clean_label(str(label))):
            raise InputError("The label is empty.")
        return next(
            (known for known in gallery.classes_.tolist() if clean_label(known) == text), text
        )
    try:
        return int(str(label))
    except ValueError:
        raise InputError(
            f"This model's labels are whole numbers, and {label!r} is not one."
        ) from None


def _sources_of(gallery: Gallery, label: Any) -> list[str]:
    return [gallery.sources_[index] for index in np.flatnonzero(gallery.rows_of(label))]


def _refuse_scenes(model: Model, pictures: Pictures, names: Array, regions: list[Region]) -> None:
    """A model that never saw a face would enrol all of a photo, and so its background."""
    if model.saw_no_faces:
        for index, region in enumerate(regions):
            if region.fault != "error" and FaceCrop().fit([pictures.decode(index)]).detect_:
                raise InputError(
                    f"{names[index]}: shows a face, but this model saw none in training and would "
                    "enrol the background too. Train again with this photo, or with --no-detect."
                )


@recalling_faces()
def add(
    model: Pipeline,
    label: Any,
    images: Iterable[Any],
    *,
    names: Sequence[str] | None = None,
    min_face: int | None = None,
    face: int | None = None,
    move: bool = False,
) -> int:
    """Enrol photos under a new or a known label, in place. The training folder is not needed.

    If any photo cannot be used, all such photos are listed in an `InputError`, and none is added.

    Parameters
    ----------
    model : Pipeline
        Of an identification recipe: any but "attribute", "texture" and "lbp-pca-svm".
    label : str
    images : one picture or folder, or a list of them
        A picture is a path, a PIL image or an array, as for `find_faces`.
    names : list of str, optional
        What to call the photos in answers and in `remove`. Files go by their paths.
    min_face : int, optional
        As for `find_faces`, for these photos alone.
    face : int, optional
        Which face of each photo to take, from 1, in the order of `find_faces`. By default it is
        the one that matches the label's other photos, or else the most prominent that has no name.
    move : bool, default False
        Take each photo away from any other label that has it, even if this label has it already.
        A group photo of which another label has a face needs ``face``, unless a "faces" model
        knows this label among them.

    Returns
    -------
    int
        The number of photos added. One that the label already has is not added again.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "lbph")
    >>> el.add(model, "wall", [sample_folder / "test/brick/0.png"])
    1
    """
    gallery = _gallery_of(model := Model.of(model))
    label = _as_class(label, gallery)
    given = [images] if is_one_picture(images) else list(images)
    given = [
        i for g in given for i in (find_images([g]) if isinstance(g, str | os.PathLike) else [g])
    ]
    sources = (
        [item if isinstance(item, str) else "" for item in given]
        if names is None
        else as_several(names)
    )
    if not given or len(sources) != len(given):
        raise InputError(
            f"Expected images, and as many names, got {len(given)} and {len(sources)}."
        )
    pictures = Pictures.of(given)
    called = text_array(
        source or name for source, name in zip(sources, pictures.names, strict=True)
    )
    regions = faces_to_enrol(
        with_min_face(model, min_face), label, replace(pictures, names=called), face, move
    )
    _refuse_scenes(model, pictures, called, regions)
    if faults := [complaint(n, r) for n, r in zip(called, regions, strict=True) if r.fault]:
        heading = f"Nothing was added. Cannot use {counted(len(faults), 'image')}:"
        raise InputError("\n  ".join([heading, *faults]))
    for name, region in zip(called, regions, strict=True):
        if region.remark:
            note(f"Check {complaint(name, region)}.")
    features = np.asarray(model.describe(crops_in(regions)))
    fresh = np.flatnonzero(~gallery.holds(features, label))
    if len(fresh) < len(given):
        note(f"Passed over {counted(len(given) - len(fresh), 'photo')} that {label} already has.")
    # Numbered where they would repeat, so that `remove` can take one photo alone.
    own = _sources_of(gallery, label)
    short = without_roots([*own, *(sources[index] for index in fresh)])[len(own) :]
    called[fresh] = names = distinct_names(short, own)
    note_alike_name(gallery, label)
    leaving = check_photos(gallery, label, features, called.tolist(), fresh, move) & move
    if len(fresh):
        gallery.edit(~leaving, features[fresh], [label] * len(fresh), names)
    elif leaving.any():
        gallery.edit(~leaving)
    return len(fresh)


def _tail(path: str) -> tuple[str, ...]:
    parts = PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/")).parts
    return tuple(part for part in parts if part != "..")


def _end_alike(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    shared = min(len(first), len(second))
    return shared > 0 and first[-shared:] == second[-shared:]


def _are_two_files(first: str, second: str) -> bool:
    one, other = Path(first), Path(second)
    return len(one.parts) > 1 and one.exists() and other.exists() and not one.samefile(other)


def _may_mean(wanted: str, name: str) -> bool:
    if "\0" in wanted:
        return wanted == name
    tail = _tail(wanted)
    if isinstance(name, Shortened):  # any other path than its own may lead to another file
        leads_elsewhere = is_absolute(wanted) or (len(tail) > 1 and Path(wanted).exists())
        return not leads_elsewhere and bool(tail) and _tail(name)[-len(tail) :] == tail
    tails = tail, _tail(str(Path(wanted).resolve()))
    return any(_end_alike(own, _tail(name)) for own in tails) and not _are_two_files(wanted, name)


def _find_photo(wanted: str, sources: Sequence[str], label: Any, exact: bool) -> str:
    """The photo with this path, or the only one whose path ends as this one does."""
    names, place = sorted(set(filter(None, sources))), place_of(wanted)
    for name in () if exact else names:
        if name.place == place if isinstance(name, Shortened) else name == wanted:
            return name
    found = [name for name in names if (name == wanted if exact else _may_mean(wanted, name))]
    if wanted in found:
        return wanted
    if len(found) != 1:
        problem = "matches several photos" if found else "is not a photo"
        raise InputError(
            f"{wanted}: {problem} of {label}. Choose from: {first_few(found or names, 20)}"
        )
    note(f"Took {wanted} to mean {found[0]}.")
    return found[0]


def remove(
    model: Pipeline, label: Any, photos: PathLike | Iterable[PathLike] = (), *, exact: bool = False
) -> int:
    """Take a label, or some of its photos, out of a model, in place.

    Parameters
    ----------
    model : Pipeline
    label : str
    photos : list of paths, optional
        As they were given when training or adding, or their last parts. The files need not exist.
    exact : bool, default False
        Take only photos that the model calls just so, as a program should.

    Returns
    -------
    int
        The number of photos removed.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "lbph")
    >>> el.remove(model, "brick", ["0.png"])
    1
    """
    gallery = _gallery_of(model := Model.of(model))
    label = _as_class(label, gallery)
    leaving = gallery.rows_of(label)
    if not leaving.any():
        raise InputError(
            f"The model has no label {label!r}. It has: {first_few(gallery.classes_.tolist(), 20)}"
        )
    own = _sources_of(gallery, label)
    if wanted := {_find_photo(os.fspath(photo), own, label, exact) for photo in as_several(photos)}:
        leaving &= [source in wanted for source in gallery.sources_]
    if leaving.all():
        raise WouldBeEmptyError(len(leaving))
    gallery.edit(~leaving)
    if bases := model.learned_bases:
        note(
            f"The step {bases[0]!r} was learned from the first training photos and keeps traces of "
            "them. Train again to be rid of those."
        )
    return int(leaving.sum())
