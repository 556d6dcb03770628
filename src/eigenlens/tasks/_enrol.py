"""Adds people and photos to a model, and takes them out."""

import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._errors import InputError
from eigenlens._files import PathLike, file_error, unfinished_files
from eigenlens._parallel import map_parallel
from eigenlens._progress import counted, first_few, note
from eigenlens._types import Array
from eigenlens.io._dataset import clean_label
from eigenlens.io._find import find_images
from eigenlens.io._read import read_image
from eigenlens.model.recipes._settings import named_steps
from eigenlens.model.store._file import check_model_target, load, save
from eigenlens.model.streams._files import decoding_size
from eigenlens.ops._arrays import as_image
from eigenlens.steps._base import Mergeable
from eigenlens.steps.classify._base import Gallery
from eigenlens.tasks._identify import classifier_of, describe_crops, find_subjects


def gallery_of(model: Pipeline) -> Gallery:
    classifier = classifier_of(model)
    if not isinstance(classifier, Gallery):
        name = getattr(model, "about", {}).get("recipe", type(classifier).__name__)
        raise InputError(
            f"A model of the recipe {name} keeps no gallery to edit. Train it again instead."
        )
    return classifier


def learned_bases(model: Pipeline) -> list[str]:
    """The steps that were learned from the first training photos, and that edits leave alone."""
    return [name for name, step in named_steps(model) if isinstance(step, Mergeable)]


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


def _main_crop(model: Pipeline, given: Any, name: str) -> Array | str:
    """The crop to enrol, or why there is none."""
    try:
        is_file = isinstance(given, str)
        image = (
            read_image(given, shrink_to=decoding_size(model.steps[0][1]))
            if is_file
            else as_image(given)
        )
    except InputError as error:
        return str(error)
    for face, fault in find_subjects(model, image, main_only=True):
        if face.doubt:
            note(f"Check the face that was taken from {name}: {face.doubt}")
        return f"{name}: the picture is {fault}." if fault else face.crop
    return f"{name}: no face was found."


def _sources_of(gallery: Gallery, label: Any) -> list[str]:
    return [gallery.sources_[index] for index in np.flatnonzero(gallery.rows_of(label))]


def _distinct_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Numbered where they would repeat, so that `remove` can take one photo alone."""
    used, names = set(taken), []
    for name in wanted:
        options = (f"{name} ({number})" if number > 1 else name for number in itertools.count(1))
        names.append(name and next(option for option in options if option not in used))
        used.add(names[-1])
    return names


def _note_conflicts(gallery: Gallery, label: Any, features: Array, names: Sequence[str]) -> None:
    others = [known for known in gallery.classes_.tolist() if known != label]
    if alike := [known for known in others if str(known).casefold() == str(label).casefold()]:
        note(f"{label} differs from {alike[0]} only in letter case, and is kept apart.")
    if gallery.knows_strangers:
        scores = gallery.class_scores(features)
        for index in np.flatnonzero(gallery.accepts(features, scores)).tolist():
            if (taken_for := gallery.classes_[scores[index].argmax()]) != label:
                note(f"Check {names[index] or f'image {index}'}: it looks like {taken_for}.")


def add(
    model: Pipeline, label: Any, images: Iterable[Any], *, names: Sequence[str] | None = None
) -> int:
    """Enrol photos under a new or a known label, in place. The training folder is not needed.

    If any photo cannot be used, all such photos are listed in an `InputError`, and none is added.

    Parameters
    ----------
    model : Pipeline
        Of an identification recipe: any but "attribute", "texture" and "lbp-pca-svm".
    label : str
    images : list of grey arrays, or of image files and folders
    names : list of str, optional
        What to call the photos in answers and in `remove`. Files go by their paths.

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
    gallery = gallery_of(model)
    label = _as_class(label, gallery)
    given = [images] if isinstance(images, str | os.PathLike) else list(images)
    given = [
        i for g in given for i in (find_images([g]) if isinstance(g, str | os.PathLike) else [g])
    ]
    sources = (
        [item if isinstance(item, str) else "" for item in given] if names is None else list(names)
    )
    if not given or len(sources) != len(given):
        raise InputError(
            f"Expected images, and as many names, got {len(given)} and {len(sources)}."
        )
    crops = map_parallel(
        lambda i: _main_crop(model, given[i], sources[i] or f"image {i}"), range(len(given))
    )
    if faults := [crop for crop in crops if isinstance(crop, str)]:
        raise InputError(
            "\n  ".join(
                [f"Nothing was added. Cannot use {counted(len(faults), 'image')}:", *faults]
            )
        )
    features = np.asarray(
        describe_crops(model, [crop for crop in crops if not isinstance(crop, str)])
    )
    fresh = np.flatnonzero(~gallery.holds(features, label))
    if len(fresh) < len(given):
        note(f"Passed over {counted(len(given) - len(fresh), 'photo')} that {label} already has.")
    if len(fresh):
        names = _distinct_names([sources[index] for index in fresh], _sources_of(gallery, label))
        _note_conflicts(gallery, label, features[fresh], names)
        gallery.edit(
            np.ones(len(gallery.gallery_), bool), features[fresh], [label] * len(fresh), names
        )
    return len(fresh)


def _tail(path: str) -> tuple[str, ...]:
    return tuple(
        p
        for p in PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/")).parts
        if p != ".."
    )


def _are_two_files(first: str, second: str) -> bool:
    one, other = Path(first), Path(second)
    return len(one.parts) > 1 and one.exists() and other.exists() and not one.samefile(other)


def _find_photo(wanted: str, sources: Sequence[str], label: Any) -> str:
    """The photo with this path, or the only one whose path ends as this one does."""
    if wanted in sources:
        return wanted
    names = sorted(set(filter(None, sources)))
    tails = _tail(wanted), _tail(str(Path(wanted).resolve()))
    found = [
        name
        for name in names
        if not _are_two_files(wanted, name)
        and any(
            t and (t[-len(_tail(name)) :] == _tail(name) or _tail(name)[-len(t) :] == t)
            for t in tails
        )
    ]
    if len(found) != 1:
        problem = "matches several photos" if found else "is not a photo"
        raise InputError(
            f"{wanted}: {problem} of {label}. Choose from: {first_few(found or names, 20)}"
        )
    note(f"Took {wanted} to mean {found[0]}.")
    return found[0]


def remove(model: Pipeline, label: Any, photos: Iterable[PathLike] = ()) -> int:
    """Take a label, or some of its photos, out of a model, in place.

    Parameters
    ----------
    model : Pipeline
    label : str
    photos : list of paths, optional
        As they were given when training or adding, or their last parts. The files need not exist.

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
    gallery = gallery_of(model)
    label = _as_class(label, gallery)
    leaving = gallery.rows_of(label)
    if not leaving.any():
        raise InputError(
            f"The model has no label {label!r}. It has: {first_few(gallery.classes_.tolist(), 20)}"
        )
    own = _sources_of(gallery, label)
    given = [photos] if isinstance(photos, str | os.PathLike) else photos
    if wanted := {_find_photo(os.fspath(photo), own, label) for photo in given}:
        leaving &= [source in wanted for source in gallery.sources_]
    if leaving.all():
        raise InputError("That would leave the model empty. Delete its file instead.")
    gallery.edit(~leaving)
    if bases := learned_bases(model):
        note(
            f"The step {bases[0]!r} was learned from the first training photos and keeps traces of "
            "them. Train again to be rid of those."
        )
    return int(leaving.sum())


@contextmanager
def edit(path: PathLike) -> Iterator[Pipeline]:
    """Load a model under a lock, and save it when the ``with`` block ends without an error.

    Edits from several processes take turns, so none is lost. The lock is an empty hidden file
    beside the model.

    Examples
    --------
    >>> import eigenlens as el
    >>> file = sample_folder / "surfaces.eigenlens"
    >>> el.save(el.train(sample_folder / "train", "lbph"), file)
    >>> with el.edit(file) as model:
    ...     _ = el.remove(model, "grass")
    >>> el.load(file).classes_.tolist()
    ['brick', 'gravel']
    """
    from filelock import FileLock

    try:
        target = Path(path).resolve(strict=True)
    except OSError as error:
        raise file_error(path, error) from None
    check_model_target(path)
    with FileLock(target.with_name(f".{target.name}.lock")):
        model = load(path)
        yield model
        for leftover in unfinished_files(path):  # they may hold someone who has since been removed
            leftover.unlink(missing_ok=True)
        save(model, path)
