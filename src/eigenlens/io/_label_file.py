"""Reads a table of paths and labels, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from eigenlens._errors import InputError
from eigenlens._files import file_error

MAX_BYTES = 1 << 30
_HEADER_WITHIN = 50  # rows
_NAMES = {
    "path": ("filepath", "imagepath", "filename", "file", "image", "photo"),
    "label": ("class", "category", "person", "name"),
}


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


def _rows(text: str, delimiter: str, file: object) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, trimmed, with their line numbers."""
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


def _columns_for(role: str, header: list[str]) -> list[int]:
    keys = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
    named = [index for index, key in enumerate(keys) if key == role]
    return named or [index for index, key in enumerate(keys) if key in _NAMES[role]]


def _find_header(text: str, file: object) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, with "path" and "label" so named, and the rows after it."""
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter, file)
        for line, cells in islice(rows, _HEADER_WITHIN):
            found = {role: _columns_for(role, cells) for role in _NAMES}
            if not all(found.values()):
                continue
            header = [cell.casefold() for cell in cells]
            for role, (index, *others) in found.items():
                if others:
                    raise InputError(
                        f"{file}, line {line}: both {cells[index]!r} and {cells[others[0]]!r} "
                        f"could be the {role} column. Name just one of them {role!r}."
                    )
                header[index] = role
            return header, (row for row in rows if row[1] != cells)
    raise InputError(f"{file}: found no header row with a 'path' column and a 'label' column.")


def read_label_file(file: Path) -> dict[str, list[str]]:
    """The columns by lower-case name, all as text. Paths are joined to the file's folder."""
    return read_label_text(_read_text(file), file, file.parent)


def read_label_text(text: str, file: object, folder: Path) -> dict[str, list[str]]:
    header, rows = _find_header(text, file)
    columns: dict[str, list[str]] = {name: [] for name in header if name}
    if len(columns) < sum(map(bool, header)):
        raise InputError(f"{file}: two columns have the same name. Rename one.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{file}, line {line}: has more cells than the header. "
                "Put quotes round a cell that holds the separator."
            )
        row = dict(zip(header, cells, strict=False))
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
