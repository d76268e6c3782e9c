"""Opening a project's store for writing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from affectline.config.project_file import ProjectFile
from affectline.errors import explaining_shortages
from affectline.extraction.claims import claims_of
from affectline.extraction.runner_choice import open_runner
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.timings import timed
from affectline.extraction.updater import Updater
from affectline.progress import Progress, no_progress
from affectline.runners.contract import Job, Runner
from affectline.store.access import require_writable
from affectline.store.leases import writing_to


@contextmanager
def open_updater(
    snapshot: Snapshot, *, retry_failed: bool = False, progress: Progress = no_progress
) -> Iterator[Updater]:
    """Everything that writes to a store does so inside this, where `gc` cannot interfere."""
    file = snapshot.file
    require_writable(file.store)
    with writing_to(file.store):
        claims_of(file).sign(file.root)
        _claim_current(file)
        try:
            with closing(_ClaimingRunner(open_runner(file), file)) as runner:
                yield Updater(snapshot, runner, retry_failed, _explained(timed(progress, snapshot)))
        finally:
            _claim_current(file)


@dataclass(frozen=True)
class _ClaimingRunner:
    """Claims rows before they are written, since a run that is killed leaves no index that names them."""

    runner: Runner
    file: ProjectFile

    def compute(self, jobs: Sequence[Job], on_done: Callable[[int], None]) -> dict[str, str]:
        _claim_current(self.file, *(job.cache.folder() for job in jobs))
        return self.runner.compute(jobs, on_done)

    def close(self) -> None:
        self.runner.close()


def _claim_current(file: ProjectFile, *more: Path) -> None:
    claims_of(file).add(*(path for _, _, path in file.indexes.all_current()), *more)


def _explained(progress: Progress) -> Progress:
    """All long work, computing and training alike, happens inside a display of its progress."""

    @contextmanager
    def explained(title: str, total: int) -> Iterator[Callable[[int], None]]:
        with explaining_shortages(title), progress(title, total) as advance:
            yield advance

    return explained
