"""Where a task's results are, found without making its plan if nothing has changed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affectline.extraction.snapshot import Snapshot
from affectline.store.hashes import stamp_of
from affectline.store.parts import read_if_whole
from affectline.tasks.cautions import Cautions, cautions_of
from affectline.tasks.plan import Plan
from affectline.tasks.planning import plan_task, wheels_state
from affectline.tasks.pretrained import find_pretrained


@dataclass(frozen=True)
class TaskKeys:
    model: str
    scores: str
    weights_path: Path
    predictions_path: Path
    scores_path: Path
    # The datasets that have a test split.
    tested: list[str]

    @classmethod
    def of(cls, plan: Plan) -> "TaskKeys":
        paths = plan.model_files.weights, plan.model_files.predictions, plan.scores_path
        tested = sorted({row.dataset for row in plan.rows if row.split == "test"})
        return cls(plan.model_key, plan.scores_key, *paths, tested)

    def has_model(self) -> bool:
        return self.weights_path.exists() and read_if_whole(self.predictions_path) is not None

    def stamps(self) -> list[str | None]:
        """For what is shown of the task. Its files may be missing, or differ after training again."""
        paths = self.predictions_path, self.scores_path
        return [self.scores, *(stamp_of(path) if path.exists() else None for path in paths)]


def task_cautions(snapshot: Snapshot, name: str) -> list[Cautions]:
    """Raises StaleError unless all of the task's features are up to date."""
    datasets = snapshot.file.tasks[name].datasets
    inputs = [
        task_keys(snapshot, name).scores,
        [snapshot.version(dataset, "samples") for dataset in datasets],
    ]
    inputs.append(snapshot.file.tasks[name].label)
    if (cautions := snapshot.receipts.recall(receipt := f"{name}/cautions", inputs)) is None:
        cautions = cautions_of(plan := plan_task(snapshot, name))
        # A table may have been edited since the keys were found.
        if plan.scores_key == inputs[0]:
            snapshot.receipts.keep(receipt, inputs, cautions)
    return list(cautions)


def task_keys(snapshot: Snapshot, name: str, *, download: bool = False) -> TaskKeys:
    """Raises StaleError unless all of the task's features are up to date."""
    receipt, inputs = f"{name}/model", _inputs(snapshot, name, download, snapshot.version)
    if known := snapshot.receipts.recall(receipt, inputs):
        model, scores, paths, tested = known
        weights_path, predictions_path, scores_path = map(Path, paths)
        return TaskKeys(model, scores, weights_path, predictions_path, scores_path, tested)
    keys = TaskKeys.of(plan_task(snapshot, name, download=download))
    # The plan reads tables and files that may have changed since the run first looked at them.
    if snapshot.receipts.writable and inputs == _inputs(
        snapshot, name, download, snapshot.ledger.version_as_read
    ):
        paths = [str(path) for path in (keys.weights_path, keys.predictions_path, keys.scores_path)]
        snapshot.receipts.keep(receipt, inputs, [keys.model, keys.scores, paths, keys.tested])
    return keys


def _inputs(snapshot: Snapshot, name: str, download: bool, version: Callable[[str, str], str]) -> list[Any]:
    """Everything that `plan_task` looks at."""
    pairs, task = snapshot.task_inputs(name), snapshot.file.tasks[name]
    versions = [version(*pair) for pair in (*((own, "samples") for own in task.datasets), *pairs)]
    versions += [snapshot.ledger.rows_stamp(*pair) for pair in pairs if pair[1] == "transcript"]
    pretrained = find_pretrained(snapshot, name, download=download)
    settings = task.all_settings()
    return [
        str(snapshot.file.store.root),
        settings,
        pairs,
        versions,
        pretrained and pretrained.digest,
        wheels_state(snapshot),
    ]
