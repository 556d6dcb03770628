"""Labelled image files, from a folder or a label file."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from eigenlens._answer import Box
from eigenlens._files import PathLike, as_several
from eigenlens._messages import InputError, SettingError, counted, first_few, note
from eigenlens._settings import is_number, refuse_missing_labels
from eigenlens._types import Array
from eigenlens.io._file_names import has_image_suffix
from eigenlens.io._find import is_folder, is_image, list_folder, walk_images
from eigenlens.io._label_file import read_data_frame, read_label_file
from eigenlens.io._label_folder import read_label_folder, refuse_masks

# Such as 0.945, -1,5, 3e-05, 12.5% or 0.3 mg/mL, but not 2.0 or a date.
_FRACTION = re.compile(
    r"[-+\u2212]?(?:\d*[.,]0*[1-9]\d*(?:e[-+]?\d+)?|[\d.,]+e-\d+)(?![\d.,]) ?(?P<unit>.*)", re.I
)
_MOST_GRADES = 15


@dataclass(frozen=True)
class Dataset:
    """Image files with their labels, as `read_dataset` gives them. No image is held.

    Attributes
    ----------
    paths : array of str, shape (n_images,)
        A list may be given, also of `Path`.
    labels : array of str, int or bool, shape (n_images,)
        Floats become ints if all are whole. Other floats, and a mixture of types, become text.
    columns : dict of arrays of str
        The label file's other columns, by lower-case name.

    Examples
    --------
    >>> import eigenlens as el
    >>> data = el.Dataset(["1.png", "2.png"], ["oak", "ash"])
    >>> data.take([1]).labels.tolist()
    ['ash']
    """

    paths: Array
    labels: Array
    columns: dict[str, Array] = field(default_factory=dict)
    source: Path | None = None  # the folder or the file that it was read from

    def __post_init__(self) -> None:
        paths = text_array(map(os.fspath, as_several(self.paths)))
        labels = _typed_labels(_one_each("labels", self.labels, len(paths)))
        columns = {
            name.casefold(): text_array(map(str, _one_each(name, column, len(paths))))
            for name, column in self.columns.items()
        }
        vars(self).update(paths=paths, labels=labels, columns=columns)

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, indices: Array | list[int]) -> Dataset:
        """The images at these positions."""
        columns = {name: column[indices] for name, column in self.columns.items()}
        return Dataset(self.paths[indices], self.labels[indices], columns, self.source)

    @property
    def boxes(self) -> Array:
        """For each image, None, or the box in pixels of the columns x, y, width and height."""

        def box(path: str, *cells: str) -> Box | None:
            try:
                own = Box(*(round(float(cell)) for cell in cells)) if any(cells) else None
            except ValueError, OverflowError:
                raise InputError(
                    f"{path}: its x, y, width and height are not four plain numbers: {cells}. "
                    "Mend them or, if they are no box, rename one of those columns."
                ) from None
            return own if own and min(own[2:]) > 1 else None

        if not self.columns.keys() >= set(Box._fields):
            return np.full(len(self), None)
        return np.fromiter(
            map(box, self.paths, *map(self.column, Box._fields), strict=True), object
        )

    def column(self, name: str) -> Array:
        known = {"label": self.labels, **self.columns}
        if name.casefold() not in known:
            raise InputError(
                f"The data has no column {name!r}. It has: {', '.join(known)}. "
                "The column that gives the labels is always called 'label'."
            )
        return known[name.casefold()]


class Table(Protocol):
    """A pandas DataFrame, without importing pandas."""

    @property
    def iloc(self) -> Any: ...


type Data = PathLike | Dataset | Table


# Soft hyphens, spaces without width and marks of direction. Joiners stay, since some scripts and
# emoji are spelled with them.
_HIDDEN = re.compile("[\u00ad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]")


def clean_label(text: str) -> str:
    """One spelling for what looks alike: macOS splits accents off, and pasted text hides marks."""
    return unicodedata.normalize("NFC", " ".join(_HIDDEN.sub("", text).split()))


def text_array(texts: Iterable[str]) -> Array:
    """Objects rather than fixed-width text, in which one long entry would widen all."""
    return np.array(list(texts), object)


def _one_each(name: str, given: Any, n_paths: int) -> list[Any]:
    if getattr(given, "ndim", 1) != 1:
        raise InputError(f"Expected {name} in one dimension, got the shape {given.shape}.")
    if len(values := as_several(given)) != n_paths:
        raise InputError(f"Expected {name} for {counted(n_paths, 'path')}, got {len(values)}.")
    return values


def _typed_labels(labels: list[Any]) -> Array:
    """Make all labels Python's bools, ints or text."""
    refuse_missing_labels(labels)
    kind: type = str
    if all(isinstance(label, bool | np.bool_) for label in labels):
        kind = bool
    elif all(is_number(label) and label % 1 == 0 and abs(label) < 2**63 for label in labels):
        kind = int
    return np.array(list(map(kind, labels)), object)


def is_unlabelled(source: Data) -> bool:
    """Whether the source is one picture, or a folder most of whose pictures are in no subfolder."""
    if not isinstance(source, str | os.PathLike):
        return False
    if not Path(source).is_dir():
        return has_image_suffix(os.fspath(source))
    entries = list_folder(source)
    n_loose = sum(map(is_image, entries))
    below = (len(walk_images(entry.path, [])) for entry in entries if is_folder(entry))
    return n_loose > 0 and n_loose > sum(below)


def _refuse_measurements(labels: Array, source: object) -> None:
    """Grades and doses are a few values. Measurements are many, in one unit."""
    by_unit: dict[str, list[str]] = {}
    for label in dict.fromkeys(map(str, labels)):
        if match := _FRACTION.fullmatch(label):
            by_unit.setdefault(match["unit"], []).append(label)
    if len(values := max(by_unit.values(), key=len, default=[])) > _MOST_GRADES:
        raise InputError(
            f"{source}: the labels look like measurements, not classes: {len(values):,} different "
            f"fractions, such as {first_few(values, 3)}. A model chooses among classes, and cannot "
            "predict a number. Take the labels from elsewhere, or group the values into a few "
            "ranges. If each is the name of a class, put a letter before it."
        )


def _check_listing(data: Dataset, source: object) -> None:
    _refuse_measurements(data.labels, source)
    first_label, places = dict[object, Any](), list(zip(data.paths, data.boxes, strict=True))
    for place, label in zip(places, data.labels, strict=True):
        if (first := first_label.setdefault(place, label)) != label:
            raise InputError(f"{source}: lists {place[0]} as both {first!r} and {label!r}.")
    if repeated := [path for (path, _), count in Counter(places).items() if count > 1]:
        n_repeated = counted(len(repeated), "image")
        note(f"{source} lists {n_repeated} more than once: {first_few(repeated)}")
    names = set(map(str, data.labels))
    spellings = Counter(name.casefold() for name in names)
    if alike := sorted(name for name in names if spellings[name.casefold()] > 1):
        note(f"These labels differ only in letter case, and are kept apart: {first_few(alike)}")


def _read_columns(
    source: Any, name: object, label: str | None, pattern: str | None
) -> dict[str, list[Any]]:
    """Read a folder, a label file or a DataFrame. Messages call it by ``name``."""
    is_path = isinstance(source, Path)
    if is_path and source.is_dir():
        if label is not None and pattern is None:
            raise SettingError(f"{name}: is a folder, so it has no column {label!r}.")
        return read_label_folder(source, label, pattern)
    if not (is_path or (hasattr(source, "iloc") and source.ndim == 2)):
        kind = type(source).__name__
        raise InputError(f"Expected a path, a Dataset or a DataFrame, got a {kind}.")
    if pattern is not None and (not is_path or source.exists()):  # a missing path is told first
        raise SettingError(f"{name}: a label pattern needs a folder.")
    columns = read_label_file(source, label) if is_path else read_data_frame(source, label)
    folder = source.parent if is_path else Path()
    masks_as_labels = filter(has_image_suffix, map(str, columns["label"]))
    refuse_masks([*columns["path"], *(str(folder / mask) for mask in masks_as_labels)], name)
    return columns


def read_dataset(
    source: Data, *, label: str | None = None, label_pattern: str | None = None
) -> Dataset:
    """List the images of a folder with one subfolder for each label, or of a CSV label file.

    In a folder without subfolders, each file's name is its label. A DataFrame serves as a label
    file does, with paths from the current folder. Stray files are passed over, and counted in a
    note to the `Listener`. Labels are text, unless a DataFrame holds whole numbers or booleans.
    Segmentation masks among the pictures are refused, and so are labels that are measurements.

    Parameters
    ----------
    source : path, Dataset or DataFrame
    label : str, optional
        The column that gives the labels, or the group of ``label_pattern`` that does.
    label_pattern : str, optional
        A regular expression that finds the label in each file's name: its first group, or else
        all that it matches. Its other named groups become columns.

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
        if label_pattern is not None:
            raise SettingError("A label pattern needs a folder.")
        if label is None:
            return source
        _refuse_measurements(source.column(label), f"The column {label!r}")
        return replace(source, labels=source.column(label))
    location = Path(source) if isinstance(source, str | os.PathLike) else None
    name = location or "The table"
    columns: dict[str, Any] = _read_columns(location or source, name, label, label_pattern)
    labels = [clean_label(x) if isinstance(x, str) else x for x in columns.pop("label")]
    if not labels:
        raise InputError(f"{name}: lists no images.")
    data = Dataset(columns.pop("path"), np.array(labels, object), columns, location)
    _check_listing(data, name)
    return data
