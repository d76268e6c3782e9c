"""Rewriting a folder's parts as fewer and larger ones, without the rows that nobody needs."""

import json
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from affectline.store.feature_cache import FLUSH_AT_BYTES
from affectline.store.folders import size_bytes
from affectline.store.parts import (
    list_parts,
    part_name,
    provenance_of,
    read_if_whole,
    read_part,
    read_parts,
    write_part,
)

SMALL_BYTES = FLUSH_AT_BYTES // 4


@dataclass(frozen=True)
class Piece:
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
) -> Iterator[list[Piece]]:
    """Each list becomes one part. With `wanted` None, only the losing copies of a key are dropped."""
    listing, seen, step = list(list_parts(folder).items()), set(), -1 if newest_wins else 1
    alike: dict[str, list[Piece]] = defaultdict(list)
    for name, info in listing[::step]:
        if (part := read_if_whole(folder / name, [by])) is None:
            continue
        kept = []
        for row, key in list(enumerate(part[by].to_pylist()))[::step]:
            if key not in seen and (wanted is None or key in wanted):
                seen.add(key)
                kept.append(row)
        if len(kept) < len(part) or info.st_size < SMALL_BYTES:
            # A merged part must still say truly which device and libraries made its rows.
            origin = json.dumps(provenance_of(part.schema) | {"written_at": None}, sort_keys=True)
            # A feature that reads another can have columns whose shapes follow that one's.
            alike[origin + str(part.schema.types)].append(Piece(folder / name, kept, len(part), info.st_size))
    for pieces in alike.values():
        yield from _fill(pieces)


def plan_joins(folder: Path) -> Iterator[list[Piece]]:
    """For parts that are one log: every row stays, and only neighbours are merged, which keeps the order."""
    pieces = [
        Piece(path, range(len(part)), len(part), size_bytes(path))
        for path, part in read_parts(folder, ["key"])
    ]
    for small, neighbours in groupby(pieces, lambda piece: piece.size_bytes < SMALL_BYTES):
        yield from _fill(list(neighbours)) if small else ()


def _fill(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Without the groups that merging would leave as they are."""
    groups: list[list[Piece]] = []
    filled_bytes = 0
    for piece in pieces:
        if not groups or filled_bytes + piece.kept_bytes > FLUSH_AT_BYTES:
            groups.append([])
            filled_bytes = 0
        groups[-1].append(piece)
        filled_bytes += piece.kept_bytes
    return [group for group in groups if len(group) > 1 or len(group[0].kept) < group[0].rows]


def merge(pieces: Sequence[Piece]) -> None:
    """The new part appears before the old ones go, so no kept row is ever missing."""
    if tables := [read_part(piece.path).take(list(piece.kept)) for piece in pieces if piece.kept]:
        # In the first one's place in the order of names, so that the same copy of a key wins as before.
        first, provenance = pieces[0].path, provenance_of(tables[0].schema)
        path = first.with_name(part_name(first.stem.partition("-")[0], provenance))
        write_part(path, pa.concat_tables(tables), provenance)
    for piece in pieces:
        piece.path.unlink(missing_ok=True)
