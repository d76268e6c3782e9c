"""Setting up an `Updater`: choosing its runner, taking a lease on the store, and claiming its rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from affectline.config.project_file import ProjectFile
from affectline.errors import as_shortage_error
from affectline.extraction.project_claims import claims_of
from affectline.extraction.state import ProjectState
from affectline.extraction.timings import timed
from affectline.extraction.updater import Updater
from affectline.progress import Progress, no_progress
from affectline.runners.contract import Job, Runner
from affectline.runners.local import LocalRunner
from affectline.runners.ray_cluster import RayRunner
from affectline.runners.worker import WorkerSettings
from affectline.store.leases import job_lease
from affectline.store.permissions import require_writable


def open_runner(file: ProjectFile) -> Runner:
    """Returns the runner that the project file asks for."""
    setup = WorkerSettings(file.options.device, file.options.decode_deadline_s)
    return RayRunner(setup, file.options.ray_address) if file.options.runner == "ray" else LocalRunner(setup)


@contextmanager
def open_updater(
    state: ProjectState, *, retry_failed: bool = False, progress: Progress = no_progress
) -> Iterator[Updater]:
    """Opens the store for writing. Every writer does so, which keeps `gc` from interfering."""
    file = state.file
    require_writable(file.store)
    with job_lease(file.store):
        claims_of(file).record_project(file.root)
        _claim_current(file)
        try:
            with closing(_ClaimingRunner(open_runner(file), file)) as runner:
                updater = Updater(state, runner, retry_failed)
                updater.progress = _explained(timed(progress, lambda: updater.state))
                yield updater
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
    """Explains a full disk or a lack of memory in any long work, all of which reports its progress."""

    @contextmanager
    def explained(title: str, total: int) -> Iterator[Callable[[int], None]]:
        with as_shortage_error(title), progress(title, total) as advance:
            yield advance

    return explained
