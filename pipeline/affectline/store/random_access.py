"""Copies of stored columns from which any one row can be read. Parquet gives rows only a part at a time.

A copy is int64 [rows, 2], where each row's bytes start and stop, and then those bytes. It is named by its
rows' keys and their parts, so it is never stale. It is read and not mapped: a row is then one request to the
disk, and what the system caches never counts as the process's memory.

Whoever has a copy open holds a shared lock on it, and nothing removes it meanwhile.
"""

import json
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from affectline.errors import AffectlineError, ProjectError
from affectline.store.arrays import row_arrays, to_numpy
from affectline.store.feature_cache import CacheContents
from affectline.store.files import write_atomically
from affectline.store.keys import digest
from affectline.store.locks import locked

# Raise it whenever the layout of a copy changes.
VERSION = 1
_SPAN_BYTES = 16
_LOCK = ".lock"


@dataclass(frozen=True)
class RowType:
    """The dtype and shape of one row of a column."""

    # `object` is text.
    dtype: np.dtype
    # A ragged column's starts with -1.
    shape: tuple[int, ...]

    @classmethod
    def of(cls, column: pa.DataType) -> "RowType":
        shape = []
        while pa.types.is_nested(column):
            shape.append(getattr(column, "list_size", -1))
            column = column.value_type
        return cls(pa.array([], column).to_numpy(zero_copy_only=False).dtype, tuple(shape))

    @property
    def is_text(self) -> bool:
        return self.dtype == object

    @property
    def is_ragged(self) -> bool:
        return -1 in self.shape


class ColumnCopy:
    """An open copy of one column. It can be forked and pickled."""

    def __init__(self, path: Path, row_type: RowType, count: int) -> None:
        self.path, self.row_type = path, row_type
        with ExitStack() as opened:
            file = opened.enter_context(path.open("rb", buffering=0))
            opened.enter_context(locked(file, shared=True))
            weakref.finalize(self, opened.pop_all().close)
        self._file = file.fileno()
        self._spans = np.fromfile(path, np.int64, 2 * count).reshape(count, 2)

    def __reduce__(self) -> tuple[Any, ...]:
        return ColumnCopy, (self.path, self.row_type, len(self._spans))

    @property
    def largest_row_bytes(self) -> int:
        return int(np.diff(self._spans).max())

    def read(self, row: int) -> np.ndarray:
        start, stop = self._spans[row].tolist()
        content = np.empty(stop - start, np.uint8)
        if os.preadv(self._file, [content.data], start) != stop - start:
            raise AffectlineError(f"{self.path} was cut short while in use. Start again to have it rebuilt.")
        if self.row_type.is_text:
            return np.array(json.loads(content.tobytes()), object)
        return content.view(self.row_type.dtype).reshape(self.row_type.shape)


def open_copies(
    contents: CacheContents, keys: Sequence[str], columns: Mapping[str, RowType], folder: Path
) -> dict[str, ColumnCopy]:
    """Opens a copy of each column, in which row n is that of `keys[n]`.

    Makes the copies that are missing, and removes the idle ones of other rows.
    """
    # A row that is deleted and computed again keeps its key, and need not keep its values.
    origin = digest([VERSION, keys, contents.parts_with(keys)])
    copies = {}
    folder.mkdir(parents=True, exist_ok=True)
    # The processes of one training job all arrive here together, and the first copies for the rest.
    with _folder_lock(folder, wait=True):
        for path in _idle_copies_in(folder):
            if not path.name.startswith(origin):
                path.unlink()
        for column, row_type in columns.items():
            path = folder / f"{origin}-{digest(column)}.rows"
            if not _is_complete(path, len(keys)):
                write_atomically(path, partial(_write, contents, keys, column, row_type))
            copies[column] = ColumnCopy(path, row_type, len(keys))
    return copies


def idle_copies(root: Path) -> list[Path]:
    """Lists the copies under `root` that no process has open, and the unfinished ones of killed processes."""
    return list(_all_idle_copies(root))


def remove_idle_copies(root: Path) -> None:
    for path in _all_idle_copies(root):
        path.unlink()


def _all_idle_copies(root: Path) -> Iterator[Path]:
    for lock in sorted(root.rglob(_LOCK)):
        with suppress(BlockingIOError), _folder_lock(lock.parent, wait=False):
            yield from _idle_copies_in(lock.parent)


@contextmanager
def _folder_lock(folder: Path, *, wait: bool) -> Iterator[None]:
    with (folder / _LOCK).open("a") as lock, locked(lock, wait=wait):
        yield


def _idle_copies_in(folder: Path) -> Iterator[Path]:
    for path in sorted([*folder.glob("*.rows"), *folder.glob(".*.tmp")]):
        try:
            with path.open("r+b") as file, locked(file, wait=False):
                pass
        except (BlockingIOError, PermissionError):
            continue
        yield path


def _is_complete(path: Path, count: int) -> bool:
    """Returns whether a copy has all its bytes. An interrupted transfer of the project can leave half."""
    if not path.exists() or (size := path.stat().st_size) < _SPAN_BYTES * count:
        return False
    return np.fromfile(path, np.int64, 2 * count).max() == size


def _write(contents: CacheContents, keys: Sequence[str], column: str, row_type: RowType, path: Path) -> None:
    spans = np.zeros((len(keys), 2), np.int64)
    with path.open("wb") as file:
        stop = file.seek(spans.nbytes)
        for positions, part in contents.scan(keys, [column]):
            if (found := RowType.of(part[column].type)) != row_type:
                raise ProjectError(
                    f"Some rows of '{column}' are {row_type.dtype} {list(row_type.shape)}, and others "
                    f"{found.dtype} {list(found.shape)}. Have the feature give one type, or make it ragged."
                )
            for position, content in zip(positions, _row_bytes(part[column], row_type), strict=True):
                start, stop = stop, stop + file.write(content)
                spans[position] = start, stop
        file.seek(0)
        file.write(spans.data)


def _row_bytes(column: pa.ChunkedArray, row_type: RowType) -> Iterator[bytes]:
    if row_type.is_text:
        return (json.dumps(row).encode() for row in column.to_pylist())
    if row_type.is_ragged:
        return (row.tobytes() for row in row_arrays(column))
    return (row.tobytes() for row in to_numpy(column))
