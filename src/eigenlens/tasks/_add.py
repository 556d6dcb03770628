"""Adds people and photos to a model, and points out what looks like a mistake."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._answer import Answer
from eigenlens._files import as_several, without_roots
from eigenlens._messages import (
    InputError,
    NoFaceError,
    counted,
    distinct_names,
    first_few,
    note,
    option,
)
from eigenlens._settings import check_whole
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop, embeddings_for, labels_are_people, trained_without_faces
from eigenlens.faces._subjects import numbered_faces, stray_faces, take_faces
from eigenlens.io._pictures import Pictures, gather
from eigenlens.model._intake import Region, caching_searches, complaint, crops_in, error_class
from eigenlens.model._model import Model
from eigenlens.recipes._blueprint import with_min_face
from eigenlens.steps.heads._gallery import SAME_PHOTO, Gallery
from eigenlens.tasks._names import editable_gallery, label_to_give, note_alike_name

_COMPARED_AT_ONCE = 2000
_LIKELY = 0.6  # the share of the threshold that is enough once the user has said who it is
# The cosine that 99% of copies at a third of the size reach. Two children reach it too.
_NEAR_PHOTO = 0.7


def _most_like(label: object, answers: list[Answer]) -> int | None:
    """The face that is most like the label's enrolled photos, if any is like them at all."""
    scores = {
        index: best.score
        for index, answer in enumerate(answers)
        if (best := answer.candidates[0]).label == label
        and (answer.threshold is None or best.score >= _LIKELY * answer.threshold)
    }
    return max(scores, key=scores.__getitem__, default=None)


def _refuse_to_guess(model: Model, label: object, name: str, faces: list[Region]) -> None:
    """The label may correct the name of an enrolled face, or mean someone else in the photo."""
    likeness = _likeness_elsewhere(editable_gallery(model), label, model.describe(crops_in(faces)))
    if len(held := np.flatnonzero((likeness >= SAME_PHOTO).any(1))):
        raise InputError(
            f"{name}: has {len(faces)} faces, and another label has face {held[0] + 1}. "
            f"Choose the face of {label} with {option('face')}."
        )


def _by_likeness(
    model: Model, label: object, pictures: Pictures, regions: list[Region], move: bool
) -> Array:
    """The face of each photo that is most like the label's others, or else one without a name."""
    intake, numbered = model.intake(), numbered_faces(pictures, regions)
    chosen, subjects = np.zeros(len(pictures), int), dict(numbered)
    if model.finder and not (is_known := label in model.head.classes_.tolist()):
        chosen = model.finder.choose(intake, pictures, np.zeros(len(pictures)), regions)
    for index in (i for i, r in enumerate(regions) if r.n_found > 1 and i not in numbered):
        answers = model.answer([faces := intake.regions(pictures.decode(index, intake.colour))])
        face = _most_like(label, answers) if is_known else None
        if move and (face is None or not model.answers_unknown):  # then any bystander may match
            _refuse_to_guess(model, label, pictures.names[index], faces)
        free = [number for number, answer in enumerate(answers) if answer.label is None]
        if face is not None:
            subjects[index] = face
        elif free and (taken := answers[chosen[index]].label) is not None:
            subjects[index], choice = free[0], f"passed over {taken}, and took face {free[0] + 1}"
            note(f"{pictures.names[index]}: {choice}. {option('face')} chooses.")
    chosen[list(subjects)] = take_faces(regions, subjects)[list(subjects)]
    return chosen


def _faces_to_enrol(
    model: Model, label: object, pictures: Pictures, face: int | None, move: bool
) -> list[Region]:
    regions = (intake := model.intake()).main_regions(pictures)
    if face is None:
        chosen = _by_likeness(model, label, pictures, regions, move)
    else:
        check_whole("face", face, 1)
        for name, region in zip(pictures.names, regions, strict=True):
            if region.picture and face > (count := max(region.n_found, 1)):
                raise InputError(f"{name}: has {counted(count, 'face')}, so it has no face {face}.")
        chosen = take_faces(regions, {i: face - 1 for i, r in enumerate(regions) if r.n_found})
    moved = np.flatnonzero(chosen)
    again = intake.main_regions(replace(pictures, chosen=chosen)[moved])
    for index, region in zip(moved, again, strict=True):
        regions[index] = region
    return regions


def _likeness_elsewhere(gallery: Gallery, label: Any, features: Array) -> Array:
    return np.asarray(gallery.likeness(features) * ~gallery.rows_of(label))


def _check_photos(
    gallery: Gallery, label: Any, features: Array, names: Sequence[str], fresh: Array, move: bool
) -> Array:
    """Notes each photo that another label has or may have, and fresh ones that seem someone else.

    Gives which rows of the gallery are the other labels' copies.
    """
    known, likeness = gallery.classes_.tolist(), _likeness_elsewhere(gallery, label, features)
    copies = likeness >= SAME_PHOTO
    scores = gallery.class_scores(features)[:, known.index(label)] if label in known else None
    for index, answer in enumerate(gallery.answer(features, 1)):
        name = names[index] or f"image {index}"
        if near := [
            f"{gallery.sources_[row] or 'a photo'} of {known[gallery.gallery_classes_[row]]}"
            for row in np.flatnonzero((likeness[index] >= _NEAR_PHOTO) & ~copies[index])
        ]:
            note(f"Check {name}: it is much like {first_few(near)}. Remove any that is misnamed.")
        if owners := [known[code] for code in np.unique(gallery.gallery_classes_[copies[index]])]:
            exact = gallery.holds(features[[index]], owners[0])[0]
            warning = "{} has this very photo" if exact else "it looks like {}, who has a copy"
            stays = f"It stays there too; {option('move', True)} takes it away."
            fate = f"It moves to {label}." if move else stays
            note(f"Check {name}: {warning.format(first_few(owners))}. {fate}")
        elif answer.threshold is None or index not in fresh:
            continue
        elif answer.label not in (None, label):
            note(f"Check {name}: it looks like {answer.label}.")
        elif scores is not None and scores[index] < _LIKELY * answer.threshold:
            note(f"Check {name}: it does not look like the other photos of {label}.")
    taken = copies.any(0)
    if (
        move
        and (lost := np.setdiff1d(gallery.gallery_classes_, gallery.gallery_classes_[~taken])).size
    ):
        note(
            f"That leaves no photo of {first_few([known[c] for c in lost])}, so the name goes too."
        )
    return np.asarray(taken)


def _note_strays(embeddings: Array, names: Array) -> None:
    """A new label has no photos to compare with, so these are compared with each other."""
    for part in np.array_split(np.arange(len(names)), -(-len(names) // _COMPARED_AT_ONCE)):
        if doubted := first_few(names[part[stray_faces(embeddings[part])]].tolist()):
            note(f"Check {doubted}: not like the other photos given. Remove any of someone else.")


def _refuse_faulty(model: Model, pictures: Pictures, regions: list[Region]) -> None:
    # A model that never saw a face would enrol all of a photo, and so its background.
    for index in range(len(pictures)) if trained_without_faces(model) else ():
        if not regions[index].error and FaceCrop().fit([pictures.decode(index)]).detect_:
            raise InputError(
                f"{pictures.names[index]}: shows a face, but this model saw none in training and "
                "would enrol the background too. Train again with this photo, or with "
                f"{option('detect', False)}."
            )
    pairs = list(zip(pictures.names, regions, strict=True))
    if faults := [complaint(name, region) for name, region in pairs if region.fault]:
        heading = f"Nothing was added. Cannot use {counted(len(faults), 'image')}:"
        faceless = all(region.fault in (None, "no face") for region in regions)
        raise (NoFaceError if faceless else error_class(regions))("\n  ".join([heading, *faults]))
    for name, region in pairs:
        if region.remark:
            note(f"Check {complaint(name, region)}.")


@caching_searches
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
        As for `identify`.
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
    gallery = editable_gallery(model := Model.of(model))
    label = label_to_give(label, gallery)
    pictures = Pictures.of(gather(images))
    sources = pictures.paths if names is None else as_several(names)
    if not len(pictures) or len(sources) != len(pictures):
        raise InputError(
            f"Expected images, and as many names, got {len(pictures)} and {len(sources)}."
        )
    called = np.array([s or name for s, name in zip(sources, pictures.names, strict=True)], object)
    pictures = replace(pictures, names=called)
    regions = _faces_to_enrol(with_min_face(model, min_face), label, pictures, face, move)
    _refuse_faulty(model, pictures, regions)
    features = np.asarray(model.describe(crops_in(regions)))
    fresh = np.flatnonzero(~gallery.holds(features, label))
    if len(fresh) < len(pictures):
        repeats = counted(len(pictures) - len(fresh), "photo")
        note(f"Passed over {repeats} that {label} already has.")
    # Numbered where they would repeat, so that `remove` can take one photo alone.
    own = gallery.sources_of(label)
    short = without_roots([*own, *(sources[index] for index in fresh)])[len(own) :]
    called[fresh] = names = distinct_names(short, own)
    note_alike_name(label, known := gallery.classes_.tolist())
    if label not in known and len(called) > 1 and labels_are_people(model):
        _note_strays(embeddings_for(model, crops_in(regions), features), called)
    leaving = _check_photos(gallery, label, features, called.tolist(), fresh, move) & move
    if len(fresh):
        gallery.edit(~leaving, features[fresh], [label] * len(fresh), names)
    elif leaving.any():
        gallery.edit(~leaving)
    return len(fresh)
