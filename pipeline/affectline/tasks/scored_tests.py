"""The samples, gold labels and answers that a task's scores are computed from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from affectline.models.task_data import TaskSample
from affectline.scoring.metrics import Scorer, scorer
from affectline.scoring.ratings import target_label
from affectline.scoring.spellings import align_spellings, respell
from affectline.scoring.wheels import Wheels, read_wheels
from affectline.settings import Metric
from affectline.tasks.plan import Plan

# system -> seed -> id -> label
Labels = dict[str, dict[int, dict[str, str]]]


@dataclass(frozen=True)
class ScoredTest:
    """A task's test on one dataset, protocol and target, with every system's answers."""

    plan: Plan
    dataset: str
    fold_by: str
    # The labelled rows that were tested, and those of a fixed dev split.
    tested: Sequence[TaskSample]
    dev: Sequence[TaskSample]
    answers: Labels
    # (dataset, id) -> the fold that tested it, for all of the task's datasets
    folds: Mapping[tuple[str, str], int]
    wheels: Wheels | None
    # With it, each label and answer is that target's rating alone.
    target: str | None = None

    def by_target(self) -> Iterator["ScoredTest"]:
        """Yields a test for each target that has tested ratings. A test of classes yields itself."""
        if not self.plan.targets:
            yield self
        for at, target in enumerate(self.plan.targets):
            tested, dev = (
                [replace(row, label=label) for row in rows if (label := target_label(row.label, at))]
                for rows in (self.tested, self.dev)
            )
            answers = {
                system: {
                    seed: {id_: target_label(label, at) or "nan" for id_, label in by_id.items()}
                    for seed, by_id in seeds.items()
                }
                for system, seeds in self.answers.items()
            }
            if tested:
                yield replace(self, tested=tested, dev=dev, answers=answers, target=target)

    def is_undefined(self, system: str, metric: Metric) -> bool:
        """Whether this is the r of the training mean, which would only show how the folds' means differ."""
        return metric == "pearson" and self.answers[system] == self.answers.get("mean")

    @property
    def cluster_kind(self) -> str:
        """What is resampled, such as "group" or "speaker"."""
        return self.plan.resampled_kind(self.dataset, self.fold_by)

    @property
    def clusters(self) -> np.ndarray:
        """Each tested row's cluster [N]."""
        return self.clusters_of(self.tested)

    def clusters_of(self, rows: Sequence[TaskSample]) -> np.ndarray:
        """Returns each of these rows' cluster [rows], of `cluster_kind`."""
        if self.cluster_kind == self.plan.datasets[self.dataset].cluster_kind:
            return np.array([row.cluster for row in rows])
        at = self.plan.protocols.index(self.fold_by)
        return np.array([row.fold_clusters[at] for row in rows])

    def distinct_answers(self, system: str) -> set[tuple[str, ...]]:
        """Returns the system's answers for the tested rows, once for all seeds that gave the same."""
        return {tuple(by_id[row.id] for row in self.tested) for by_id in self.answers[system].values()}

    @property
    def averaged_folds(self) -> np.ndarray | None:
        """Each tested row's fold [N] if the score is the mean of the folds' scores, and otherwise None."""
        if not self.plan.averages_folds(self.dataset):
            return None
        return np.array([self.folds[self.dataset, row.id] for row in self.tested])

    def scorer(self, metric: Metric, gold: Sequence[str], given: Sequence[str]) -> Scorer:
        """Returns the metric of these answers, as a function of their weights."""
        head = self.plan.head
        if self.plan.aligns_spellings_in_scoring(self.dataset, metric):
            spellings = align_spellings(gold, given, head)
            gold, given = ([respell(label, spellings, head) for label in side] for side in (gold, given))
        return scorer(metric, gold, given, self.wheels, head=head)

    def scorers(self, system: str, metric: Metric, rows: Sequence[TaskSample]) -> list[Scorer]:
        """Returns the system's metric on these rows, for each of its seeds."""
        if self.is_undefined(system, metric):
            return [lambda weights: np.full(len(weights), np.nan)]
        gold = [row.label or "" for row in rows]
        return [
            self.scorer(metric, gold, [by_id[row.id] for row in rows])
            for by_id in self.answers[system].values()
        ]


def scored_tests(plan: Plan, predictions: pa.Table) -> Iterator[ScoredTest]:
    """Yields the test of each dataset, protocol and target that has labelled test rows."""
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
    for dataset in plan.datasets:
        labelled = [row for row in plan.rows if row.dataset == dataset and row.label is not None]
        dev = [row for row in labelled if row.split == "dev"]
        for fold_by in plan.protocols:
            if tested := [row for row in labelled if (dataset, row.id) in folds[fold_by]]:
                stored = answers[dataset, fold_by]
                systems = stored | _rule_baselines(plan, [*tested, *dev], stored)
                yield from ScoredTest(
                    plan, dataset, fold_by, tested, dev, systems, folds[fold_by], wheels
                ).by_target()


def _rule_baselines(plan: Plan, rows: Sequence[TaskSample], stored: Labels) -> Labels:
    """Returns the answers of the baselines that need no training. The majority's fill their gaps."""
    seed = plan.task.seed

    def filled(label: str | None, usual: str) -> str:
        parts = (target_label(label, at) or target_label(usual, at) or "" for at in range(len(plan.targets)))
        return ", ".join(parts) or label or usual

    return {
        baseline: {
            seed: {
                row.id: filled(label, stored[plan.baseline][seed][row.id])
                for row, label in zip(rows, labels, strict=True)
            }
        }
        for baseline, labels in plan.task.model.baselines(plan.task_data, rows).items()
    }
