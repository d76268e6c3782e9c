"""Telling whether what a task has to show has changed."""

from affectline.freshness.snapshot import Snapshot
from affectline.store.hashes import stamp_of
from affectline.tasks.keys import task_keys


def task_stamps(snapshot: Snapshot, name: str) -> list[str | None]:
    """The key is not enough: the files may be missing, and training again can give other predictions."""
    keys = task_keys(snapshot, name)
    paths = keys.predictions_path, keys.scores_path
    return [keys.scores, *(stamp_of(path) if path.exists() else None for path in paths)]
