"""Where a task's results are, found without making its plan if nothing has changed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affectline.freshness.snapshot import Snapshot
from affectline.store.hashes import stamp_of
from affectline.store.parts import read_if_whole
from affectline.tasks.language_model import find_language_model
from affectline.tasks.plan import plan_task, wheels_state


@dataclass(frozen=True)
class TaskKeys:
    model: str
    scores: str
    weights_path: Path
    predictions_path: Path
    scores_path: Path
    # The datasets that have a test split.
    tested: list[str]

    def has_model(self) -> bool:
        return self.weights_path.exists() and read_if_whole(self.predictions_path) is not None

    def stamps(self) -> list[str | None]:
        """For what is shown of the task. Its files may be missing, or differ after training again."""
        paths = self.predictions_path, self.scores_path
        return [self.scores, *(stamp_of(path) if path.exists() else None for path in paths)]


def task_keys(snapshot: Snapshot, name: str, *, download: bool = False) -> TaskKeys:
    """Raises StaleError unless all of the task's features are up to date."""

    def from_plan() -> list[Any]:
        plan = plan_task(snapshot, name, download=download)
        paths = [str(path) for path in (plan.weights_path, plan.predictions_path, plan.scores_path)]
        tested = sorted({row.dataset for row in plan.rows if row.split == "test"})
        return [plan.model_key, plan.scores_key, paths, tested]

    inputs = _inputs(snapshot, name, download)
    model, scores, paths, tested = snapshot.receipts.remember(f"{name}/model", inputs, from_plan)
    weights_path, predictions_path, scores_path = map(Path, paths)
    return TaskKeys(model, scores, weights_path, predictions_path, scores_path, tested)


def _inputs(snapshot: Snapshot, name: str, download: bool) -> list[Any]:
    """Everything that `plan_task` looks at."""
    pairs, task = snapshot.task_inputs(name), snapshot.file.tasks[name]
    versions = [snapshot.version(*pair) for pair in (*((own, "samples") for own in task.datasets), *pairs)]
    language = task.model == "language" and find_language_model(snapshot, name, download=download).digest
    settings = task.model_dump(mode="json", exclude_unset=True)
    return [str(snapshot.file.store), settings, pairs, versions, language, wheels_state(snapshot)]
