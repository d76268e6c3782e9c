"""Keeping the UI's graph, and that of the runs which it starts, in step with the project's tables."""

import json
import multiprocessing
import os
import uuid
from collections.abc import Callable
from pathlib import Path

from affectline.freshness.outline import Outline, outline_of
from affectline.freshness.snapshot import Snapshot
from affectline.project_file import ProjectFile
from affectline.store.keys import digest
from affectline.store.parts import publish

_OUTLINE_VARIABLE = "AFFECTLINE_SERVED_OUTLINE"


def served_outline(snapshot: Snapshot) -> Outline:
    """In a run's process, that of the code server which started it; elsewhere, the present one.

    A run is planned on the server's graph, and fails if one of those assets is no longer defined.
    """
    file = snapshot.file
    names = digest([str(file.root), *map(sorted, (file.datasets, file.extractors, file.tasks))])
    served = json.loads(os.environ.get(_OUTLINE_VARIABLE, "{}"))
    if multiprocessing.parent_process() and names in served:
        return served[names]
    outline = outline_of(snapshot)
    os.environ[_OUTLINE_VARIABLE] = json.dumps({names: outline})
    return outline


def reload_request_path(file: ProjectFile) -> Path:
    """`affectline ui` reloads the definitions whenever this file's content changes."""
    return file.state / "reload"


def reload_requester(file: ProjectFile) -> Callable[[], None]:
    """However often it is called, it asks for one reload of these definitions."""
    token = uuid.uuid4().hex

    def request() -> None:
        if not (path := reload_request_path(file)).exists() or path.read_text() != token:
            publish(path, lambda temporary: temporary.write_text(token))

    return request
