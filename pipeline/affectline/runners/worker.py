"""A worker: an in-process runner that takes its jobs from another process, for one GPU or Ray actor."""

import pickle
import socket
import traceback
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from affectline.cores import limit_cores
from affectline.errors import AffectlineError, ProjectError, ShortageError, describe_transient
from affectline.runners.child_process import serve_parent
from affectline.runners.contract import Job
from affectline.runners.in_process import InProcessRunner
from affectline.store.hashes import is_unchanged

STATUS_EVERY_S = 1.0


@dataclass(frozen=True)
class WorkerSettings:
    """The project's settings that a worker needs."""

    device: str
    decode_deadline_s: float


@dataclass(frozen=True)
class Assignment:
    """The part of the missing keys that one worker is given at a time."""

    jobs: list[Job]
    # A file that the sender has just made in the store, to tell that store from another at the same path.
    marker_file: Path


@dataclass(frozen=True)
class WorkerStatus:
    """How far a worker is with its assignment."""

    # How many keys of the assignment are done.
    done: int
    # The transient failures, or what stopped the work. None while it goes on.
    outcome: dict[str, str] | Exception | None


class Worker:
    """Runs one assignment at a time in a thread, and answers with its status meanwhile."""

    def __init__(self, settings: WorkerSettings, cores: int) -> None:
        limit_cores(cores)
        self._runner = InProcessRunner(settings.device, settings.decode_deadline_s)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="assignment")
        self._work: Future[dict[str, str] | Exception] | None = None
        self._done = 0

    def answer(self, assignment: bytes | None) -> WorkerStatus:
        """Starts a pickled Assignment, if one is given, and returns the status at its end or after 1 s."""
        if assignment is not None:
            self._done = 0
            self._work = self._thread.submit(self._compute, assignment)
        if self._work is None:
            return WorkerStatus(0, {})
        outcome = self._work.result() if wait([self._work], STATUS_EVERY_S).done else None
        return WorkerStatus(self._done, outcome)

    def _compute(self, pickled: bytes) -> dict[str, str] | Exception:
        try:
            assignment = pickle.loads(pickled)
            _check(assignment)
            return self._runner.compute(assignment.jobs, self._count)
        # A library's own exception may not survive the journey, and a traceback does not.
        except (AffectlineError, OSError) as error:
            return error
        except Exception as error:
            if shortage := describe_transient(error):
                return ShortageError(f"The worker on {socket.gethostname()}: {shortage}, and run again.")
            return RuntimeError(f"The worker on {socket.gethostname()} failed.\n{traceback.format_exc()}")

    def _count(self, count: int) -> None:
        self._done += count


def _check(assignment: Assignment) -> None:
    """Raises ProjectError unless this worker sees the sender's store, weights, media and feature code."""
    unseen = [] if assignment.marker_file.exists() else [assignment.marker_file.parent]
    for job in assignment.jobs:
        files = job.weights.files if job.weights else ()
        stamps = zip(files, job.weight_stamps, strict=True)
        unseen += [path for path, stamp in stamps if not is_unchanged(path, stamp)]
        folders = [entry.source.path.parent for entry in job.missing.values() if entry.source.path]
        if not any(map(Path.exists, folders)):
            unseen += folders[:1]
    if unseen:
        raise ProjectError(
            f"The worker on {socket.gethostname()} does not see the same {unseen[0]} as this run. Keep the "
            "project, its media and the models (HF_HOME) in folders that all nodes share, and run again."
        )
    for job in assignment.jobs:
        if job.extractor.recipe(job.cache.recipe["weights"]) != job.cache.recipe:
            raise ProjectError(
                f"The worker on {socket.gethostname()} has another version of `{job.extractor.name}` than "
                "this run. Install the same Affectline on every node, and run again."
            )


if __name__ == "__main__":
    # By its full name, so that the parent can unpickle the reports.
    from affectline.runners import worker

    with serve_parent() as connection:
        served = worker.Worker(*connection.recv())
        while True:
            connection.send(served.answer(connection.recv()))
