"""Making a task's plan from the project as it stands, and refusing a task that cannot be trained."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

from affectline.config.task import Task
from affectline.datasets.benchmark import Benchmark
from affectline.errors import ProjectError, did_you_mean
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.survey import Survey
from affectline.models.task_data import Pretrained, Row
from affectline.samples import Sample
from affectline.scoring.metrics import NEEDS_WHEELS
from affectline.scoring.wheels import wheel_files
from affectline.settings import Head, Metric
from affectline.tasks.classes import has_open_vocabulary, require_distinct, spelt_alike
from affectline.tasks.plan import Member, Plan
from affectline.tasks.pretrained import find_pretrained
from affectline.tasks.rows import extra_columns, read_rows, unit_name
from affectline.tasks.shared_lines import find_shared_lines, names_episodes

_USUAL_METRICS: dict[Head, tuple[Metric, ...]] = {
    "single": ("accuracy", "weighted_f1", "macro_f1", "uar"),
    "multi": ("map",),
    "sentiment": ("waf_unibench", "waf_mmeverse"),
}

logger = logging.getLogger(__name__)


def plan_task(snapshot: Snapshot, name: str, *, download: bool = False) -> Plan:
    """Raises StaleError unless all of the task's features are up to date."""
    surveys = {pair: snapshot.complete_survey(*pair) for pair in snapshot.task_inputs(name)}
    task = snapshot.file.tasks[name]
    samples = {dataset: snapshot.samples(dataset) for dataset in task.datasets}
    pretrained = find_pretrained(snapshot, name, download=download)
    # A snapshot lasts for a whole run, in which any of these can change.
    basis = surveys, samples, pretrained, wheels_state(snapshot)
    if name not in snapshot.plans or snapshot.plans[name][0] != basis:
        snapshot.plans[name] = basis, _make_plan(snapshot, name, *basis)
    return snapshot.plans[name][1]


def wheels_state(snapshot: Snapshot) -> tuple[str, ...] | str:
    """Their hashes, or why there are none. That is an error only for a task that needs them."""
    if (folder := snapshot.file.wheels) is None:
        return ()
    try:
        hashes = tuple(snapshot.model_hashes.stamp_and_sha256(path)[1] for path in wheel_files(folder))
    except (ProjectError, OSError) as error:
        return str(error)
    snapshot.model_hashes.save()
    return hashes


def _make_plan(
    snapshot: Snapshot,
    name: str,
    surveys: Mapping[tuple[str, str], Survey],
    samples: Mapping[str, Sequence[Sample]],
    pretrained: Pretrained | None,
    wheel_state: tuple[str, ...] | str,
) -> Plan:
    task = snapshot.file.tasks[name]
    if task.reads_words:
        samples = {dataset: snapshot.samples_for(dataset, "text", complete=True) for dataset in samples}
        surveys = {pair: survey for pair, survey in surveys.items() if pair[1] not in ("text", "transcript")}
    rows, first_with = [], dict[str, str]()
    for dataset, own in samples.items():
        keys = [survey.stored_keys() for (owner, _), survey in surveys.items() if owner == dataset]
        rows += read_rows(name, task, dataset, own, keys, first_with)
    return plan_of_rows(
        snapshot, name, rows, samples, _trainable(name, surveys, rows), pretrained, wheel_state
    )


def plan_of_rows(
    snapshot: Snapshot,
    name: str,
    rows: Sequence[Row],
    samples: Mapping[str, Sequence[Sample]],
    surveys: Mapping[tuple[str, str], Survey],
    pretrained: Pretrained | None,
    wheel_state: tuple[str, ...] | str,
) -> Plan:
    """`rows` are those of `samples`, in their order."""
    task = snapshot.file.tasks[name]
    if (explained := task.model.explanation_column) and not any(row.explained for row in rows):
        closest = did_you_mean(
            explained,
            [column for own in samples.values() for column in extra_columns(own)],
        )
        raise ProjectError(f"tasks.{name}.reasons: no dataset has a column '{explained}'. {closest}")
    benchmarks = {dataset: _benchmark(snapshot, task, dataset) for dataset in samples}
    head = _head(name, task, [benchmark.head for benchmark in benchmarks.values() if benchmark])
    # A benchmark's own scripts score whatever its file says.
    require_distinct(name, head, [row for row in rows if not benchmarks[row.dataset]])
    respelt = {}
    if not has_open_vocabulary(task, head, rows):
        as_read, rows = rows, []
        for dataset, benchmark in benchmarks.items():
            own = [row for row in as_read if row.dataset == dataset]
            own, respelt[dataset] = (own, {}) if benchmark else spelt_alike(own, head)
            rows += own
    members = {
        dataset: Member(unit_name(samples[dataset], dataset), own, _metrics(snapshot, name, head, own))
        for dataset, own in benchmarks.items()
    }
    needs_wheels = any(NEEDS_WHEELS.intersection(member.metrics) for member in members.values())
    wheels, hashes = (snapshot.file.wheels, wheel_state) if needs_wheels else (None, ())
    if isinstance(hashes, str):
        raise ProjectError(hashes)
    if task.drop_shared_lines and sum(map(names_episodes, samples.values())) < 2:
        raise ProjectError(
            f"tasks.{name}: `drop_shared_lines` needs two datasets with an `episode` column. Remove it, "
            "or for EmoryNLP use the JSON or CSV files."
        )
    shared = find_shared_lines(rows, samples)
    columns = {dataset: _label_column(snapshot, task, dataset) for dataset in samples}
    return Plan(
        snapshot.file.store,
        task,
        head,
        rows,
        members,
        surveys,
        shared,
        wheels,
        hashes,
        pretrained,
        columns,
        respelt,
    )


def _label_column(snapshot: Snapshot, task: Task, dataset: str) -> str:
    return str(snapshot.dataset_settings(dataset).get("columns", {}).get(task.label.casefold(), task.label))


def _trainable(
    name: str, surveys: Mapping[tuple[str, str], Survey], rows: Sequence[Row]
) -> dict[tuple[str, str], Survey]:
    """Without the features that no training sample has, which would meet weights that were never trained."""
    training = {(row.dataset, id_) for row in rows if row.split == "train" for id_ in row.seen_ids}
    holders: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for (dataset, feature), survey in surveys.items():
        holders[feature].update((dataset, id_) for id_ in survey.stored_keys())
    unused = [feature for feature, own in holders.items() if training and own and own.isdisjoint(training)]
    for feature in unused:
        logger.warning("tasks.%s: no training sample has '%s', so it is left out.", name, feature)
    return {pair: survey for pair, survey in surveys.items() if pair[1] not in unused}


def _benchmark(snapshot: Snapshot, task: Task, dataset: str) -> Benchmark | None:
    samples = snapshot.samples(dataset)
    # Forecasting on a recognition corpus is not that corpus's benchmark, nor the reverse.
    if task.model.forecasts != any(sample.history for sample in samples):
        return None
    return snapshot.file.datasets[dataset].benchmark(task.label.casefold(), task.split.casefold(), samples)


def _head(name: str, task: Task, theirs: Sequence[Head]) -> Head:
    if not task.head and len(set(theirs)) > 1:
        raise ProjectError(
            f"tasks.{name}: its datasets' labels are of different kinds ({', '.join(sorted(set(theirs)))}). "
            "Give each kind a task of its own, or set `head`."
        )
    head = task.head or next(iter(theirs), "single")
    if refusal := task.model.refusal(head, task.balance):
        raise ProjectError(f"tasks.{name}: {refusal}")
    return head


def _metrics(snapshot: Snapshot, name: str, head: Head, benchmark: Benchmark | None) -> tuple[Metric, ...]:
    metrics = snapshot.file.tasks[name].metrics or (benchmark.metrics if benchmark else _USUAL_METRICS[head])
    if snapshot.file.wheels or not (skipped := [metric for metric in metrics if metric in NEEDS_WHEELS]):
        return metrics
    logger.warning(
        "tasks.%s: %s is left out. Set `wheels` in the project file to the folder of the emotion wheels.",
        name,
        " and ".join(skipped),
    )
    return tuple(metric for metric in metrics if metric not in skipped) or _USUAL_METRICS[head]
