"""Scoring anyone's table of predictions against a table of gold labels."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from affectline.errors import ProjectError
from affectline.formats.tables.numbers import parse_numbers
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import Table, read_table
from affectline.scoring.label_checks import imbalance_warnings, non_class_warnings, synonym_warnings
from affectline.scoring.labels import HIGH, LOW, checked_classes, class_name, polarity, words
from affectline.scoring.metrics import NEEDS_WHEELS, scorer
from affectline.scoring.spellings import align_spellings, base_form, respell
from affectline.scoring.wheels import Wheels, read_wheels
from affectline.settings import LabelKind, Metric, TableMetric

# None stands for a gold id that has no row among the predictions.
_Answers = Sequence[str | None]
# How a metric reads a label, where that is not as one class.
_HEADS: dict[TableMetric, LabelKind] = {
    **dict.fromkeys(("waf_unibench", "waf_mmeverse"), "sentiment"),
    **dict.fromkeys(("map", "map_probabilities", "hit_rate", "wheel_f"), "multi"),
}


@dataclass(frozen=True)
class _Scored:
    metrics: dict[str, float]
    # Predicted labels or words that the metric has no class for -> how often.
    unknown_labels: Counter[str] = field(default_factory=Counter)
    # Gold labels that the metric's definition leaves out -> how often.
    skipped_labels: Counter[str] = field(default_factory=Counter)
    # A spelling in either table -> the gold's class that it was taken for.
    respelt_labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TableScores:
    """The scores of a table of predictions, and what did not match the gold table."""

    # None where one of several is undefined.
    metrics: dict[str, float | None]
    samples: int
    missing_ids: list[str]
    unknown_ids: list[str]
    unknown_labels: dict[str, int]
    skipped_labels: dict[str, int]
    respelt_labels: dict[str, str] = field(default_factory=dict)
    # Why the score may mean nothing.
    warnings: list[str] = field(default_factory=list)


def score_tables(
    metric: TableMetric, gold_path: Path, predictions_path: Path, wheels: Path | None
) -> TableScores:
    """Scores the predictions against the gold, joined by id. A gold id with no prediction is wrong."""
    gold, predictions = read_by_id(gold_path), read_by_id(predictions_path)
    rows, missing_ids, unknown_ids = join_by_id(gold, predictions)
    if metric == "map_probabilities":
        scored = _probabilities(gold, predictions, rows)
    else:
        labels = predictions.column("label")
        scored = _score_labels(metric, gold, [None if row is None else labels[row] for row in rows], wheels)
    if math.isnan(next(iter(scored.metrics.values()))):
        problem = f"{metric} is undefined, as it leaves these labels out. Check the `label` column."
        raise TableError(gold_path, problem)
    return TableScores(
        metrics={name: None if math.isnan(value) else value for name, value in scored.metrics.items()},
        samples=len(rows),
        missing_ids=missing_ids,
        unknown_ids=unknown_ids,
        unknown_labels=dict(scored.unknown_labels.most_common()),
        skipped_labels=dict(scored.skipped_labels.most_common()),
        respelt_labels=scored.respelt_labels,
        warnings=_warnings(metric, gold, scored),
    )


def _warnings(metric: TableMetric, gold: Table, scored: _Scored) -> list[str]:
    head = _HEADS.get(metric, "single")
    labels = [respell(class_name(label), scored.respelt_labels, head) for label in gold.column("label")]
    # The wheels sort an open vocabulary into their own classes.
    warnings = [
        *imbalance_warnings(labels, head),
        *(() if metric in NEEDS_WHEELS else non_class_warnings(labels, head)),
    ]
    warnings += synonym_warnings(labels, head, "The gold")
    if head == "single" and 2 * scored.unknown_labels.total() > len(labels):
        warnings.append(
            "Most predictions are no class of the gold, so the score may measure only how they are written. "
            "Give both tables the same classes."
        )
    return warnings


def read_by_id(path: Path, columns: Sequence[str] = ("label",)) -> Table:
    table = read_table(path, ("id", *columns))
    table.check_unique(table.filled("id"), "Keep one row for each id.")
    return table


def join_by_id(gold: Table, predictions: Table) -> tuple[list[int | None], list[str], list[str]]:
    """Returns each gold row's row among the predictions, the gold ids without one, and the unknown ids."""
    gold_ids, row_of = gold.column("id"), {id_: row for row, id_ in enumerate(predictions.column("id"))}
    rows = [row_of.pop(id_, None) for id_ in gold_ids]
    if all(row is None for row in rows):
        raise ProjectError(
            f"{predictions.path} has no id in common with {gold.path}: one has ids like "
            f"'{next(iter(row_of))}', and the other like '{gold_ids[0]}'. Write them in the same way."
        )
    return rows, [id_ for id_, row in zip(gold_ids, rows, strict=True) if row is None], list(row_of)


def _score_labels(metric: TableMetric, gold: Table, answers: _Answers, wheels: Path | None) -> _Scored:
    match metric:
        case "binary":
            return _binary(gold, answers)
        case "waf_unibench" | "waf_mmeverse":
            return _sentiments(metric, gold, answers)
        case "hit_rate" | "wheel_f":
            if wheels is None:
                raise ProjectError(f"{metric} needs the emotion wheels. Name their folder with --wheels DIR.")
            return _on_wheels(metric, gold, answers, read_wheels(wheels))
        case "map" | "map_probabilities":
            return _lists(gold, answers)
        case _:
            return _classes(metric, gold, answers)


def _value(metric: Metric, gold: Sequence[str], predicted: Sequence[str]) -> float:
    return float(scorer(metric, gold, predicted)(np.ones((1, len(gold))))[0])


def _all_words(labels: Iterable[str]) -> list[str]:
    return [word for label in labels for word in words(label)]


def _classes(metric: Metric, gold: Table, answers: _Answers) -> _Scored:
    labels, given = (
        list(map(class_name, gold.filled("label"))),
        [class_name(answer or "") for answer in answers],
    )
    classes = checked_classes(gold, [[label] for label in labels])
    spellings = align_spellings(labels, given, "single")
    labels, given = ([spellings.get(name, name) for name in side] for side in (labels, given))
    unknown = Counter(
        name
        for name, answer in zip(given, answers, strict=True)
        if answer is not None and name not in classes
    )
    return _Scored({metric: _value(metric, labels, given)}, unknown, respelt_labels=spellings)


def _lists(gold: Table, answers: _Answers) -> _Scored:
    labels, given = gold.column("label"), [answer or "" for answer in answers]
    classes = checked_classes(gold, list(map(words, labels)))
    spellings = align_spellings(labels, given, "multi")
    labels, given = ([respell(label, spellings, "multi") for label in side] for side in (labels, given))
    unknown = Counter(word for word in _all_words(given) if word not in classes)
    return _Scored({"map": _value("map", labels, given)}, unknown, respelt_labels=spellings)


def _binary(gold: Table, answers: _Answers) -> _Scored:
    sides = dict.fromkeys(LOW, "low") | dict.fromkeys(HIGH, "high")
    names = list(map(base_form, gold.filled("label")))
    spellings: dict[str, str] = {}
    for line, name in zip(gold.lines, names, strict=True):
        # A second spelling of one side is a third class, as in -1, 0 and 1.
        if name not in sides or spellings.setdefault(sides[name], name) != name:
            problem = f"'{name}' is not one of two classes. Write high and low, 1 and 0, or true and false."
            raise TableError(gold.path, problem, line)
    truths = [sides[name] for name in names]
    guesses = [
        sides.get(base_form(answer or ""), "low" if truth == "high" else "high")
        for truth, answer in zip(truths, answers, strict=True)
    ]
    given = (class_name(answer) for answer in answers if answer is not None)
    metrics: tuple[Metric, ...] = ("accuracy", "f1", "precision", "recall")
    values: dict[str, float] = {metric: _value(metric, truths, guesses) for metric in metrics}
    return _Scored(values, Counter(name for name in given if base_form(name) not in sides))


def _sentiments(metric: Metric, gold: Table, answers: _Answers) -> _Scored:
    labels, guesses = gold.filled("label"), []
    for line, label, answer in zip(gold.lines, labels, answers, strict=True):
        if (truth := polarity(label)) is None:
            problem = f"'{label}' is not a sentiment. Write a number, or negative, neutral or positive."
            raise TableError(gold.path, problem, line)
        # No answer would pass for "negative" under MER-UniBench's rule, and so be right half the time.
        guesses.append(("positive" if truth == "negative" else "") if answer is None else answer)
    unknown = Counter(answer.lower() for answer in answers if answer is not None and not polarity(answer))
    skipped = Counter("neutral" for label in labels if polarity(label) == "neutral")
    return _Scored({metric: _value(metric, labels, guesses)}, unknown, skipped)


def _on_wheels(metric: Metric, gold: Table, answers: _Answers, wheels: Wheels) -> _Scored:
    labels, given = gold.column("label"), [answer or "" for answer in answers]
    scorers = {str(metric): scorer(metric, labels, given, wheels)}
    if metric == "wheel_f":
        scorers["wheel_f_level2"] = scorer(metric, labels, given, wheels, level=2)
    return _Scored(
        {name: float(score(np.ones((1, len(labels))))[0]) for name, score in scorers.items()},
        Counter(word for word in _all_words(given) if not wheels.knows(word)),
        Counter(word for label in labels for word in words(label) or [""] if not wheels.knows(word)),
    )


def _probabilities(gold: Table, predictions: Table, rows: Sequence[int | None]) -> _Scored:
    from sklearn.metrics import average_precision_score

    labels, header = gold.column("label"), list(map(class_name, predictions.header.cells))
    checked_classes(gold, list(map(words, labels)))
    spellings = align_spellings(labels, header, "multi")
    truths = [words(respell(label, spellings, "multi")) for label in labels]
    # A column with the gold's own spelling comes before one with another.
    columns = {
        spellings[spelling]: spelling
        for spelling in header
        if spelling in spellings and spellings[spelling] not in header
    }
    precisions, used = [], {predictions.position("id")}
    for name in sorted({name for truth in truths for name in truth}):
        column = columns.get(name, name)
        given = parse_numbers(predictions.column(column), predictions.lines, predictions.path)
        used.add(predictions.position(column))
        # A sample without a row ranks below all the others.
        last = float(np.nextafter(min(given), -np.inf))
        ranks = [last if row is None else given[row] for row in rows]
        precisions.append(average_precision_score([name in truth for truth in truths], ranks))
    others = [name for at, name in enumerate(predictions.header.cells) if name and at not in used]
    value = 100 * float(np.mean(precisions)) if precisions else math.nan
    unknown = Counter(dict.fromkeys(others, len(predictions.rows)))
    spellings = {
        spelling: usual for spelling, usual in spellings.items() if spelling not in map(class_name, others)
    }
    return _Scored({"map_probabilities": value}, unknown, respelt_labels=spellings)
