"""Indexes: the samples that a project's last run saw, and the key that each has for each feature.

Indexes are immutable files of the store, named by their content, so projects that share a store cannot
overwrite each other's. Each project has one pointer to each of its current indexes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from affectline.store.arrays import drop_null_columns
from affectline.store.files import write_atomically
from affectline.store.keys import digest
from affectline.store.layout import Pointers, Store
from affectline.store.parts import read_if_intact, write_part


def version_of(table: pa.Table, provenance: Mapping[str, Any]) -> str:
    """Returns the digest of an index's content, which names its file."""
    return digest([table.column_names, drop_null_columns(table).to_pydict(), provenance])


def read_pointer(path: Path) -> str | None:
    """Returns the key in a pointer's file, or None if the file is missing or damaged."""
    return key.decode() if path.is_file() and (key := path.read_bytes()).isalnum() else None


def write_pointer(path: Path, key: str) -> None:
    if read_pointer(path) != key:
        write_atomically(path, key)


@dataclass(frozen=True)
class IndexStore:
    """Saves and loads one project's indexes, and keeps its pointers to the current ones."""

    store: Store
    pointers: Pointers

    def save(self, dataset: str, name: str, table: pa.Table, provenance: Mapping[str, Any]) -> str:
        """Makes `table` the current index `name` of the dataset, and returns its version."""
        version = version_of(table, provenance)
        path = self.store.index(dataset, name, version)
        if read_if_intact(path) is None:
            write_part(path, table, provenance)
        write_pointer(self.pointers.path(dataset, name), version)
        return version

    def load(self, dataset: str, name: str, columns: Sequence[str] | None = None) -> pa.Table | None:
        """Returns the current index, or None if there is none or it is damaged."""
        version = self.current(dataset, name)
        return read_if_intact(self.store.index(dataset, name, version), columns) if version else None

    def current(self, dataset: str, name: str) -> str | None:
        """Returns the version of the current index, or None."""
        return read_pointer(self.pointers.path(dataset, name))

    def all_current(self) -> Iterator[tuple[str, str, Path]]:
        """Yields the dataset or task, the name, and the path in the store, of each pointer."""
        for pointer in self.pointers.all_paths():
            owner, name = pointer.parent.name, pointer.name
            if key := read_pointer(pointer):
                yield owner, name, self.store.pointed_at(owner, name, key)
