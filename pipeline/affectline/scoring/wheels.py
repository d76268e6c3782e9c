"""The emotion wheels of OV-MER (arXiv 2410.01495), which sort free emotion words into groups.

A word leads through its inflections, then their synonyms, to words on a wheel. The tables are not shipped.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from affectline.errors import ProjectError
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import read_table
from affectline.scoring.labels import words

Level = Literal[1, 2]

WHEEL_COUNT = 5
_SYNONYM_RUNS = range(1, 9)
_LEVELS = ("level1", "level2", "level3")
_STEMS = (*(f"wheel{number}" for number in range(1, WHEEL_COUNT + 1)), "synonym", "format")


@dataclass(frozen=True)
class Wheels:
    """The five emotion wheels, as lookups from a word to its group."""

    # For each level, and each wheel: every word that the wheel has a place for -> its group.
    groups: Mapping[Level, tuple[Mapping[str, str], ...]]

    def knows(self, word: str) -> bool:
        return any(word in wheel for wheel in self.groups[1])


def wheel_files(folder: Path) -> list[Path]:
    """Returns the files of the five wheels, the synonyms and the inflections: workbooks, or else CSV."""
    choices = {stem: [folder / f"{stem}{suffix}" for suffix in (".xlsx", ".csv")] for stem in _STEMS}
    found = {stem: next(filter(Path.is_file, paths), None) for stem, paths in choices.items()}
    if missing := [stem for stem, path in found.items() if path is None]:
        raise ProjectError(
            f"{folder} lacks the wheel tables {', '.join(missing)}. Name a folder with wheel1.xlsx to "
            "wheel5.xlsx, synonym.xlsx and format.csv, from MER2025/MER2025_Track23/emotion_wheel in "
            "github.com/zeroQiaoba/MERTools."
        )
    return [path for path in found.values() if path]


def read_wheels(folder: Path) -> Wheels:
    *wheel_paths, synonym_path, format_path = wheel_files(folder)
    synonyms = _pointers(synonym_path, [(f"word_run{run}", f"synonym_run{run}") for run in _SYNONYM_RUNS])
    # In the 2025 file, fear is a form of fearless. The published scores depend on that.
    candidates = {
        word: sorted(set().union(*(synonyms.get(base, ()) for base in bases)))
        for word, bases in _pointers(format_path, [("name", "format")]).items()
    }
    trees = [_tree(path) for path in wheel_paths]

    def resolve(places: dict[str, str]) -> dict[str, str]:
        firsts = {word: next(filter(places.__contains__, found), None) for word, found in candidates.items()}
        return {word: places[first] for word, first in firsts.items() if first}

    levels: tuple[Level, ...] = (1, 2)
    return Wheels({level: tuple(resolve(_places(tree, level)) for tree in trees) for level in levels})


def _pointers(path: Path, pairs: list[tuple[str, str]]) -> dict[str, set[str]]:
    """Returns each word of a list column, and each head word -> the head words of the rows it is in."""
    table = read_table(path, [name for pair in pairs for name in pair])
    heads = defaultdict(set)
    for head_column, list_column in pairs:
        lists = table.cells(table.position(list_column))
        for head, listed in zip(map(str.lower, table.filled(head_column)), lists, strict=True):
            for word in (head, *words(listed)):
                heads[word].add(head)
    return heads


def _tree(path: Path) -> dict[str, dict[str, list[str]]]:
    """Returns one wheel as top word -> middle word -> outer words, in order of first appearance."""
    table = read_table(path, _LEVELS)
    tree: dict[str, dict[str, list[str]]] = {}
    above = ["", "", ""]
    for line, *cells in zip(table.lines, *(table.cells(table.position(n)) for n in _LEVELS), strict=True):
        top, middle, outer = above = [cell.lower() or last for cell, last in zip(cells, above, strict=True)]
        if not all(above):
            raise TableError(path, "a level is empty, with no word above it to repeat. Fill it in.", line)
        tree.setdefault(top, {}).setdefault(middle, []).append(outer)
    return tree


def _places(tree: dict[str, dict[str, list[str]]], level: Level) -> dict[str, str]:
    """Returns each word on a wheel -> its group. As upstream, a repeated word keeps its last place."""
    places = {}
    for top, branches in tree.items():
        places[top] = top if level == 1 else min(branches)
        for middle, outer in branches.items():
            places |= dict.fromkeys([middle, *outer], top if level == 1 else middle)
    return places
