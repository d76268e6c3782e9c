"""A task's scores for each class, or for each value of a column such as the speaker."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.models.task_data import TaskSample
from affectline.samples import Sample
from affectline.scoring.intervals import estimate
from affectline.scoring.labels import HIGH, LOW
from affectline.scoring.metrics import LABEL_READERS, Scorer, scorer
from affectline.settings import Metric
from affectline.tasks.comparison import task_tests
from affectline.tasks.scored_tests import ScoredTest
from affectline.tasks.task_samples import column_values

_CLASS_METRICS: tuple[Metric, ...] = ("precision", "recall", "f1")
_FIGURES = dict.fromkeys(("value", "spread", "low", "high"), pa.float64())


def scores_by(state: ProjectState, name: str, by: str) -> pa.Table:
    """Returns the model's scores for each class if `by` is "class", or else each value of that column.

    All folds' predictions are pooled, since one fold may lack a class or a speaker.
    """
    rows, tests = [], task_tests(state, name)
    context = ["dataset", *["target"] * (state.file.tasks[name].head == "regression"), "protocol"]
    for test, summary in tests:
        samples = state.dataset(test.dataset).samples
        parts = _by_class(test, name) if by == "class" else _by_column(test, samples, by)
        rows += [[*(summary[key] for key in context), summary["model"], *part] for part in parts]
    texts = [(column, pa.string()) for column in (*context, "system", by, "metric")]
    schema = pa.schema([*texts, ("samples", pa.int64()), *_FIGURES.items()])
    if len(set(schema.names)) < len(schema):
        raise ProjectError(f"`by` cannot be '{by}', which is a column of the scores. Rename the column.")
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def _by_class(test: ScoredTest, name: str) -> Iterator[list[Any]]:
    """Yields the precision, recall and F1 of each gold class against the rest."""
    plan = test.plan
    if plan.head not in LABEL_READERS or plan.has_open_vocabulary:
        raise ProjectError(f"The labels of '{name}' are not a fixed set of classes. Name a column in `by`.")
    read = LABEL_READERS[plan.head]
    gold = [read(row.label or "") for row in test.tested]
    seeds = [
        [read(by_id[row.id]) for row in test.tested] for by_id in test.answers[plan.task.model.name].values()
    ]
    for class_ in sorted({class_ for classes in gold for class_ in classes}):
        truth, *answers = (
            [HIGH[0] if class_ in classes else LOW[0] for classes in side] for side in (gold, *seeds)
        )
        for metric in _CLASS_METRICS:
            scorers = [scorer(metric, truth, given) for given in answers]
            yield [class_, metric, truth.count(HIGH[0]), *_figures(test, scorers, test.tested)]


def _by_column(test: ScoredTest, samples: Sequence[Sample], column: str) -> Iterator[list[Any]]:
    """Yields the task's metrics on the samples with each value. Those without a value come last."""
    values = column_values(samples, column, f"`by`: '{test.dataset}'")
    by_id = {sample.id: value for sample, value in zip(samples, values, strict=True)}
    parts = defaultdict(list)
    for row in test.tested:
        parts[by_id[row.id] or None].append(row)
    if set(parts) == {None}:
        raise ProjectError(
            f"`by`: no tested sample of '{test.dataset}' has a value in '{column}'. Name another column, "
            "such as 'group'."
        )
    for value in sorted(parts, key=lambda value: (value is None, value)):
        for metric in test.plan.datasets[test.dataset].metrics:
            scorers = test.scorers(test.plan.task.model.name, metric, parts[value])
            yield [value, metric, len(parts[value]), *_figures(test, scorers, parts[value])]


def _figures(test: ScoredTest, seeds: Sequence[Scorer], rows: Sequence[TaskSample]) -> list[float | None]:
    figures = asdict(estimate(seeds, np.array([row.cluster for row in rows]), None, test.plan.task.seed))
    return [figures[key] for key in _FIGURES]
