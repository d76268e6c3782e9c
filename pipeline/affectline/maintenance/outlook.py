"""What a run would do, why, and roughly how long it would take. Computes, downloads and writes nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from affectline.errors import ProjectError, StaleError
from affectline.extraction.changes import changed_recipe, changed_settings, why_missing
from affectline.extraction.last_run import LastRun
from affectline.extraction.selection import select
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.survey import Entry, Survey
from affectline.extraction.timings import Estimate, estimate
from affectline.features.contract import Extractor
from affectline.features.weights import WeightsMissingError
from affectline.maintenance.whole_files import survey_whole_files
from affectline.store.parts import provenance_of, read_if_whole
from affectline.tasks.judging.tasks import stored_overlaps
from affectline.tasks.keys import task_keys
from affectline.tasks.plan import MODEL_VERSION
from affectline.tasks.preflight import foresee


def outlook(snapshot: Snapshot, only: Sequence[str] = (), *, retry_failed: bool = False) -> dict[str, Any]:
    """The JSON of `run --dry-run`."""
    selection = select(snapshot, only)
    features, pending_datasets = [], []
    for dataset, names in selection.features.items():
        surveys, listed = survey_whole_files(snapshot, dataset)
        rows = [_feature(snapshot, dataset, name, survey, retry_failed) for name, survey in surveys.items()]
        features += [row for row in rows if row["computed"]]
        if listed:
            features += [
                _feature(snapshot, dataset, name, snapshot.survey(dataset, name), retry_failed)
                for name in names
            ]
        else:
            pending_datasets.append(dataset)
    tasks = [_task(snapshot, name, features, pending_datasets) for name in selection.tasks]
    times_s = [row["seconds"] for row in [*features, *tasks]]
    return {
        "features": features,
        "tasks": tasks,
        "pending_datasets": pending_datasets,
        "seconds": None if pending_datasets or None in times_s else sum(times_s),
    }


def _feature(
    snapshot: Snapshot, dataset: str, name: str, survey: Survey, retry_failed: bool
) -> dict[str, Any]:
    extractor = snapshot.extractor(survey.cache.recipe["feature"])
    sources = (entry.source for entry in survey.entries)
    last = LastRun.of(snapshot.indexes.load(dataset, name), snapshot.file.root, sources)
    changes = list(changed_recipe(last.provenance, survey.cache.recipe, extractor)) if last.provenance else []
    counts, reasons, keys = survey.counts(), Counter[str](), set()
    for entry, state in zip(survey.entries, survey.states, strict=True):
        if state == "pending" or (state == "failed" and _is_tried_again(entry, survey, retry_failed)):
            counts[state] -= 1
            if entry.key and entry.key in keys:
                counts["stored"] += 1
            else:
                keys.add(entry.key)
                reasons[why_missing(entry, last.rows.get(entry.id), changes)] += 1
    notes = [_missing_weights(snapshot, extractor)]
    if last.away:
        notes.append("None of its files is here, so a run would stop.")
    return {
        "dataset": dataset,
        "feature": name,
        "computed": reasons.total(),
        "cached": counts["stored"],
        "absent": counts["absent"],
        "failed": counts["failed"],
        "reasons": dict(reasons.most_common()),
        **_time(
            estimate(snapshot, dataset, extractor.name, reasons.total()) if reasons else Estimate(0, True)
        ),
        "notes": list(filter(None, notes)),
    }


def _is_tried_again(entry: Entry, survey: Survey, retry_failed: bool) -> bool:
    return entry.key is not None and (retry_failed or entry.key not in survey.contents.failed)


def _missing_weights(snapshot: Snapshot, extractor: Extractor) -> str | None:
    try:
        extractor.find_weights(snapshot.file.root, download=False)
    except WeightsMissingError as error:
        return str(error)
    return None


def _task(
    snapshot: Snapshot, name: str, features: Sequence[Mapping[str, Any]], pending_datasets: Sequence[str]
) -> dict[str, Any]:
    inputs = snapshot.task_inputs(name)
    known = not set(pending_datasets) & set(snapshot.file.tasks[name].datasets)
    warnings, error = [], None
    try:
        warnings = foresee(snapshot, name) if known else []
    except ProjectError as refusal:
        error = str(refusal)
    changing = [
        f"{dataset}/samples" for dataset in snapshot.file.tasks[name].datasets if dataset in pending_datasets
    ]
    changing += [
        f"{row['dataset']}/{row['feature']}"
        for row in features
        if row["computed"] and (row["dataset"], row["feature"]) in inputs
    ]
    trained = scored = True
    key = None
    if not changing and not error:
        keys = task_keys(snapshot, name)
        key = keys.model
        trained = not keys.has_model()
        scored = trained or read_if_whole(keys.scores_path) is None
    reasons = _why_trained(snapshot, name, changing, key) if trained else []
    if scored and not trained:
        reasons = ["its test labels or metrics changed, or its scores were lost"]
    time = (estimate(snapshot, name, "model") if known else None) if trained else Estimate(0, True)
    judged = snapshot.file.is_judged(name) and (trained or _lacks_replies(snapshot, name))
    work = {"trained": trained, "scored": scored, "judged": judged}
    return {"task": name, **work, "reasons": reasons, **_time(time), "warnings": warnings, "error": error}


def _lacks_replies(snapshot: Snapshot, name: str) -> bool:
    try:
        stored_overlaps(snapshot, name)
    except StaleError:
        return True
    return False


def _why_trained(snapshot: Snapshot, name: str, changing: Sequence[str], key: str | None) -> list[str]:
    if not (last_key := snapshot.indexes.current(name, "model")):
        return ["new"]
    reasons = [f"{', '.join(changing)} would change"] if changing else []
    last = read_if_whole(snapshot.file.store.model(last_key).predictions, ["id"])
    if last is None or last_key == key:
        return reasons or ["lost from the store, or damaged"]
    before, task = provenance_of(last.schema), snapshot.file.tasks[name].all_settings()
    reasons += changed_settings({key: before["task"].get(key, task[key]) for key in task}, task)
    if before["version"] != MODEL_VERSION:
        reasons.append("this release of Affectline trains it differently")
    return reasons or ["its samples, labels, splits or features changed"]


def _time(time: Estimate | None) -> dict[str, Any]:
    return {"seconds": time and round(time.seconds, 1), "timed_alike": time and time.like_for_like}
