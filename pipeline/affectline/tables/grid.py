"""Any table file as rows of text cells."""

from pathlib import Path

from affectline.tables.delimited import read_delimited
from affectline.tables.rows import Row, TableError, read_bytes
from affectline.tables.typed import read_parquet, read_workbook

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")


def read_grid(path: Path, *, encoding: str | None = None, sheet: str | None = None) -> list[Row]:
    """The rows of a CSV, TSV, xlsx or Parquet file that are not empty, titles and headers included.

    The content decides the format, not the name. Rows may differ in length.
    """
    return parse_grid(path, read_bytes(path), encoding=encoding, sheet=sheet)


def parse_grid(
    path: Path, content: bytes, *, encoding: str | None = None, sheet: str | None = None
) -> list[Row]:
    """As `read_grid`, for a file that is already in memory. `path` is for the message of a TableError."""
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(path, content, sheet)
    if sheet is not None:
        raise TableError(path, "this is not a workbook. Remove `sheet`.")
    if content.startswith(b"PAR1"):
        return read_parquet(path, content)
    return read_delimited(path, content, encoding)
