"""Writes CSV files in which a spreadsheet finds no formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def escape_formula(cell: str) -> str:
    """Returns the cell with an apostrophe in front if a spreadsheet would compute it. Numbers stay."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], *, verbatim: Sequence[str] = ()
) -> None:
    """Writes a table, with None as an empty cell. The `verbatim` columns must not hold free text."""
    # The mark tells Excel the encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        write_csv_rows(file, header, rows, verbatim=verbatim)


def write_csv_rows(
    file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]], *, verbatim: Sequence[str] = ()
) -> None:
    """Writes a table to an open file, as `write_csv` does to a path."""
    # The quotes keep a cell whole where a spreadsheet would split it at semicolons.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(map(escape_formula, header))
    for row in rows:
        writer.writerow(
            escape_formula(cell) if isinstance(cell, str) and name not in verbatim else cell
            for name, cell in zip(header, row, strict=True)
        )
