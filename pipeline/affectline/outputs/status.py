"""How much of a project is up to date. Computes, downloads and writes nothing."""

from typing import Any

from affectline.errors import StaleError
from affectline.extraction.snapshot import Snapshot
from affectline.outputs.report.withdrawal import FILE_NAME as REPORT_NAME
from affectline.outputs.report.withdrawal import is_withdrawn
from affectline.store.leases import leases
from affectline.tasks.judging.tasks import stored_overlaps
from affectline.tasks.keys import task_keys
from affectline.tasks.results import current_scores, summarise, summarise_suites


def project_status(snapshot: Snapshot) -> dict[str, list[Any]]:
    features, failures, tasks, overlaps, pending_datasets, pending_tasks = [], [], [], [], [], []
    missing = []
    for dataset in snapshot.file.datasets:
        try:
            snapshot.sample_count(dataset)
        except StaleError:
            pending_datasets.append(dataset)
            continue
        for feature in snapshot.features_of(dataset):
            names = {"dataset": dataset, "feature": feature}
            counts, reasons = _coverage(snapshot, dataset, feature)
            features.append(names | counts)
            failures += [{**names, "id": id_, "reason": reason} for id_, reason in reasons.items()]
    for name, task in snapshot.file.tasks.items():
        try:
            keys = task_keys(snapshot, name)
            tasks += summarise(name, task.model.name, current_scores(snapshot, name))
            missing += [] if keys.has_model() else [f"{name}/model"]
            overlaps += stored_overlaps(snapshot, name)
        except StaleError:
            pending_tasks.append(name)
    if not (snapshot.file.root / REPORT_NAME).exists() or is_withdrawn(snapshot.file.root):
        missing.append("report")
    return {
        "features": features,
        "failures": failures,
        "tasks": tasks,
        "overlaps": overlaps,
        "suites": summarise_suites(tasks),
        "pending_datasets": pending_datasets,
        "pending_tasks": pending_tasks,
        # What a run would make again although nothing is pending.
        "missing": missing,
        "running": [lease.holder for lease in leases(snapshot.file.store) if lease.is_live()],
    }


def _coverage(snapshot: Snapshot, dataset: str, feature: str) -> tuple[dict[str, int], dict[str, str]]:
    """The count of each state, and id -> why it failed."""
    if own := snapshot.ledger.standing(dataset, snapshot.local_cache(feature)):
        return {"cached": own.stored, "pending": 0, "absent": own.absent, "failed": own.failed}, own.failures
    survey = snapshot.survey(dataset, feature)
    counts = survey.counts()
    others = {state: counts[state] for state in ("pending", "absent", "failed")}
    return {"cached": counts["stored"], **others}, survey.failures()
