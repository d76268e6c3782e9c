"""Judging anyone's table of explanations against a table of references."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import Table, normalise_header
from affectline.scoring.prediction_tables import join_by_id, read_by_id
from affectline.tasks.judging.asking import Asker
from affectline.tasks.judging.overlap import (
    ExplanationPair,
    count_unjudged,
    judge_signature,
    mean_of,
    rate_pairs,
)

# A label that is usually no longer than this is an emotion's name, or a few of them.
NAME_CHARACTERS = 30


@dataclass(frozen=True)
class JudgedScores:
    # None where no sample was judged.
    metrics: dict[str, float | None]
    judge: dict[str, Any]
    samples: int
    # metric -> how many samples its mean leaves out
    unjudged: dict[str, int]
    # id -> why
    unjudged_ids: dict[str, str]
    missing_ids: list[str]
    unknown_ids: list[str]


def judge_tables(gold_path: Path, predictions_path: Path, asker: Asker) -> JudgedScores:
    gold, predictions = read_by_id(gold_path), read_by_id(predictions_path)
    rows, missing_ids, unknown_ids = join_by_id(gold, predictions)
    references = gold.filled(_text_column(gold, "reference", "explanation"))
    explanations = predictions.column(_text_column(predictions, "explanation"))
    pairs = [
        ExplanationPair(reference, "" if row is None else explanations[row])
        for reference, row in zip(references, rows, strict=True)
    ]
    ratings = rate_pairs(pairs, asker.replies, asker.ensure_replies)
    means = {metric: float(mean_of(rated)(np.ones((1, len(rated))))[0]) for metric, rated in ratings.items()}
    return JudgedScores(
        metrics={metric: None if np.isnan(mean) else mean for metric, mean in means.items()},
        judge=judge_signature(asker.replies),
        **count_unjudged(gold.column("id"), {metric: [rated] for metric, rated in ratings.items()}),
        missing_ids=missing_ids,
        unknown_ids=unknown_ids,
    )


def _text_column(table: Table, *names: str) -> str:
    """Returns the column to judge. Beside a column of longer texts, `label` is only the emotion's name."""
    if named := next((name for name in names if name in table.keys), None):
        return named
    lengths = {
        name: median(map(len, list(filter(None, table.cells(at))) or [""]))
        for at, name in enumerate(table.header.cells)
        if normalise_header(name) != "id"
    }
    longest = max(lengths, key=lengths.__getitem__, default="")
    label = next((length for name, length in lengths.items() if normalise_header(name) == "label"), None)
    if label is None:
        problem = f"there is no column '{names[0]}'. Give that name to the column of texts."
    elif label <= NAME_CHARACTERS and lengths[longest] > 2 * label:
        problem = (
            f"'label' holds shorter texts than '{longest}', so it may only name emotions. "
            f"Rename the column to judge to '{names[0]}'."
        )
    else:
        return "label"
    raise TableError(table.path, problem, table.header.line)
