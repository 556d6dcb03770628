"""Reads a table of paths and labels as spreadsheets save it, and writes CSV that is safe there."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from eigenlens._files import file_error
from eigenlens._messages import InputError, first_few, note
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
"""Those that hold something, trimmed, with their line numbers."""


def unescaped(cell: str) -> str:
    """The text that `csv_line` was given."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_STARTS) else cell


def csv_line(cells: Iterable[Any]) -> str:
    """One row. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    line = io.StringIO()
    # All text is quoted, so a spreadsheet that splits at semicolons cannot start a cell inside it.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
        for cell in cells
    )
    return line.getvalue()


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
    """A path and a label, either of which may have spaces. Numbers are columns of their own."""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := _SPACED.fullmatch(line):
            words = match[2].split()
            numbers = [bool(re.fullmatch(r"-?[\d.]+", word)) for word in words]
            apart = (numbers[0] or sum(numbers) > 1) and not words[0].startswith('"')
            yield number, [match[1].strip('"'), *(words if apart else [match[2].strip('"')])]
        elif line:
            yield number, [line]


def _readings(text: str, file: object) -> Iterator[Rows]:
    yield from (_rows(text, delimiter, file) for delimiter in ",;\t|")
    yield _spaced_rows(text)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _columns_for(role: str, header: list[str], chosen: str | None = None) -> list[int]:
    keys = [_key(cell) for cell in header]
    tiers = [[_key(chosen)]] if chosen else [names.split() for names in (role, *_NAMES[role])]
    found = ([index for index, key in enumerate(keys) if key in names] for names in tiers)
    return next(filter(None, found), [])


def _with_header(text: str, file: object, label: str | None) -> tuple[list[str], Rows] | None:
    """The header, with "path" and "label" so named, and the rows after it."""
    for rows in _readings(text, file):
        for line, cells in islice(rows, _HEADER_WITHIN):
            paths, labels = _columns_for("path", cells), _columns_for("label", cells, label)
            if not (paths and labels) or paths == labels:
                continue
            header = [{"label": "other label"}.get(c.casefold(), c.casefold()) for c in cells]
            for role, (index, *others) in ("path", paths), ("label", labels):
                if others:
                    raise InputError(
                        f"{file}, line {line}: both {cells[index]!r} and {cells[others[0]]!r} "
                        f"could be the {role} column. Name just one of them {role!r}"
                        + (", or choose with --label." if role == "label" else ".")
                    )
                header[index] = role
            return header, (row for row in rows if row[1] != cells)
    return None


def _is_picture(cell: str, folder: Path) -> bool:
    return has_image_suffix(cell) or os.path.isfile(folder / cell.replace("\\", "/"))  # noqa: PTH113


def _without_header(text: str, file: object, folder: Path) -> tuple[list[str], Rows] | None:
    """A list of pictures and labels. Lines that start with # are comments."""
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


def _no_header(text: str, file: object, label: str | None) -> InputError:
    starts = [[cells for _, cells in islice(r, _HEADER_WITHIN)] for r in _readings(text, file)]
    headers = [cells for rows in starts for cells in rows if _columns_for("path", cells)]
    names = max(headers[:1] or [rows[0] for rows in starts if rows] or [[]], key=len)
    found = first_few([repr(name[:40]) for name in names if name], 50) or "none"
    if not headers:
        wanted = "found no header row with a 'path' column, and no list of pictures and labels"
        return InputError(f"{file}: {wanted}. Its columns: {found}.")
    return InputError(
        f"{file}: has no column {label or 'label'!r}. Choose the labels with --label COLUMN. "
        f"Its columns: {found}."
    )


def read_label_file(file: Path, label: str | None) -> dict[str, list[str]]:
    """The columns by lower-case name, all as text. Paths are joined to the file's folder."""
    return read_label_text(_read_text(file), file, file.parent, label)


def read_label_text(
    text: str, file: object, folder: Path, label: str | None
) -> dict[str, list[str]]:
    layout = _with_header(text, file, label)
    if not layout and label is None:
        layout = _without_header(text, file, folder)
    if not layout:
        raise _no_header(text, file, label)
    header, rows = layout
    columns: dict[str, list[str]] = {name: [] for name in header if name}
    if len(columns) < sum(map(bool, header)):
        raise InputError(f"{file}: two columns have the same name. Rename one.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{file}, line {line}: has more cells than the first row. "
                "Put quotes round a cell that holds the separator."
            )
        row = dict(zip(header, map(unescaped, cells), strict=False))
        for role in _NAMES:
            if not row.get(role):
                raise InputError(
                    f"{file}, line {line}: the {role} is empty. Fill it in or delete the row."
                )
            if "\n" in row[role] or "\0" in row[role]:
                raise InputError(
                    f"{file}, line {line}: the {role} has a line break, an open quote or a NUL."
                )
        row["path"] = str(folder / row["path"].replace("\\", "/"))
        for name, column in columns.items():
            column.append(row.get(name, ""))
    return columns
