"""Which features and inputs a project has. Tables decide that too: an `eda` column brings its feature."""

from contextlib import suppress
from typing import TypedDict

from affectline.errors import ProjectError
from affectline.extraction.snapshot import Snapshot


class Outline(TypedDict):
    # dataset -> feature -> the feature that it takes input from
    features: dict[str, dict[str, str | None]]
    # task -> the [dataset, feature] pairs that it needs
    inputs: dict[str, list[list[str]]]


def outline_of(snapshot: Snapshot, *, strict: bool = False, before: Outline | None = None) -> Outline:
    """Unless `strict`, a dataset or task that is wrong stays as it was `before`, or has nothing."""
    tolerated = () if strict else (ProjectError,)
    features, inputs = (before["features"], before["inputs"]) if before else ({}, {})
    outline: Outline = {
        "features": {dataset: features.get(dataset, {}) for dataset in snapshot.file.datasets},
        "inputs": {task: inputs.get(task, []) for task in snapshot.file.tasks},
    }
    for dataset in snapshot.file.datasets:
        with suppress(*tolerated):
            outline["features"][dataset] = {
                name: snapshot.origin_of(dataset, name) for name in snapshot.features_of(dataset)
            }
    for task in snapshot.file.tasks:
        with suppress(*tolerated):
            outline["inputs"][task] = [
                [dataset, name]
                for dataset, feature in snapshot.task_inputs(task)
                for name in (snapshot.origin_of(dataset, feature), feature)
                if name
            ]
    return outline
