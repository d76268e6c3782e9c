"""Scoring anyone's table of predicted ratings against a table of gold ratings."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from affectline.formats.tables.rows import TableError
from affectline.scoring.label_checks import rating_warnings
from affectline.scoring.prediction_tables import TableScores, join_by_id, read_by_id
from affectline.scoring.ratings import parse_ratings, rating_scorer


def score_rating_tables(
    metric: str, gold_path: Path, predictions_path: Path, columns: Sequence[str]
) -> TableScores:
    """Scores each of these columns, joined by id. With several, a score is named COLUMN/METRIC.

    A missing gold rating is left out. A missing prediction is refused, since no number stands for "wrong".
    """
    gold, predictions = read_by_id(gold_path, columns), read_by_id(predictions_path, columns)
    rows, _, unknown_ids = join_by_id(gold, predictions)
    metrics, skipped, warnings = dict[str, float | None](), Counter[str](), list[str]()
    for column in dict.fromkeys(columns):
        truths, answers = (
            parse_ratings(table.column(column), table.lines, table.path) for table in (gold, predictions)
        )
        pairs = []
        for id_, truth, row in zip(gold.column("id"), truths, rows, strict=True):
            if truth is None:
                skipped[f"no {column}"] += 1
            elif row is None or (answer := answers[row]) is None:
                problem = f"the id '{id_}' has no predicted '{column}'. Give one for every gold rating."
                raise TableError(predictions.path, problem, None if row is None else predictions.lines[row])
            else:
                pairs.append((truth, answer))
        if not pairs:
            raise TableError(gold.path, f"'{column}' has no rating. Fill it in, or name another in --label.")
        prefix = f"{column}/" * (len(set(columns)) > 1)
        rated, answered = np.array(pairs).T
        value = float(rating_scorer(metric, rated, answered)(np.ones((1, len(pairs))))[0])
        metrics[prefix + metric] = None if math.isnan(value) else value
        found = list(rating_warnings(rated.tolist()))
        if np.ptp(answered) == 0:
            found.append(f"Every prediction is {answered[0]:g}, and a constant has no correlation.")
        warnings += [f"{column}: " * bool(prefix) + warning for warning in found]
    return TableScores(metrics, len(rows), [], unknown_ids, {}, dict(skipped), warnings=warnings)
