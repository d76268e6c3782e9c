"""Keeping the UI's graph, and that of the runs which it starts, in step with the project's tables."""

import json
import multiprocessing
import os
import uuid
from collections.abc import Callable
from contextlib import suppress

import dagster as dg

from affectline.config.project_file import ProjectFile
from affectline.extraction.graph_shape import GraphShape, graph_shape_of
from affectline.extraction.state import ProjectState
from affectline.store.files import write_atomically
from affectline.store.keys import digest
from affectline_assets.instance import open_instance

_OUTLINE_VARIABLE = "AFFECTLINE_SERVED_OUTLINE"


def served_graph_shape(state: ProjectState) -> GraphShape:
    """Returns the graph's present shape or, in a run's process, the one that the run was planned on.

    A run fails if one of its assets is no longer defined.
    """
    file = state.file
    served = json.loads(os.environ.get(_OUTLINE_VARIABLE, "{}")).get(_project_digest(file))
    if served and multiprocessing.parent_process():
        # The run may have been queued before the reload.
        with suppress(FileNotFoundError, KeyError, ValueError):
            earlier = json.loads(file.local_folder.reload_request.read_text())[_project_digest(file)]
            if (lost := _features(earlier) - _features(served)) and lost & _starting_assets(file):
                return earlier
        return served
    graph_shape = graph_shape_of(state)
    os.environ[_OUTLINE_VARIABLE] = json.dumps({_project_digest(file): graph_shape})
    return graph_shape


def reload_requester(file: ProjectFile, loaded: GraphShape) -> Callable[[], None]:
    """Returns a function that asks for one reload of these definitions, however often it is called."""
    text = json.dumps({"request": uuid.uuid4().hex, _project_digest(file): loaded})
    return lambda: write_atomically(file.local_folder.reload_request, text)


def _project_digest(file: ProjectFile) -> str:
    """Digests the names of the datasets, features and tasks, without which a saved shape is void."""
    return digest([str(file.root), *map(sorted, (file.datasets, file.extractors, file.tasks))])


def _features(graph_shape: GraphShape) -> set[dg.AssetKey]:
    return {
        dg.AssetKey([dataset, name]) for dataset, names in graph_shape["features"].items() for name in names
    }


def _starting_assets(file: ProjectFile) -> set[dg.AssetKey | None]:
    """Returns the assets of the runs that are starting."""
    with open_instance(file) as instance:
        return {
            entry.get_dagster_event().asset_key
            for run_id in instance.get_run_ids(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING]))
            for entry in instance.all_logs(run_id, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
        }
