"""Reads the long block of plain numbers under a text table's header, without a Python object per cell."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

_FIRST_ROW = re.compile(rb"^-?\.?\d[-+\d.eE,;\t]*\r?$", re.MULTILINE)
_HEAD_BYTES = 2**16


class NumericBlock(NamedTuple):
    """A text table's columns of numbers, and the bytes of the lines above them."""

    # The lines above the numbers.
    head: bytes
    separator: str
    # float64 [rows] each, with NaN for an empty cell.
    columns: list[np.ndarray]


def read_block(content: bytes) -> NumericBlock | None:
    """Returns the block if the table ends in unambiguous numbers, or None, which calls for `read_grid`."""
    if not (first := _FIRST_ROW.search(content, 0, _HEAD_BYTES)):
        return None
    head, row = content[: first.start()], first[0].decode()
    separator = next((mark for mark in "\t;," if mark in row), "\t")
    width = row.count(separator) + 1
    above = head.rstrip().rpartition(b"\n")[2].decode("latin-1")
    # Commas may be decimal marks, unless the line above has as many.
    if separator == "," and above.count(",") not in (width - 1, row.rstrip(",\r").count(",")):
        return None
    end = len(content)
    while content[end - 1] in b"\r\n":
        end -= 1
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[first.start() : end]),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.float64()), null_values=["", "n/a", "NA"]
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [_to_numpy(column.combine_chunks()) for column in table.columns]
    has_empty_lines = len(table) != content.count(b"\n", first.start(), end) + 1
    if table.columns[0].null_count and width > 1:
        has_empty_lines |= bool(np.isnan(columns).all(axis=0).any())
    if has_empty_lines or any(np.isinf(column).any() for column in columns):
        return None
    return NumericBlock(head, separator, columns)


def _to_numpy(column: pa.Array) -> np.ndarray:
    # Arrow's own conversion imports pandas, which takes as long as reading hundreds of files.
    valid, data = column.buffers()
    values = np.frombuffer(data, np.float64, len(column)).copy()
    if column.null_count:
        is_valid = np.unpackbits(np.frombuffer(valid, np.uint8), count=len(column), bitorder="little")
        values[is_valid == 0] = np.nan
    return values
