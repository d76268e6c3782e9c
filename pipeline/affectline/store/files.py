"""Writing, listing and measuring files that other processes may read or remove meanwhile."""

import os
import re
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from affectline.errors import as_shortage_error
from affectline.store.permissions import as_read_only_error

TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")


def write_atomically(path: Path, content: str | bytes | Callable[[Path], object]) -> None:
    """Makes `path` appear with its full content, or leave it as it was.

    A function is given a temporary path to write to. Raises ShortageError or ReadOnlyError.
    """
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with as_shortage_error(path.parent), as_read_only_error(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if callable(content):
                content(temporary)
            else:
                temporary.write_bytes(content.encode() if isinstance(content, str) else content)
            # Without this, a power cut can leave the final name on an empty file.
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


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
