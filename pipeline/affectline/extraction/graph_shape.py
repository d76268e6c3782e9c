"""The shape of the asset graph: each dataset's features, and each task's inputs.

The project file alone does not decide it: a table with an `eda` column brings that feature.
"""

from contextlib import suppress
from typing import TypedDict

from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.extraction.task_features import task_features


class GraphShape(TypedDict):
    """The shape of a project's asset graph, as JSON."""

    # dataset -> feature -> the feature that it reads
    features: dict[str, dict[str, str | None]]
    # task -> the [dataset, feature] pairs that it needs
    inputs: dict[str, list[list[str]]]


def graph_shape_of(
    state: ProjectState, *, strict: bool = False, before: GraphShape | None = None
) -> GraphShape:
    """Returns the shape. Unless `strict`, a wrong dataset or task stays as it was `before`, or is empty."""
    tolerated = () if strict else (ProjectError,)
    features, inputs = (before["features"], before["inputs"]) if before else ({}, {})
    graph_shape: GraphShape = {
        "features": {dataset: features.get(dataset, {}) for dataset in state.file.datasets},
        "inputs": {task: inputs.get(task, []) for task in state.file.tasks},
    }
    for dataset in state.file.datasets:
        with suppress(*tolerated):
            graph_shape["features"][dataset] = {
                name: state.dataset(dataset).upstream_of(name) for name in state.dataset(dataset).features
            }
    for task in state.file.tasks:
        with suppress(*tolerated):
            graph_shape["inputs"][task] = [
                [dataset, name]
                for dataset, feature in task_features(state, task)
                for name in state.dataset(dataset).with_upstream([feature])
            ]
    return graph_shape
