"""Parses columns of numbers and times, whichever decimal mark they were saved with."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

from affectline.formats.tables.rows import TableError

_SIGN = r"[+-]?"
_PLAIN = re.compile(_SIGN + r"(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")
_PROGRAMS_CHARACTERS = re.compile(r"[-+0-9.eE]*")
# One mark and three digits after it: 1,234 is a thousand and more in London, and little over one in Paris.
_TWO_READINGS = re.compile(_SIGN + r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(
    _SIGN + r"[1-9]\d{0,2}(?P<group>[., '\u2019\xa0\u202f])\d{3}(?:(?P=group)\d{3})*"
    r"(?:(?!(?P=group))(?P<decimal>[.,])\d+)?"
)
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d)(?:[.,](\d+))?")
_SECONDS_UNIT = re.compile(r"(?<=\d)\s*(?:s|secs?|seconds?)$", re.IGNORECASE)
# What two class numbers with a comma between them cannot look like.
_SURELY_DECIMAL = re.compile(r"[-\u2212].*,|.*,0\d")


def is_number(cell: str) -> bool:
    cell = cell.replace("\u2212", "-")
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


def respell_numbers(cells: list[str], *, decimal_commas: bool) -> list[str]:
    """Returns a column of numbers in one spelling, whoever saved it: 2.0 is 2, and -0,5 is -0.5.

    Any other column stays as it is. So does one whose 1,2 may be two classes, unless the table is known to
    have `decimal_commas`. Digits are kept, so 007 stays 007.
    """
    distinct = [cell for cell in dict.fromkeys(cells) if cell]
    if not all(map(is_number, distinct)):
        return cells
    has_commas = any("," in cell and "." not in cell for cell in distinct)
    if has_commas and not (decimal_commas or any(map(_SURELY_DECIMAL.match, distinct))):
        return cells
    try:
        numbers = parse_numbers(distinct, range(len(distinct)), Path())
    except TableError:
        return cells
    spellings = {"": ""}
    for cell, number in zip(distinct, numbers, strict=True):
        plain = cell.replace("\u2212", "-").replace(",", ".")
        is_grouped = not _PLAIN.fullmatch(plain) or float(plain) != number
        spellings[cell] = (repr(number) if is_grouped else plain).removesuffix(".0") or "0"
    return [spellings[cell] for cell in cells]


def parse_numbers(cells: Sequence[str], lines: Sequence[int], path: Path) -> list[float]:
    """Returns a column's cells as finite floats. `lines` and `path` are for a TableError's message.

    1,234 is read only if another cell shows what the comma means. 1.234 is a decimal unless other cells
    have decimal commas.
    """
    # What programs write has one reading, and a table of features holds millions of cells.
    if _PROGRAMS_CHARACTERS.fullmatch("".join(cells)):
        with suppress(ValueError):
            if math.isfinite(sum(plain := list(map(float, cells)))):
                return plain

    numbers = []
    undecided = []
    decimal_marks, group_marks = set(), set()
    for index, written in enumerate(cells):
        cell = written.replace("\u2212", "-")
        if _TWO_READINGS.fullmatch(cell):
            undecided.append(index)
        elif _PLAIN.fullmatch(cell):
            decimal_marks.add("," if "," in cell else "")
        elif grouped := _GROUPED.fullmatch(cell):
            group_marks.add(grouped["group"])
            decimal_marks.add(grouped["decimal"])
            cell = cell.replace(grouped["group"], "")
        else:
            cell = "nan"
        number = float(cell.replace(",", "."))
        if not math.isfinite(number):
            found = f"'{written}' is not a number" if written else "a number is missing"
            raise TableError(path, f"{found}. Write one such as 12.5.", lines[index])
        numbers.append(number)

    for index in undecided:
        cell = cells[index].replace("\u2212", "-")
        mark = cell[-4]
        whole = cell.replace(mark, "")
        if mark in group_marks and mark not in decimal_marks:
            numbers[index] = float(whole)
        elif mark in group_marks or (mark == ",") != ("," in decimal_marks):
            decimal = cell.replace(",", ".") + "0"
            problem = f"'{cell}' may be {whole} or {numbers[index]}. Write {whole} or {decimal}."
            raise TableError(path, problem, lines[index])
    return numbers


def parse_optional_numbers(cells: Sequence[str], lines: Sequence[int], path: Path) -> list[float | None]:
    """Returns what `parse_numbers` does, with None for each empty cell."""
    numbers = iter(parse_numbers(list(filter(None, cells)), list(compress(lines, cells)), path))
    return [next(numbers) if cell else None for cell in cells]


def parse_seconds(cells: Sequence[str], lines: Sequence[int], path: Path) -> list[float | None]:
    """Returns times written as seconds, M:SS or H:MM:SS, with an optional fraction. Empty cells give None."""
    clocks_s = {}
    for index, cell in enumerate(cells):
        if clock := _CLOCK.fullmatch(cell):
            hours, minutes, whole, fraction = clock.groups("0")
            # Through text, so that 1:02.1 is the very float that 62.1 is, and so the same cache key.
            clocks_s[index] = float(f"{int(hours) * 3600 + int(minutes) * 60 + int(whole)}.{fraction}")
        elif ":" in cell:
            problem = f"'{cell}' is not a time from the start. Write seconds (12.5) or 00:00:12.500."
            raise TableError(path, problem, lines[index])
    bare = ["" if ":" in cell else _SECONDS_UNIT.sub("", cell) for cell in cells]
    return [clocks_s.get(at, number) for at, number in enumerate(parse_optional_numbers(bare, lines, path))]
