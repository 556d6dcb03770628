"""Writes rows of features as .npz, .npy or .csv, with what says which row is which."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from eigenlens._files import check_writable, write_atomically
from eigenlens._messages import InputError, SettingError
from eigenlens._types import Array
from eigenlens.io._label_file import csv_line
from eigenlens.model._stream import Stream

MAX_CSV_VALUES = 20_000_000
_HEADS = {
    "paths": ["path"],
    "labels": ["label"],
    "pages": ["page"],
    "regions": ["region"],
    "boxes": ["x", "y", "width", "height"],
    "areas": ["area"],
}
_INDEX = '"path"' + "".join(f"(,{csv_line(own).strip()})?" for own in list(_HEADS.values())[1:])
# Only our own first names, since a user's label file may have a column such as "day0".
_FIRST = r"(\w+__)?(f|[\w.]+_bin|(kernel|twod)?pca|lda|faceembedding|landmarkpatterns|harshlight)0"
_BEGINNINGS = {".npz": "PK", ".npy": "\x93NUMPY", ".csv": f'{_INDEX},"{_FIRST}"'}

Index = dict[str, Array]
"""What says which row is which, under the keys of `_HEADS`."""


@dataclass(frozen=True)
class Table:
    noun: str  # what a row stands for
    index: Index
    columns: Array
    rows: Stream


def _rows(stream: Stream) -> Iterator[Array]:
    for batch in stream.batches("Writing features"):
        yield np.asarray(batch).reshape(len(batch), -1)


def _write_matrix(file: IO[bytes], stream: Stream) -> None:
    # Counts may need a wider type in a later batch than in the first.
    dtype = np.promote_types(stream.example.dtype, np.float32)
    shape = len(stream), stream.example.size
    npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    for rows in _rows(stream):
        file.write(rows.astype(dtype, copy=False).tobytes())


def _write_csv(file: IO[bytes], table: Table, with_features: bool) -> None:
    index = {key: table.index[key] for key in _HEADS if key in table.index}
    heads, n_rows = [head for key in index for head in _HEADS[key]], len(table.rows)
    cells = np.hstack([column.reshape(n_rows, -1).astype(object) for column in index.values()])
    batches = _rows(table.rows) if with_features else [np.empty((n_rows, 0))]
    rows = (row.tolist() for batch in batches for row in batch)
    file.write(csv_line(heads + table.columns.tolist() * with_features).encode())
    for own, row in zip(cells.tolist(), rows, strict=True):
        file.write(csv_line(own + row).encode(errors="backslashreplace"))


def write_table(target: Path, table: Table) -> None:
    suffix, stream = target.suffix.lower(), table.rows
    if suffix == ".csv" and len(stream) * stream.example.size > MAX_CSV_VALUES:
        raise InputError(
            f"{target}: a CSV takes up to {MAX_CSV_VALUES:,} values. Write .npz instead."
        )
    with write_atomically(target) as file:
        if suffix == ".csv":
            _write_csv(file, table, with_features=True)
        elif suffix == ".npy":
            _write_matrix(file, stream)
            with write_atomically(f"{target}.labels.csv") as beside:
                _write_csv(beside, table, with_features=False)
        else:
            with zipfile.ZipFile(file, "w") as archive:
                with archive.open("features.npy", "w", force_zip64=True) as member:
                    _write_matrix(member, stream)
                for key, column in (table.index | {"columns": table.columns.astype(str)}).items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        npy.write_array(member, column)


def check_outputs(target: Path, source: Path | None) -> None:
    """Only what an earlier run wrote is ever replaced, and not even that if it is being read."""
    if (suffix := target.suffix.lower()) not in _BEGINNINGS:
        raise SettingError(f"{target}: the name must end in .npz, .npy or .csv.")
    index = {Path(f"{target}.labels.csv"): f"{_INDEX}\n"} if suffix == ".npy" else {}
    for output, beginning in ({target: _BEGINNINGS[suffix]} | index).items():
        check_writable(output)
        if not (output.exists() and output.stat().st_size):
            continue
        if source and source.exists() and output.samefile(source):
            raise InputError(f"{output}: is the input, so it was left alone. Choose another name.")
        with output.open("rb") as file:
            if not re.match(beginning, file.read(1024).decode("latin-1")):
                raise InputError(f"{output}: exists and holds other data, so it was left alone.")
        if not target.exists():
            raise InputError(
                f"{output}: may be a label file of yours, so it was left alone. Move it."
            )
