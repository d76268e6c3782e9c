"""Reads a dataset's table of face boxes."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from affectline.datasets.time_columns import unused_times
from affectline.errors import did_you_mean
from affectline.formats.tables.numbers import parse_numbers, parse_seconds
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import Table, read_table
from affectline.samples import FaceBox, Sample

_CORNERS = ("x0", "y0", "x1", "y1")
_COLUMNS = ("id", "person", "time_s", *_CORNERS)

logger = logging.getLogger(__name__)


def with_boxes(samples: Sequence[Sample], path: Path, encoding: str | None = None) -> list[Sample]:
    """Returns the samples, each with the boxes that the table gives it."""
    table = read_table(path, _COLUMNS, encoding=encoding)
    if "time_s" not in table.keys:
        for name in unused_times(table, {role: role for role in _COLUMNS if role in table.keys}):
            logger.warning(
                "%s: '%s' looks like a time, but is not used. Give seconds as `time_s`.", path, name
            )
    by_id = {sample.id: sample for sample in samples}
    # id -> line -> box
    found: dict[str, dict[int, FaceBox]] = defaultdict(dict)
    for line, id_, box in zip(table.lines, table.filled("id"), _boxes(table), strict=True):
        if id_ not in by_id:
            closest = did_you_mean(id_, by_id, list_all=False)
            raise TableError(path, f"no sample has the id '{id_}'. {closest}", line)
        found[id_][line] = box
    for id_, boxes in found.items():
        _check_people(path, id_, boxes)
        _check_times(path, by_id[id_], boxes)
    return [
        replace(sample, boxes=tuple(found[sample.id].values())) if sample.id in found else sample
        for sample in samples
    ]


def _boxes(table: Table) -> list[FaceBox]:
    count = len(table.rows)
    # Parsed as one column, so that each shows what the others' commas mean.
    cells = [cell for name in _CORNERS for cell in table.filled(name)]
    numbers = parse_numbers(cells, table.lines * len(_CORNERS), table.path)
    times = table.column("time_s" if "time_s" in table.keys else None)
    times_s = parse_seconds(times, table.lines, table.path)
    boxes = []
    for row, (line, person) in enumerate(zip(table.lines, table.filled("person"), strict=True)):
        x0, y0, x1, y1 = numbers[row::count]
        written = f"the box {' '.join(cells[row::count])}"
        if not all(0 <= corner <= 1 for corner in (x0, y0, x1, y1)):
            problem = f"{written} is not within 0..1. Divide by the picture's width and height, and clip."
            raise TableError(table.path, problem, line)
        if x1 <= x0 or y1 <= y0:
            problem = f"{written} is empty. Give the top left and bottom right corners, not a size."
            raise TableError(table.path, problem, line)
        name = unicodedata.normalize("NFKC", person).casefold()
        boxes.append(FaceBox(name, times_s[row], x0, y0, x1, y1))
    return boxes


def _check_people(path: Path, id_: str, boxes: Mapping[int, FaceBox]) -> None:
    # person -> time -> line
    seen: dict[str, dict[float | None, int]] = defaultdict(dict)
    for line, box in boxes.items():
        lines = seen[box.person]
        if len(seen) > 2:
            problem = f"'{id_}' has a third person: {', '.join(seen)}. Keep the two main characters' rows."
            raise TableError(path, problem, line)
        # A box without a time covers every time.
        earlier = (
            next(iter(lines.values()), None) if box.time_s is None else lines.get(box.time_s, lines.get(None))
        )
        if earlier is not None:
            problem = (
                f"'{box.person}' of '{id_}' already has a box for this time, on line {earlier}. "
                "Remove one, or give each its own `time_s`."
            )
            raise TableError(path, problem, line)
        lines[box.time_s] = line


def _check_times(path: Path, sample: Sample, boxes: Mapping[int, FaceBox]) -> None:
    start_s, end_s = sample.start_s or 0, sample.end_s or float("inf")
    if not any(box.time_s is None or start_s <= box.time_s <= end_s for box in boxes.values()):
        problem = (
            f"no box of '{sample.id}' lies within its span, which starts at {start_s:g} s. "
            "Count `time_s` in seconds from the start of the media."
        )
        raise TableError(path, problem, min(boxes))
