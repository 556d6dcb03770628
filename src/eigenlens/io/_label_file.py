"""Reads paths and labels from a CSV file or a DataFrame, and writes CSV for spreadsheets."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from typing import Any

from eigenlens._files import file_error
from eigenlens._messages import InputError, first_few, note, option
from eigenlens.io._file_names import IMAGE_SUFFIX, has_image_suffix

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms
MAX_BYTES = 1 << 30
_HEADER_WITHIN = 50  # rows
# Each role's other names, the surer ones first.
_NAMES = {
    "path": ("filepath imagepath filename file image photo", "imgpath", "img imagename", "imageid"),
    "label": ("class category person name",),
}
_SPACED = re.compile(rf'("[^"]+"|.*?{IMAGE_SUFFIX}|\S+)\s+(.*)', re.I)

Rows = Iterator[tuple[int, list[str]]]
"""The rows that are not empty, each as its line number and its trimmed cells."""


def csv_line(cells: Iterable[Any]) -> str:
    """One row. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    line = io.StringIO()
    # All text is quoted, so a spreadsheet that splits at semicolons cannot start a cell inside it.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
        for cell in cells
    )
    return line.getvalue()


def _unescaped(cell: str) -> str:
    """The text that `csv_line` was given."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_STARTS) else cell


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file}: a label file may have at most 1 GiB.")
        return file.read_text("utf-8-sig")
    except OSError as error:
        raise file_error(file, error) from None
    except UnicodeDecodeError:
        raise InputError(
            f"{file}: expected a folder of label folders or a label file in UTF-8, got other "
            "bytes. From a spreadsheet, save it as 'CSV UTF-8'."
        ) from None


def _rows(text: str, delimiter: str, file: object) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            # A note may have several lines, but one that looks like a row has swallowed it.
            later_lines = (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:])
            if len(cells) > 1 and any(
                line.count(delimiter) >= len(cells) - 1 for line in later_lines
            ):
                raise InputError(f"{file}, line {start}: a quote is opened and not closed.")
            start = reader.line_num + 1
            if any(trimmed := [cell.strip() for cell in cells]):
                yield reader.line_num, trimmed
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: {error}.") from None


def _spaced_rows(text: str) -> Rows:
    """Split lines into a path and a label, which may both have spaces, or into several numbers."""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := _SPACED.fullmatch(line):
            words = match[2].split()
            numbers = [bool(re.fullmatch(r"-?[\d.]+", word)) for word in words]
            apart = (numbers[0] or sum(numbers) > 1) and not words[0].startswith('"')
            yield number, [match[1].strip('"'), *(words if apart else [match[2].strip('"')])]
        elif line:
            yield number, [line]


def _readings(text: str, file: object) -> Iterator[Rows]:
    """The text's rows under each way of separating cells, the likeliest first."""
    yield from (_rows(text, delimiter, file) for delimiter in ",;\t|")
    yield _spaced_rows(text)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _columns_for(role: str, header: list[str], chosen: str | None = None) -> list[int]:
    keys = [_key(cell) for cell in header]
    tiers = [[_key(chosen)]] if chosen else [names.split() for names in (role, *_NAMES[role])]
    found = ([index for index, key in enumerate(keys) if key in names] for names in tiers)
    return next(filter(None, found), [])


def _as_header(cells: list[str], label: str | None, place: str) -> list[str] | None:
    """The column names in lower case, with "path" and "label" so named, or None without both."""
    paths, labels = _columns_for("path", cells), _columns_for("label", cells, label)
    if not (paths and labels) or paths == labels:
        return None
    header = ["other label" if name == "label" else name for name in map(str.casefold, cells)]
    for role, (index, *others) in ("path", paths), ("label", labels):
        if others:
            choose = f", or choose with {option('label')}" if role == "label" else ""
            raise InputError(
                f"{place}: both {cells[index]!r} and {cells[others[0]]!r} "
                f"could be the {role} column. Name just one of them {role!r}{choose}."
            )
        header[index] = role
    return header


def _with_header(text: str, file: object, label: str | None) -> tuple[list[str], Rows] | None:
    """The header and the rows after it. Files that were joined repeat their header."""
    for rows in _readings(text, file):
        for line, cells in islice(rows, _HEADER_WITHIN):
            if header := _as_header(cells, label, f"{file}, line {line}"):
                return header, (row for row in rows if row[1] != cells)
    return None


def _is_picture(cell: str, folder: Path) -> bool:
    return has_image_suffix(cell) or os.path.isfile(folder / cell.replace("\\", "/"))  # noqa: PTH113


def _without_header(text: str, file: object, folder: Path) -> tuple[list[str], Rows] | None:
    """Read the text as a bare list of pictures and labels. Lines that start with # are comments."""
    for every in _readings(text, file):
        rows = (r for r in every if not r[1][0].startswith("#") or _is_picture(r[1][0], folder))
        for n_above, (line, cells) in enumerate(islice(rows, _HEADER_WITHIN)):
            filled = [cell for cell in cells if cell]
            pictures = [_is_picture(cell, folder) for cell in filled[:8]]
            if len(filled) > 1 and _columns_for("path", cells) and not any(pictures):
                return None  # a header after all, but without the label
            if len(filled) < 2 or not any(pictures):
                if any(re.search(rf"{IMAGE_SUFFIX}\b", cell, re.I) for cell in filled):
                    break  # no heading, so this is not how the list is divided
                continue
            if len(filled) > 2 and n_above:
                return None
            if len(filled) > 2:
                raise InputError(
                    f"{file}, line {line}: has {len(filled)} columns and no header, so any could "
                    "be the label. Add a first row that names them, with 'path' and 'label'."
                )
            if n_above:
                note(f"{file}: took what is above line {line} for a heading.")
            header = ["path", "label"] if pictures[0] else ["label", "path"]
            return header, chain([(line, cells)], rows)
    return None


def _missing_column(file: object, names: list[str], label: str | None) -> InputError:
    found = first_few([repr(name[:40]) for name in names if name], 50) or "none"
    fault = f"has no column {label or 'label'!r}. Choose the labels' column with {option('label')}"
    if not _columns_for("path", names):
        fault = "found no header row with a 'path' column, and no list of pictures and labels"
    return InputError(f"{file}: {fault}. Its columns: {found}.")


def _likeliest_header(text: str, file: object) -> list[str]:
    """The first row that names a path column, or else the first row, split into most cells."""
    starts = [[cells for _, cells in islice(r, _HEADER_WITHIN)] for r in _readings(text, file)]
    headers = [cells for rows in starts for cells in rows if _columns_for("path", cells)]
    return max(headers[:1] or [rows[0] for rows in starts if rows] or [[]], key=len)


def _as_columns(
    header: list[str], rows: Rows, file: object, folder: Path, unit: str = "line"
) -> dict[str, list[Any]]:
    columns: dict[str, list[str]] = {name: [] for name in header if name}
    if len(columns) < sum(map(bool, header)):
        raise InputError(f"{file}: two columns have the same name. Rename one.")
    for number, cells in rows:
        place = f"{file}, {unit} {number}"
        if any(cells[len(header) :]):
            raise InputError(
                f"{place}: has more cells than the first row. "
                "Put quotes round a cell that holds the separator."
            )
        row = dict(zip(header, map(_unescaped, cells), strict=False))
        for role in _NAMES:
            if not row.get(role):
                raise InputError(f"{place}: the {role} is empty. Fill it in or delete the row.")
            if "\n" in row[role] or "\0" in row[role]:
                raise InputError(f"{place}: the {role} has a line break, an open quote or a NUL.")
        row["path"] = str(folder / row["path"].replace("\\", "/"))
        for name, column in columns.items():
            column.append(row.get(name, ""))
    return columns


def read_label_file(file: Path, label: str | None) -> dict[str, list[Any]]:
    """The columns by lower-case name, all as text. Paths are joined to the file's folder."""
    text = _read_text(file)
    layout = _with_header(text, file, label)
    if not layout and label is None:
        layout = _without_header(text, file, file.parent)
    if not layout:
        raise _missing_column(file, _likeliest_header(text, file), label)
    return _as_columns(*layout, file, file.parent)


def read_data_frame(table: Any, label: str | None) -> dict[str, list[Any]]:
    """The columns by lower-case name. All are text, except for labels that are numbers."""
    table = table.dropna(how="all")
    names = [str(name).strip() for name in table.columns]
    texts = table.map(str).astype(object).mask(table.isna(), "").to_numpy().tolist()
    rows = [[cell.strip() for cell in cells] for cells in texts]
    header = _as_header(names, label, "The table")
    if not header and label is None and len(names) == 2 and not _columns_for("path", names):
        # Like a label file, a list of just pictures and labels needs no names.
        pictures = [_is_picture(cell, Path()) for cells in rows[:1] for cell in cells]
        if any(pictures):
            header = ["path", "label"] if pictures[0] else ["label", "path"]
    if not header:
        raise _missing_column("The table", names, label)
    columns = _as_columns(header, zip(table.index, rows, strict=True), "The table", Path(), "row")
    if not all(
        isinstance(c, str | os.PathLike | Real) for c in table.iloc[:, header.index("path")]
    ):
        raise InputError("The table: expected paths. Give pictures in memory to a recipe's fit.")
    labels = table.iloc[:, header.index("label")].infer_objects().to_numpy()
    return columns | {"label": list(labels)} if labels.dtype.kind in "biuf" else columns
