"""Turning a task's `search` table into the tables of its candidates."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import tomlkit

from affectline.errors import ProjectError

MAX_CANDIDATES = 500
# Of the keys that all tasks have. The others say what is tested, so no score could choose between them.
SEARCHABLE_TASK_KEYS = ("features", "balance")

# A setting's name, after those of the tables that it is in.
KeyPath = tuple[str, ...]


def candidate_changes(
    place: str, search: Any, table: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each combination of the values in `search`: its name, and the task's `table` with those values.

    The keys are taken in alphabetical order, so the order in which they are written does not matter.
    """
    if not isinstance(search, dict) or not (axes := dict(_axes(place, search, ()))):
        raise ProjectError(f"{place} must give settings the values to try, as in {{ width = [64, 128] }}.")
    if not 1 < (count := math.prod(map(len, axes.values()))) <= MAX_CANDIDATES:
        raise ProjectError(
            f"{place} takes 2 to {MAX_CANDIDATES} combinations, and has {count:,}. Change its lists."
        )
    for values in product(*axes.values()):
        changed = dict(table)
        for path, value in zip(axes, values, strict=True):
            changed = _with_value(place, changed, path, value)
        names = (f"{'.'.join(path)} = {_as_toml(value)}" for path, value in zip(axes, values, strict=True))
        yield ", ".join(names), changed


def without_searched(settings: Mapping[str, Any], search: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that are the same for all candidates. A table with none of those is left out."""
    kept = {}
    for key, value in settings.items():
        if key not in search:
            kept[key] = value
        elif isinstance(search[key], dict) and (rest := without_searched(value or {}, search[key])):
            kept[key] = rest
    return kept


def searched_names(search: Mapping[str, Any]) -> list[str]:
    """Returns the names of the settings that a checked `search` varies, as in "parameters.C"."""
    return [".".join(path) for path, _ in _axes("search", search, ())]


def _axes(place: str, search: Mapping[str, Any], parents: KeyPath) -> Iterator[tuple[KeyPath, list[Any]]]:
    for key, values in sorted(search.items()):
        path = (*parents, key)
        name = ".".join((place, *path))
        if isinstance(values, dict) and values:
            yield from _axes(place, values, path)
        elif not isinstance(values, list) or not values:
            raise ProjectError(f"{name} must be a list of the values to try.")
        elif path == ("features",) and not all(isinstance(names, list) for names in values):
            raise ProjectError(f'{name} takes sets of features, as in [["audio"], ["audio", "frames"]].')
        elif len(set(map(repr, values))) < len(values):
            raise ProjectError(f"{name} has a value twice. Remove one.")
        else:
            yield path, values


def _with_value(place: str, table: Mapping[str, Any], path: KeyPath, value: Any) -> dict[str, Any]:
    key, *inner = path
    if key in table and not (inner and isinstance(table[key], dict)):
        raise ProjectError(f"{place} has `{key}`, which the task also sets. Remove one.")
    return {**table, key: _with_value(place, table.get(key, {}), tuple(inner), value) if inner else value}


def _as_toml(value: Any) -> str:
    # Only within an array is a table written on one line.
    array = tomlkit.array()
    array.append(value)
    return array.as_string()[1:-1]
