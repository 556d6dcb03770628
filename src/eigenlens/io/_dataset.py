"""Labelled image files, from a folder or a label file."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from eigenlens._files import PathLike, as_several
from eigenlens._messages import InputError, SettingError, counted, first_few, note
from eigenlens._types import Array
from eigenlens.io._file_names import has_image_suffix
from eigenlens.io._find import is_folder, is_image, list_folder, walk_images
from eigenlens.io._label_file import read_label_file, read_label_text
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
    paths, labels : arrays of str, shape (n_images,)
        Lists may be given, also of `Path`.
    columns : dict of such arrays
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
        labels = _as_column("labels", self.labels, len(paths))
        columns = {n.casefold(): _as_column(n, c, len(paths)) for n, c in self.columns.items()}
        vars(self).update(paths=paths, labels=labels, columns=columns)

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


def _as_column(name: str, given: Any, length: int) -> Array:
    column = given if isinstance(given, np.ndarray) else text_array(map(str, as_several(given)))
    if column.shape != (length,):
        raise InputError(f"Expected {name} for {counted(length, 'path')}, got {column.size}.")
    return column


def is_unlabelled(source: Data) -> bool:
    """Whether it is one picture, or a folder most of whose pictures are in no subfolder."""
    if not isinstance(source, str | os.PathLike):
        return False
    if not Path(source).is_dir():
        return has_image_suffix(os.fspath(source))
    entries = list_folder(source)
    folders = (e.path for e in entries if is_folder(e))
    return bool(n_loose := sum(map(is_image, entries))) and n_loose > sum(
        len(walk_images(f, [])) for f in folders
    )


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


def _read_table(source: Any, label: str | None, pattern: str | None) -> dict[str, list[str]]:
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).is_dir():
        if label is not None and pattern is None:
            raise SettingError(f"{source}: is a folder, so it has no column {label!r}.")
        return read_label_folder(Path(source), label, pattern)
    if not (is_path or hasattr(source, "to_csv")):
        raise InputError(
            f"Expected a path, a Dataset or a DataFrame, got a {type(source).__name__}."
        )
    if pattern is not None:
        raise SettingError(f"{source if is_path else 'The table'}: a label pattern needs a folder.")
    if is_path:
        table = read_label_file(Path(source), label)
    else:
        table = read_label_text(source.to_csv(index=False), "The table", Path(), label)
    masks_as_labels = (name for name in table["label"] if has_image_suffix(name))
    folder = Path(source).parent if is_path else Path()
    listed = [*table["path"], *(str(folder / name) for name in masks_as_labels)]
    refuse_masks(listed, source if is_path else "The table")
    return table


def read_dataset(
    source: Data, *, label: str | None = None, label_pattern: str | None = None
) -> Dataset:
    """List the images of a folder with one subfolder for each label, or of a CSV label file.

    In a folder without subfolders, each file's name is its label. A DataFrame serves as a label
    file does, with paths from the current folder. Stray files are passed over, and counted in a
    note to the `Listener`. Labels stay text. Segmentation masks among the pictures are refused, and
    so are labels that are measurements.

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
    table = _read_table(source, label, label_pattern)
    location = Path(source) if isinstance(source, str | os.PathLike) else None
    paths, labels = text_array(table.pop("path")), text_array(map(clean_label, table.pop("label")))
    if not len(paths):
        raise InputError(f"{location or 'The table'}: lists no images.")
    data = Dataset(
        paths, labels, {name: text_array(column) for name, column in table.items()}, location
    )
    _check_listing(data, location or "The table")
    return data
