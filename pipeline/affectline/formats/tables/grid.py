"""Reads a table file of any format as a grid: rows of text cells, before any header is found."""

import logging
from pathlib import Path

from affectline.formats.tables.delimited import read_delimited, split_text
from affectline.formats.tables.encoding import decode_text
from affectline.formats.tables.rows import TableError, TableRow, read_bytes
from affectline.formats.tables.xlsx_parquet import read_parquet, read_workbook

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
# For searching a folder, in which a .txt is more likely a readme or a licence.
SURE_SUFFIXES = set(SUFFIXES) - {".txt"}
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1"

logger = logging.getLogger(__name__)


def read_grid(
    path: Path, *, encoding: str | None = None, sheet: str | None = None, language: str | None = None
) -> list[TableRow]:
    """Returns the non-empty rows of a CSV, TSV, xlsx or Parquet file, titles and headers included.

    The content decides the format, not the name. Rows may differ in length.
    """
    content = read_bytes(path)
    if sheet is not None or content.startswith((*_WORKBOOK, _PARQUET)):
        return parse_grid(path, content, sheet=sheet)
    remarks: list[str] = []
    rows = split_text(path, decode_text(path, content, encoding, language, remarks=remarks))
    for remark in remarks:
        logger.warning("%s: %s", path, remark)
    return rows


def parse_grid(path: Path, content: bytes, *, sheet: str | None = None) -> list[TableRow]:
    """Returns the rows of a file in memory, in its likeliest encoding. `path` is for messages."""
    if content.startswith(_WORKBOOK):
        return read_workbook(path, content, sheet)
    if sheet is not None:
        raise TableError(path, "this is not a workbook. Remove `sheet`.")
    if content.startswith(_PARQUET):
        return read_parquet(path, content)
    return read_delimited(path, content, None)
