"""Reads the corpora's text files that are not tables: quotes are plain text, and blank lines may count."""

import re
from pathlib import Path

from affectline.formats.tables.encoding import decode_text
from affectline.formats.tables.rows import PADDING, read_bytes


def read_text(path: Path, encoding: str | None = None) -> str:
    return decode_text(path, read_bytes(path), encoding)


def read_lines(path: Path, encoding: str | None = None) -> list[tuple[int, str]]:
    """Returns each line's number from 1, and its text without padding."""
    lines = re.split(r"\r*\n|\r", read_text(path, encoding).replace("\xa0", " "))
    return [(number, line.strip(PADDING)) for number, line in enumerate(lines, 1)]
