"""Where a prediction computes the features of its files."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from affectline.config.project_file import ProjectFile
from affectline.extraction.runner_choice import open_runner
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.writing import open_updater
from affectline.progress import Progress
from affectline.tasks.prediction.features import Visitor


@contextmanager
def open_workspace(snapshot: Snapshot, progress: Progress) -> Iterator[tuple[Visitor, ProjectFile]]:
    """What computes the features, and the project whose folder takes the model's temporary files.

    For a snapshot that is not writable, both use a temporary folder.
    """
    file = snapshot.file
    if snapshot.writable:
        with open_updater(snapshot, progress=progress) as updater:
            yield Visitor(snapshot, updater.runner, progress=updater.progress), file
        return
    with tempfile.TemporaryDirectory(prefix="affectline-") as folder:
        # Other machines cannot reach this folder.
        options = file.options.model_copy(update={"store": folder, "runner": "local"})
        scratch = Snapshot(replace(file, options=options), writable=True)
        scratch.model_hashes = snapshot.model_hashes
        with closing(open_runner(scratch.file)) as runner:
            yield Visitor(scratch, runner, progress=progress), replace(file, root=Path(folder))
