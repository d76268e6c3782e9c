"""The cells of a comparison's table, as plain text that each format has yet to escape."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from affectline.outputs.report.formatting import format_count, format_figure, metric_title
from affectline.scoring.ratings import ERROR_METRICS

HEADER = ("System", "Score (95% CI)", "Against", "Difference (95% CI)", "p (Holm)")
IS_NUMERIC = (False, True, False, True, True)
SMALLEST_P_SHOWN = 0.001
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")

_Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Section:
    """A block's title and its rows, whose cells are those of HEADER."""

    title: str
    rows: list[list[str]]


@dataclass(frozen=True)
class ComparisonTable:
    """A comparison's sections and notes. No text has a line break or another control character."""

    sections: list[Section]
    notes: list[str]


def comparison_table(comparison: _Entry) -> ComparisonTable:
    """Returns the table of a comparison's JSON. A section's title ends with the numbers of its notes."""
    blocks = comparison["blocks"]
    notes = list(dict.fromkeys(note for block in blocks for note in block["notes"]))
    sections = []
    for block in blocks:
        marks = ",".join(_ranges(sorted(notes.index(note) + 1 for note in block["notes"])))
        title = (
            f"{block['dataset']}, {block['protocol']}, {format_count(block['samples'], 'sample')}: "
            + " of ".join(filter(None, (metric_title(block["metric"]), block["target"])))
            + ", lower is better" * (block["metric"] in ERROR_METRICS)
            + f" [{marks}]" * bool(marks)
        )
        sections.append(Section(_one_line(title), [list(map(_one_line, row)) for row in _rows(block)]))
    numbered = [f"[{number}] {note}" for number, note in enumerate(notes, 1)]
    return ComparisonTable(sections, list(map(_one_line, [*numbered, *comparison["notes"]])))


def differences_of(block: _Entry, system: _Entry) -> list[_Entry]:
    """Returns the differences between this system and those that it is set against."""
    return [difference for difference in block["differences"] if difference["name"] == system["name"]]


def _ranges(numbers: Sequence[int]) -> Iterator[str]:
    """Yields the numbers, with three or more in a row as "3-10", so that a title fits a page's width."""
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        yield from run if len(run) < 3 else [f"{run[0]}-{run[-1]}"]


def _rows(block: _Entry) -> Iterator[list[str]]:
    for system in block["systems"]:
        differences = [
            [difference["against"], _figure(difference, block, "+"), _p_value(difference["p_holm"])]
            for difference in differences_of(block, system)
        ]
        first, *others = differences or [["", "", ""]]
        yield [system["name"], _figure(system, block), *first]
        yield from (["", "", *cells] for cells in others)


def _figure(entry: _Entry, block: _Entry, sign: str = "") -> str:
    def text(value: float) -> str:
        return format_figure(value, block["metric"], beside=block["systems"][0]["value"], sign=sign)

    if entry["value"] is None:
        return "undefined"
    spread = "" if entry.get("spread") is None else f" ±{text(entry['spread'])}"
    interval = "" if entry["low"] is None else f" ({text(entry['low'])}, {text(entry['high'])})"
    return f"{text(entry['value'])}{spread}{interval}"


def _p_value(p: float | None) -> str:
    if p is None:
        return "n/a"
    return f"<{SMALLEST_P_SHOWN}" if p < SMALLEST_P_SHOWN else f"{p:.3f}"


def _one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text)
