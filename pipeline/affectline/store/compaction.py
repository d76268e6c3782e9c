"""Rewriting a folder's parts as fewer and larger ones, without the rows that nobody needs."""

import json
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from affectline.store.feature_cache import FLUSH_AT_BYTES
from affectline.store.files import size_bytes
from affectline.store.parts import (
    list_parts,
    part_name,
    provenance_of,
    read_if_intact,
    read_part,
    read_parts,
    write_part,
)

SMALL_BYTES = FLUSH_AT_BYTES // 4


@dataclass(frozen=True)
class PartToMerge:
    """A part, and the rows of it that stay."""

    path: Path
    kept: Sequence[int]
    rows: int
    size_bytes: int

    @property
    def kept_bytes(self) -> int:
        return self.size_bytes * len(self.kept) // max(self.rows, 1)


def plan_merges(
    folder: Path, wanted: Container[str] | None, *, newest_wins: bool, by: str = "key"
) -> Iterator[list[PartToMerge]]:
    """Yields groups of parts that are to become one part each.

    Of a key's copies only the winning one stays, and only if the key is `wanted`. None wants every key.
    """
    listing, seen, step = list(list_parts(folder).items()), set(), -1 if newest_wins else 1
    alike: dict[str, list[PartToMerge]] = defaultdict(list)
    for name, info in listing[::step]:
        if (table := read_if_intact(folder / name, [by])) is None:
            continue
        kept = []
        for row, key in list(enumerate(table[by].to_pylist()))[::step]:
            if key not in seen and (wanted is None or key in wanted):
                seen.add(key)
                kept.append(row)
        if len(kept) < len(table) or info.st_size < SMALL_BYTES:
            # A merged part must still say truly which device and libraries made its rows.
            origin = json.dumps(provenance_of(table.schema) | {"written_at": None}, sort_keys=True)
            # A feature that reads another can have columns whose shapes follow that one's.
            origin += str(table.schema.types)
            alike[origin].append(PartToMerge(folder / name, kept, len(table), info.st_size))
    for parts in alike.values():
        yield from _group_by_size(parts)


def plan_ordered_merges(folder: Path) -> Iterator[list[PartToMerge]]:
    """Yields groups of neighbouring parts to merge, so that every row stays and keeps its order."""
    parts = [
        PartToMerge(path, range(len(table)), len(table), size_bytes(path))
        for path, table in read_parts(folder, ["key"])
    ]
    for small, neighbours in groupby(parts, lambda part: part.size_bytes < SMALL_BYTES):
        yield from _group_by_size(list(neighbours)) if small else ()


def _group_by_size(parts: Sequence[PartToMerge]) -> list[list[PartToMerge]]:
    """Splits parts into groups of one full part's size, less those that merging would not change."""
    groups: list[list[PartToMerge]] = []
    filled_bytes = 0
    for part in parts:
        if not groups or filled_bytes + part.kept_bytes > FLUSH_AT_BYTES:
            groups.append([])
            filled_bytes = 0
        groups[-1].append(part)
        filled_bytes += part.kept_bytes
    return [group for group in groups if len(group) > 1 or len(group[0].kept) < group[0].rows]


def merge(parts: Sequence[PartToMerge]) -> None:
    """Writes the kept rows as one part and then removes the old parts, so no kept row is ever missing."""
    if tables := [read_part(part.path).take(list(part.kept)) for part in parts if part.kept]:
        # In the first one's place in the order of names, so that the same copy of a key wins as before.
        first, provenance = parts[0].path, provenance_of(tables[0].schema)
        path = first.with_name(part_name(first.stem.partition("-")[0], provenance))
        write_part(path, pa.concat_tables(tables), provenance)
    for part in parts:
        part.path.unlink(missing_ok=True)
