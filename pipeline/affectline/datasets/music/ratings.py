"""A table's column of ratings."""

from affectline.formats.tables.columns import Table
from affectline.formats.tables.numbers import parse_numbers
from affectline.formats.tables.rows import TableError


def read_ratings(table: Table, name: str, scale: tuple[float, float]) -> list[float | None]:
    """An empty cell gives None. A rating off the scale raises TableError."""
    given = {line: cell for line, cell in zip(table.lines, table.column(name), strict=True) if cell}
    ratings = dict(zip(given, parse_numbers(list(given.values()), list(given), table.path), strict=True))
    low, high = scale
    for line, rating in ratings.items():
        if not low <= rating <= high:
            problem = f"{name} is '{given[line]}'. Write a rating from {low:g} to {high:g}."
            raise TableError(table.path, problem, line)
    return [ratings.get(line) for line in table.lines]
