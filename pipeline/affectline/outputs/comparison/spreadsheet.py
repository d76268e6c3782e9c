"""A comparison as CSV, with its numbers unrounded."""

import io
from collections.abc import Mapping
from typing import Any

from affectline.formats.tables.writing import write_csv_rows
from affectline.outputs.comparison.table import differences_of

_OF_BLOCK = ("dataset", "protocol", "target", "metric", "samples")
_OF_SYSTEM = ("name", "task", "system", "value", "spread", "low", "high")
# column -> its key in a difference
_OF_DIFFERENCE = {
    "against": "against",
    "difference": "value",
    "difference_low": "low",
    "difference_high": "high",
    "p": "p",
    "p_holm": "p_holm",
}


def as_csv(comparison: Mapping[str, Any]) -> str:
    """Returns a row for each difference, and one for each system that is set against no other."""
    rows = [
        [
            *(block[key] for key in _OF_BLOCK),
            *(system[key] for key in _OF_SYSTEM),
            *map(difference.get, _OF_DIFFERENCE.values()),
            " ".join(block["notes"]),
        ]
        for block in comparison["blocks"]
        for system in block["systems"]
        for difference in differences_of(block, system) or [{}]
    ]
    write_csv_rows(text := io.StringIO(), [*_OF_BLOCK, *_OF_SYSTEM, *_OF_DIFFERENCE, "notes"], rows)
    return text.getvalue()
