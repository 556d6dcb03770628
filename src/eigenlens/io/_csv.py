"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import Any

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms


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
