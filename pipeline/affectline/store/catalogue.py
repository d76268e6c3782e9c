"""Catalogues: files that list the keys in each of a folder's parts, to spare opening thousands.

A catalogue only saves time: an entry counts while its part has the same size and mtime.
"""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from affectline.store.parts import list_parts, read_if_intact, were_merged, write_part

# Opening fewer parts than this is quicker than writing a catalogue.
WORTH_PARTS = 32


def read_catalogue(folder: Path, path: Path, columns: Sequence[str], writable: bool) -> pa.Table:
    """Returns a row for each intact part, oldest first: its name as `part`, and `columns` as lists."""
    schema = pa.schema(
        {"part": pa.string(), "stamp": pa.string()} | dict.fromkeys(columns, pa.list_(pa.string()))
    )
    while True:
        stamps = {name: f"{info.st_size}:{info.st_mtime_ns}" for name, info in list_parts(folder).items()}
        known = (stamps and read_if_intact(path)) or schema.empty_table()
        entries = zip(known["part"].to_pylist(), known["stamp"].to_pylist(), strict=True)
        known = known.filter(pa.array([stamps.get(name) == stamp for name, stamp in entries], pa.bool_()))
        paths = [folder / name for name in stamps.keys() - known["part"].to_pylist()]
        if not were_merged(others := {path: read_if_intact(path, columns) for path in paths}):
            break
    whole = {
        path.name: part
        for path, part in others.items()
        if part is not None and len(part.columns) == len(columns)
    }
    added = {"part": list(whole), "stamp": [stamps[name] for name in whole]}
    added |= {column: [part[column].to_pylist() for part in whole.values()] for column in columns}
    catalogue = pa.concat_tables([known.cast(schema), pa.table(added, schema)]).sort_by("part")
    if writable and len(whole) >= WORTH_PARTS:
        write_part(path, catalogue, {})
    return catalogue


def values_of(catalogue: pa.Table, column: str) -> list[str]:
    """Returns one column's values from all of a catalogue's parts, end to end."""
    return pc.list_flatten(catalogue[column]).to_numpy().tolist()
