"""Labelled image files, from a folder or a label file."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from eigenlens._errors import InputError
from eigenlens._files import PathLike
from eigenlens._progress import counted, first_few, note
from eigenlens._types import Array
from eigenlens.io._find import (
    has_image_suffix,
    is_clutter,
    is_image,
    list_folder,
    note_strays,
    walk_images,
)
from eigenlens.io._label_file import read_label_file, read_label_text

_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


@dataclass(frozen=True)
class Dataset:
    """Image files with their labels, as `read_dataset` gives them. No image is held.

    Attributes
    ----------
    paths, labels : arrays of str, shape (n_images,)
    columns : dict of such arrays
        The label file's other columns, by lower-case name.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> data = el.Dataset(np.array(["1.png", "2.png"]), np.array(["oak", "ash"]))
    >>> data.take([1]).labels.tolist()
    ['ash']
    """

    paths: Array
    labels: Array
    columns: dict[str, Array] = field(default_factory=dict)
    source: Path | None = None  # the folder or the file that it was read from

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, indices: Array | list[int]) -> "Dataset":
        """The images at these positions."""
        columns = {name: column[indices] for name, column in self.columns.items()}
        return Dataset(self.paths[indices], self.labels[indices], columns, self.source)

    def column(self, name: str) -> Array:
        known = {"label": self.labels, **self.columns}
        if name.casefold() not in known:
            raise InputError(
                f"The data has no column {name!r}. It has: {', '.join(known)}. "
                "The column that gives the labels is always called 'label'."
            )
        return known[name.casefold()]


class Table(Protocol):
    """Such as a pandas DataFrame."""

    def to_csv(self, *, index: bool) -> Any: ...


Data: TypeAlias = PathLike | Dataset | Table


def clean_label(text: str) -> str:
    """One spelling for what looks alike: macOS splits accents off, and pasted spaces vary."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def text_array(texts: Iterable[str]) -> Array:
    """Objects rather than fixed-width text, in which one long entry would widen all."""
    return np.array(list(texts), object)


def _read_folder(root: Path) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {"path": [], "label": []}
    strays: list[str] = []
    loose: list[str] = []
    empty: list[str] = []
    for entry in list_folder(root):
        if not entry.is_dir() or is_clutter(entry):
            (loose if is_image(entry) else strays).append(entry.path)
            continue
        images = walk_images(entry.path, strays, (root.resolve(),))
        nested = images and all(Path(image).parent != Path(entry) for image in images)
        if nested and entry.name.casefold() in _SPLIT_NAMES:
            raise InputError(
                f"{root}: {entry.name!r} looks like a part of a split, not a label. "
                f"Give that folder itself: {entry.path}"
            )
        table["path"] += images
        table["label"] += [entry.name] * len(images)
        empty += [] if images else [entry.path]
    if not table["path"]:
        found = "only images outside any subfolder" if loose else "no images"
        raise InputError(f"{root}: expected one subfolder of images for each label, found {found}.")
    note_strays(strays, empty)
    if loose:
        note(
            f"Passed over {counted(len(loose), 'image')} outside any label's folder: "
            f"{first_few(loose)}"
        )
    return table


def is_unlabelled(source: Data) -> bool:
    """Whether it is one picture, or a folder most of whose pictures are in no subfolder."""
    if not isinstance(source, str | os.PathLike):
        return False
    if not Path(source).is_dir():
        return has_image_suffix(os.fspath(source))
    entries = list_folder(source)
    folders = (e.path for e in entries if e.is_dir() and not is_clutter(e))
    return bool(n_loose := sum(map(is_image, entries))) and n_loose > sum(
        len(walk_images(f, [])) for f in folders
    )


def _check_listing(data: Dataset, source: object) -> None:
    first_label: dict[str, str] = {}
    for path, label in zip(data.paths, data.labels, strict=True):
        if first_label.setdefault(path, label) != label:
            raise InputError(f"{source}: lists {path} as both {first_label[path]!r} and {label!r}.")
    if repeated := [path for path, count in Counter(data.paths).items() if count > 1]:
        note(
            f"{source} lists {counted(len(repeated), 'image')} more than once: "
            f"{first_few(repeated)}"
        )
    spellings = Counter(label.casefold() for label in set(data.labels))
    if alike := sorted({label for label in data.labels if spellings[label.casefold()] > 1}):
        note(f"These labels differ only in letter case, and are kept apart: {first_few(alike)}")


def read_dataset(source: Data) -> Dataset:
    """List the images of a folder with one subfolder for each label, or of a CSV label file.

    A DataFrame serves as a label file does, with paths from the current folder.
    Stray files are passed over, and counted in a note to the `Listener`. Labels stay text.

    Examples
    --------
    >>> import pathlib, tempfile, eigenlens as el
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "labels.csv")
    ...     _ = file.write_text("Label;Path\\n007;a.jpg\\n")
    ...     el.read_dataset(file).labels.tolist()
    ['007']
    """
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        location: Path | None = Path(source)
        table = (_read_folder if Path(source).is_dir() else read_label_file)(Path(source))
    elif not hasattr(source, "to_csv"):
        raise InputError(
            f"Expected a path, a Dataset or a DataFrame, got a {type(source).__name__}."
        )
    else:
        location, table = None, read_label_text(source.to_csv(index=False), "The table", Path())
    paths, labels = text_array(table.pop("path")), text_array(map(clean_label, table.pop("label")))
    if not len(paths):
        raise InputError(f"{location or 'The table'}: lists no images.")
    data = Dataset(
        paths, labels, {name: text_array(column) for name, column in table.items()}, location
    )
    _check_listing(data, location or "The table")
    return data
