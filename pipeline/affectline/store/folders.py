"""Listing and measuring folders whose files may be removed meanwhile."""

import os
from collections.abc import Iterator
from pathlib import Path


def walk(folder: Path) -> Iterator[Path]:
    """Yields every file and folder below this one."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def size_bytes(path: Path) -> int:
    """Returns the size of a file, or of all the files in a folder."""
    try:
        if path.is_dir() and not path.is_symlink():
            return sum(map(size_bytes, path.iterdir()))
        return path.lstat().st_size
    except FileNotFoundError:
        return 0
