"""The row that every table format is read into, the limits on a table's size, and `TableError`."""

from pathlib import Path
from typing import NamedTuple

from affectline.errors import ProjectError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 10_000_000

# Not str.strip()'s own set: that has U+0085, which stands for an ellipsis in old copies of MELD.
PADDING = " \t\r\n\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"


class TableRow(NamedTuple):
    """A row's cells without padding, and the line or sheet row it starts on, counted from 1."""

    line: int
    cells: list[str]


class TableError(ProjectError):
    """A table cannot be read. `cause` has the line and the remedy; `str()` adds the path."""

    def __init__(self, path: Path, problem: str, line: int | None = None) -> None:
        super().__init__(path, problem, line)
        self.path, self.problem, self.line = path, problem, line
        self.cause = problem if line is None else f"line {line}: {problem}"

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def check_size(path: Path, *, size_bytes: int = 0, rows: int = 0) -> None:
    if size_bytes > MAX_BYTES or rows > MAX_ROWS:
        limit = f"{MAX_BYTES // 2**20} MiB unpacked and {MAX_ROWS:,} rows"
        raise TableError(path, f"the table is over the limit of {limit}. Split it into several files.")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path, size_bytes=path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise TableError(path, f"cannot be opened ({error.strerror}). Check the path.") from error
