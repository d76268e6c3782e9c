"""Where a prediction computes the features of its files."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from affectline.config.project_file import ProjectFile
from affectline.extraction.indexer import Indexer
from affectline.extraction.state import ProjectState
from affectline.extraction.updater import Updater
from affectline.extraction.writing import open_runner, open_updater
from affectline.progress import Progress


@contextmanager
def open_workspace(state: ProjectState, progress: Progress) -> Iterator[tuple[Updater, ProjectFile]]:
    """What computes the features, and the project whose folder takes the model's temporary files.

    For a state that is not writable, both use a temporary folder.
    """
    file = state.file
    if state.indexer.writable:
        with open_updater(state, progress=progress) as updater:
            yield updater, file
        return
    with tempfile.TemporaryDirectory(prefix="affectline-") as folder:
        # Other machines cannot reach this folder.
        options = file.options.model_copy(update={"store": folder, "runner": "local"})
        indexer = Indexer.of(replace(file, options=options), writable=True)
        scratch = ProjectState.over(replace(indexer, model_hashes=state.indexer.model_hashes))
        with closing(open_runner(scratch.file)) as runner:
            yield Updater(scratch, runner, progress=progress), replace(file, root=Path(folder))
