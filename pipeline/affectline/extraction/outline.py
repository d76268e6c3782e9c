"""Which features and inputs a project has. Tables decide that too: an `eda` column brings its feature."""

from contextlib import suppress
from typing import TypedDict

from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.extraction.task_inputs import task_inputs


class Outline(TypedDict):
    """The shape of a project's asset graph, as JSON."""

    # dataset -> feature -> the feature that it reads
    features: dict[str, dict[str, str | None]]
    # task -> the [dataset, feature] pairs that it needs
    inputs: dict[str, list[list[str]]]


def outline_of(state: ProjectState, *, strict: bool = False, before: Outline | None = None) -> Outline:
    """Returns the outline. Unless `strict`, a wrong dataset or task stays as it was `before`, or is empty."""
    tolerated = () if strict else (ProjectError,)
    features, inputs = (before["features"], before["inputs"]) if before else ({}, {})
    outline: Outline = {
        "features": {dataset: features.get(dataset, {}) for dataset in state.file.datasets},
        "inputs": {task: inputs.get(task, []) for task in state.file.tasks},
    }
    for dataset in state.file.datasets:
        with suppress(*tolerated):
            outline["features"][dataset] = {
                name: state.dataset(dataset).upstream_of(name) for name in state.dataset(dataset).features
            }
    for task in state.file.tasks:
        with suppress(*tolerated):
            outline["inputs"][task] = [
                [dataset, name]
                for dataset, feature in task_inputs(state, task)
                for name in state.dataset(dataset).with_upstream([feature])
            ]
    return outline
