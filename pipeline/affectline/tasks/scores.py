"""Scoring a task's predictions, beside its baselines and the published figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from affectline.models.task_data import TaskSample
from affectline.scoring.intervals import estimate
from affectline.scoring.metrics import Scorer, scorer
from affectline.scoring.spellings import align_spellings, respell
from affectline.scoring.wheels import Wheels, read_wheels
from affectline.settings import Metric
from affectline.tasks.counts import COUNTS, sample_counts
from affectline.tasks.plan import Plan
from affectline.tasks.published_figures import protocol_differences, published_rows

# The same for all rows of one dataset and protocol.
CONTEXT = pa.schema(
    [
        *((name, pa.string()) for name in ("benchmark", "protocol", "departure", "split")),
        *((name, pa.list_(pa.string())) for name in ("trained_on", "fingerprints", "suite")),
        *((name, pa.int64()) for name in ("future_turns", "text_context")),
        ("coverage", pa.float64()),
        *((name, pa.int64()) for name in COUNTS),
    ]
)
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("dataset", "system", "metric")),
        *((name, pa.float64()) for name in ("value", "spread", "low", "high", "dev")),
        ("seeds", pa.list_(pa.int64())),
        *CONTEXT,
        ("published", pa.string()),
        ("verified", pa.bool_()),
        ("comparable", pa.bool_()),
        ("difference", pa.string()),
    ]
)

# system -> seed -> id -> label
Labels = dict[str, dict[int, dict[str, str]]]
# system -> seed -> (gold, answer) -> how often, among all folds' validation rows
Tallies = dict[str, dict[int, Counter[tuple[str, str]]]]


def score(plan: Plan, predictions: pa.Table, validation: pa.Table | None = None) -> pa.Table:
    """Returns one row for each dataset, protocol, system and metric. Every labelled test row counts."""
    tallies: dict[tuple[str, str], Tallies] = defaultdict(lambda: defaultdict(lambda: defaultdict(Counter)))
    for counted in validation.to_pylist() if validation else ():
        tally = tallies[counted["dataset"], counted["fold_by"]][counted["system"]][counted["seed"]]
        tally[counted["gold"], counted["label"]] += counted["count"]
    answers: dict[tuple[str, str], Labels] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    folds: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    columns = predictions.select(["dataset", "id", "split", "system", "fold_by", "fold", "seed", "label"])
    for batch in columns.to_batches(10_000):
        for dataset, id_, split, system, fold_by, fold, seed, label in zip(
            *batch.to_pydict().values(), strict=True
        ):
            answers[dataset, fold_by][system][seed][id_] = label
            if split == "test":
                folds[fold_by][dataset, id_] = fold
    wheels = read_wheels(plan.wheels) if plan.wheels else None
    rows = [
        row
        for dataset in plan.datasets
        for fold_by in plan.protocols
        for row in _score_dataset(
            plan,
            dataset,
            fold_by,
            answers[dataset, fold_by],
            tallies[dataset, fold_by],
            folds[fold_by],
            wheels,
        )
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def _score_dataset(
    plan: Plan,
    dataset: str,
    fold_by: str,
    answers: Labels,
    tallies: Tallies,
    folds: Mapping[tuple[str, str], int],
    wheels: Wheels | None,
) -> Iterator[dict[str, Any]]:
    labelled = [row for row in plan.rows if row.dataset == dataset and row.label is not None]
    if not (tested := [row for row in labelled if (dataset, row.id) in folds]):
        return
    task, task_dataset = plan.task, plan.datasets[dataset]
    dev = [row for row in labelled if row.split == "dev"]
    for baseline, labels in task.model.baselines(plan.task_data, both := [*tested, *dev]).items():
        majority = answers["majority"][task.seed]
        answers[baseline] = {
            task.seed: {row.id: label or majority[row.id] for row, label in zip(both, labels, strict=True)}
        }
    cluster = plan.fold_cluster_kind(dataset, fold_by)
    reasons = (
        protocol_differences(task, task_dataset.benchmark, cluster, len(tested))
        if task_dataset.benchmark
        else []
    )
    by_fold = bool(task.folds and task_dataset.benchmark and task_dataset.benchmark.mean_of_folds)
    context = _context(plan, dataset, fold_by, by_fold, reasons) | sample_counts(plan, tested, folds)
    clusters = np.array([row.cluster for row in tested])
    fold_of = np.array([folds[dataset, row.id] for row in tested]) if by_fold else None

    def scorer_of(metric: Metric, gold: Sequence[str], given: Sequence[str]) -> Scorer:
        if plan.aligns_spellings_in_scoring(dataset, metric):
            spellings = align_spellings(gold, given, plan.head)
            gold, given = ([respell(label, spellings, plan.head) for label in side] for side in (gold, given))
        return scorer(metric, gold, given, wheels, head=plan.head)

    def scorers(
        metric: Metric, rows: Sequence[TaskSample], seeds: Mapping[int, Mapping[str, str]]
    ) -> list[Scorer]:
        gold = [row.label or "" for row in rows]
        return [scorer_of(metric, gold, [by_id[row.id] for row in rows]) for by_id in seeds.values()]

    def validated(metric: Metric, seeds: Iterable[Counter[tuple[str, str]]]) -> float | None:
        values = [
            scorer_of(metric, *zip(*tally, strict=True))(np.array([list(tally.values())], float))[0]
            for tally in seeds
        ]
        return float(np.mean(values)) if values and np.isfinite(values).all() else None

    for system, seeds in answers.items():
        for metric in task_dataset.metrics:
            figures = asdict(estimate(scorers(metric, tested, seeds), clusters, fold_of, task.seed))
            if dev:
                figures["dev"] = estimate(scorers(metric, dev, seeds), np.zeros(len(dev)), None, 0).value
            else:
                figures["dev"] = validated(metric, tallies[system].values())
            yield context | {"system": system, "metric": metric, "seeds": list(seeds)} | figures
    if task_dataset.benchmark:
        yield from (context | row for row in published_rows(task_dataset.benchmark, reasons))


def _context(plan: Plan, dataset: str, fold_by: str, by_fold: bool, reasons: Sequence[str]) -> dict[str, Any]:
    task, task_dataset = plan.task, plan.datasets[dataset]
    benchmark = task_dataset.benchmark
    protocol = plan.protocol_name(dataset, fold_by) + (", mean of the folds" if by_fold else "")
    if benchmark and not (benchmark.folds or task.folds):
        protocol = benchmark.protocol
    if task.drop_shared_lines:
        protocol += ", with shared lines withheld from training"
    caches = {feature: index.cache for (owner, feature), index in plan.indexes.items() if owner == dataset}
    texts = [cache.recipe["settings"] for cache in caches.values() if cache.recipe["feature"] == "text"]
    # A suite's mean is of its own tests and metrics alone.
    counts = benchmark and not reasons and task_dataset.metrics[0] == benchmark.metrics[0]
    return {
        "dataset": dataset,
        "benchmark": benchmark and benchmark.name,
        "protocol": protocol,
        "departure": "; ".join(reasons) or None,
        "split": None if task.folds else task.split,
        "trained_on": plan.trained_on,
        "fingerprints": [f"{feature}/{cache.fingerprint}" for feature, cache in caches.items()],
        "suite": list(benchmark.suite) if benchmark and benchmark.suite and counts else None,
        "future_turns": task.model.turns_ahead,
        "text_context": max((settings.get("context", 0) for settings in texts), default=0),
    }
