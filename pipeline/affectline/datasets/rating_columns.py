"""Telling a table's columns of ratings from those of classes and other numbers, for `affectline init`."""

import re
from collections.abc import Sequence

from affectline.formats.tables.numbers import is_number, respell_numbers
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import Table
from affectline.samples import Sample
from affectline.scoring.label_checks import are_ratings
from affectline.scoring.labels import sentiment
from affectline.scoring.ratings import EMPTY_SPELLINGS, parse_ratings

# Both match a normalised header. The last names are MSP-Podcast's.
_RATED = re.compile(r"valence|arousal|dominance|activation|liking|(^|_)ratings?(_|$)|^emo_?(val|act|dom)$")
_ABOUT_RATINGS = re.compile(
    r"(^|_)(std|stdev|stddev|sd|deviation|var|variance|se|sem|ci|error|min|max|range|confidence|agreement"
    r"|n|num|number|count|date|time|timestamp|duration|rt|order|id|class)(_|$)"
)


def holds_ratings(key: str, cells: Sequence[str | None], *, is_label: bool) -> bool:
    """Whether a column's header says ratings and its values agree, or it is a label with fractions."""
    filled = [cell for cell in cells if cell and cell.lower() not in EMPTY_SPELLINGS]
    numeric = list(filter(is_number, filled))
    if 2 * len(numeric) <= len(filled):
        return False
    if _RATED.search(key) and not _ABOUT_RATINGS.search(key):
        return are_ratings({value for value in map(sentiment, numeric) if value is not None}, "rating")
    # Whole numbers may be class codes, and 1,2 may be two of them.
    plain = set(respell_numbers(numeric, decimal_commas=False))
    numbers = {value for cell in plain if "," not in cell and (value := sentiment(cell)) is not None}
    return is_label and len(numbers) > 2 and not all(map(float.is_integer, numbers))


def rating_targets(table: Table, samples: Sequence[Sample], notes: list[str]) -> list[str]:
    """Returns the samples' columns of ratings, as a task names them. One with a fault gets a note instead."""
    columns = {"label": [sample.label for sample in samples]}
    columns |= {key: [sample.extras[key] for sample in samples] for key in samples[0].extras}
    targets = []
    for key, cells in columns.items():
        if holds_ratings(key, cells, is_label=key == "label"):
            try:
                parse_ratings(cells, table.lines, table.path)
                targets.append(key)
            except TableError as error:
                notes.append(f"To predict the ratings in '{key}', correct {table.path.name}: {error.cause}")
    return targets
