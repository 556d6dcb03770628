"""Takes people and photos out of a model."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from sklearn.pipeline import Pipeline

from eigenlens._files import PathLike, Shortened, as_several, is_absolute, place_of
from eigenlens._messages import InputError, first_few, note
from eigenlens.model._model import Model
from eigenlens.tasks._names import editable_gallery, known_label


class WouldBeEmptyError(InputError):
    def __init__(self, count: int) -> None:
        super().__init__("That would leave the model empty. Delete its file instead.")
        self.count = count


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
    gallery = editable_gallery(model := Model.of(model))
    leaving = gallery.rows_of(label := known_label(label, gallery))
    own = gallery.sources_of(label)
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
