"""Keeping the UI's graph, and that of the runs which it starts, in step with the project's tables."""

import json
import multiprocessing
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import dagster as dg

from affectline.config.project_file import ProjectFile
from affectline.extraction.outline import Outline, outline_of
from affectline.extraction.state import ProjectState
from affectline.store.files import write_atomically
from affectline.store.keys import digest
from affectline_assets.instance import open_instance

_OUTLINE_VARIABLE = "AFFECTLINE_SERVED_OUTLINE"


def served_outline(state: ProjectState) -> Outline:
    """In a run's process, the one that the run was planned on; elsewhere, the present one.

    A run fails if one of its assets is no longer defined.
    """
    file = state.file
    served = json.loads(os.environ.get(_OUTLINE_VARIABLE, "{}")).get(_names(file))
    if served and multiprocessing.parent_process():
        # The run may have been queued before the reload.
        with suppress(FileNotFoundError, KeyError, ValueError):
            earlier = json.loads(reload_request_path(file).read_text())[_names(file)]
            if (lost := _features(earlier) - _features(served)) and lost & _planned(file):
                return earlier
        return served
    outline = outline_of(state)
    os.environ[_OUTLINE_VARIABLE] = json.dumps({_names(file): outline})
    return outline


def reload_request_path(file: ProjectFile) -> Path:
    """`affectline ui` reloads the definitions whenever this file's content changes."""
    return file.private.reload_record


def reload_requester(file: ProjectFile, loaded: Outline) -> Callable[[], None]:
    """However often the function is called, it asks for one reload of these definitions."""
    text = json.dumps({"request": uuid.uuid4().hex, _names(file): loaded})
    return lambda: write_atomically(reload_request_path(file), text)


def _names(file: ProjectFile) -> str:
    """An outline is of use only while the project file has the same datasets, features and tasks."""
    return digest([str(file.root), *map(sorted, (file.datasets, file.extractors, file.tasks))])


def _features(outline: Outline) -> set[dg.AssetKey]:
    return {dg.AssetKey([dataset, name]) for dataset, names in outline["features"].items() for name in names}


def _planned(file: ProjectFile) -> set[dg.AssetKey | None]:
    """The assets of the runs that are starting."""
    with open_instance(file) as instance:
        return {
            entry.get_dagster_event().asset_key
            for run_id in instance.get_run_ids(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING]))
            for entry in instance.all_logs(run_id, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
        }
