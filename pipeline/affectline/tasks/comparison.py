"""Comparing the systems of several tasks, from their stored scores and predictions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from affectline.errors import ProjectError, StaleError, did_you_mean
from affectline.extraction.state import ProjectState
from affectline.scoring.differences import Difference, holm, joined_clusters, paired_difference
from affectline.scoring.intervals import MetricEstimate, seed_values
from affectline.scoring.metrics import Scorer
from affectline.settings import Metric
from affectline.tasks.planning import plan_task
from affectline.tasks.results import current_scores, distinct_baselines, scores_as_json, stored_predictions
from affectline.tasks.scored_tests import ScoredTest, scored_tests

# Not a task's seed, so that a difference is the same whichever task is named first.
_RESAMPLING_SEED = 0


@dataclass(frozen=True)
class System:
    """A task's model, or one of its baselines and ablations, on one dataset under one protocol."""

    task: str
    # Its `system` in the task's scores.
    system: str
    test: ScoredTest
    # The task's entry in the JSON of `affectline run`.
    summary: Mapping[str, Any]

    @property
    def is_model(self) -> bool:
        return bool(self.system == self.summary["model"])

    @property
    def name(self) -> str:
        return self.task if self.is_model else f"{self.task}: {self.system}"

    def estimate(self, metric: Metric) -> MetricEstimate:
        """Returns the stored score."""
        figures = self.summary if self.is_model else self.summary["baselines"][self.system]
        interval = figures["intervals"][metric] or ()
        return MetricEstimate(figures["metrics"][metric], figures["spreads"][metric], *interval)

    def scorer(self, metric: Metric) -> Scorer:
        """Returns the score, which is a mean over seeds, as a function of the samples' weights."""
        seeds, folds = self.test.scorers(self.system, metric, self.test.tested), self.test.averaged_folds
        return lambda weights: seed_values(seeds, folds, weights).mean(axis=0)


@dataclass
class Pair:
    """One system's score less another's."""

    system: System
    against: System
    difference: Difference
    # Corrected for all the p-values of the comparison.
    p_holm: float | None = None

    @property
    def is_tested(self) -> bool:
        """Whether it counts in the correction. A baseline that only repeats its model's answers does not."""
        test, system = self.system.test, self.system
        repeats = not system.is_model and test.distinct_answers(system.system) == test.distinct_answers(
            self.against.system
        )
        return self.difference.p is not None and not repeats


@dataclass(frozen=True)
class Block:
    """The systems that were tested on one dataset under one protocol, compared by one metric."""

    dataset: str
    protocol: str
    # None unless the tasks are regressions.
    target: str | None
    metric: Metric
    systems: Sequence[System]
    pairs: Sequence[Pair]

    @property
    def models(self) -> list[System]:
        return [system for system in self.systems if system.is_model]


def compare_tasks(
    state: ProjectState,
    names: Sequence[str],
    metrics: Sequence[str] = (),
    *,
    baselines: bool = False,
    all_pairs: bool = False,
) -> list[Block]:
    """Returns a block for each dataset, protocol, target and metric. Raises StaleError for a stale task.

    Each model is set against the first of its block, or with `all_pairs` against every one before it. A
    baseline is set against its own task's model. A lone task is always given its baselines.
    """
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ProjectError(f"The task '{repeated[0]}' is named twice. Remove one.")
    by_test: dict[tuple[str, str, str | None], list[System]] = defaultdict(list)
    for name in names:
        for model in _models(state, name):
            test = model.test
            by_test[test.dataset, test.plan.protocol_name(test.dataset, test.fold_by), test.target].append(
                model
            )
    baselines = baselines or len(names) == 1
    if not baselines and all(len(models) == 1 for models in by_test.values()):
        tests = "; ".join(
            f"'{models[0].task}' on {', '.join(filter(None, test))}" for test, models in by_test.items()
        )
        raise ProjectError(
            f"No two of the tasks were tested on the same samples in the same way: {tests}. Name tasks that "
            "share a dataset and a protocol, or add --baselines to set each against its own baselines."
        )
    for first, *others in by_test.values():
        for other in others:
            _require_same_test(first, other)
    blocks = []
    for (dataset, protocol, target), models in by_test.items():
        systems, pairs = _systems_and_pairs(models, baselines, all_pairs)
        # The scores' name of the protocol says more, such as that it is a benchmark's.
        in_scores = {model.summary["protocol"] for model in models}
        title = in_scores.pop() if len(in_scores) == 1 else protocol
        blocks += [
            Block(dataset, title, target, metric, systems, [_pair(*pair, metric) for pair in pairs])
            for metric in _metrics(models, metrics)
        ]
    tested = [pair for block in blocks for pair in block.pairs if pair.is_tested]
    for pair, corrected in zip(tested, holm([pair.difference.p or 0.0 for pair in tested]), strict=True):
        pair.p_holm = corrected
    return blocks


def task_tests(state: ProjectState, name: str) -> list[tuple[ScoredTest, dict[str, Any]]]:
    """Returns each test of a task with its stored scores. Raises StaleError if they are out of date."""
    try:
        plan = plan_task(state, name)
    except StaleError as error:
        raise StaleError(f"The task '{name}' is out of date. {error}") from error
    summaries = scores_as_json(name, plan.task.model.name, current_scores(state, name))
    return list(zip(scored_tests(plan, stored_predictions(plan, name)), summaries, strict=True))


def _models(state: ProjectState, name: str) -> list[System]:
    if not (tests := task_tests(state, name)):
        raise ProjectError(f"The task '{name}' has no test labels, so it has no score. Leave it out.")
    return [System(name, summary["model"], test, summary) for test, summary in tests]


def _require_same_test(first: System, other: System) -> None:
    """Raises ProjectError unless both were tested on the same samples, with the same gold labels."""
    ours, theirs = ({row.id: row.label for row in system.test.tested} for system in (first, other))
    both, dataset = f"'{first.task}' and '{other.task}'", first.test.dataset
    if lone := [id_ for id_ in ours | theirs if (id_ in ours) != (id_ in theirs)]:
        raise ProjectError(
            f"{both} were tested on different samples of '{dataset}' ({len(ours):,} and {len(theirs):,}): "
            f"only '{(first if lone[0] in ours else other).task}' has '{lone[0]}'. Give them the same test "
            "samples and labels, or compare them in separate tables."
        )
    if changed := [id_ for id_ in ours if ours[id_] != theirs[id_]]:
        raise ProjectError(
            f"{both} have different gold labels for {len(changed):,} of the samples of '{dataset}': "
            f"'{changed[0]}' is '{ours[changed[0]]}' and '{theirs[changed[0]]}'. Give them the same `label`, "
            "or compare them in separate tables."
        )
    if first.test.plan.head != other.test.plan.head:
        raise ProjectError(
            f"{both} read the gold labels of '{dataset}' differently, as {first.test.plan.head} and as "
            f"{other.test.plan.head}. Give them the same `head`, or compare them in separate tables."
        )


def _metrics(models: Sequence[System], asked: Sequence[str]) -> list[Metric]:
    """Returns the metrics that were asked for, or else the first that all the tasks were scored by."""
    dataset = models[0].test.dataset
    scored = {model.task: model.test.plan.datasets[dataset].metrics for model in models}
    shared = [metric for metric in scored[models[0].task] if all(metric in own for own in scored.values())]
    for task, own in scored.items():
        if lacking := [metric for metric in asked if metric not in own]:
            raise ProjectError(
                f"--metric: '{task}' has no '{lacking[0]}' on '{dataset}'. Name another, or add it to "
                f"tasks.{task}.metrics. {did_you_mean(lacking[0], own)}"
            )
    if not shared:
        raise ProjectError(
            f"The tasks {', '.join(scored)} have no metric in common on '{dataset}'. Add one to their "
            "`metrics`, and run `affectline run`."
        )
    return [metric for name in dict.fromkeys(asked) for metric in shared if metric == name] or shared[:1]


def _systems_and_pairs(
    models: Sequence[System], baselines: bool, all_pairs: bool
) -> tuple[list[System], list[tuple[System, System]]]:
    """Returns the systems in the table's order, and the pairs of (system, against)."""
    pairs = [(later, first) for first, later in combinations(models, 2) if all_pairs or first is models[0]]
    systems = []
    for model in models:
        own = list(_baselines(model)) if baselines else []
        systems += [model, *own]
        pairs += [(baseline, model) for baseline in own]
    return systems, pairs


def _baselines(model: System) -> Iterator[System]:
    for name in distinct_baselines(model.summary):
        yield System(model.task, name, model.test, model.summary)


def _pair(system: System, against: System, metric: Metric) -> Pair:
    # Samples without a group are clustered by equal inputs, which depend on each task's features.
    ours, theirs = system.test.clusters, against.test.clusters
    clusters = ours if (ours == theirs).all() else joined_clusters(ours, theirs)
    difference = paired_difference(system.scorer(metric), against.scorer(metric), clusters, _RESAMPLING_SEED)
    return Pair(system, against, difference, difference.p)
