"""Making the UI's Terminate button end a run's process."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from affectline.errors import ShortageError, as_shortage_error

POLL_EVERY_S = 2.0
_CANCELLED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
_FINISHED = (dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED)


@contextmanager
def interrupt_when_cancelled(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Sends this process SIGINT if the UI cancels its run, which Dagster did not start."""
    ended = threading.Event()

    def listen() -> None:
        while not ended.wait(POLL_EVERY_S):
            if _status(instance, run_id) in _CANCELLED:
                os.kill(os.getpid(), signal.SIGINT)
                return

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        yield
    finally:
        ended.set()
        listener.join()


def cancel_launched_runs(instance: dg.DagsterInstance) -> None:
    """Cancels the runs that Dagster started, which would otherwise outlive its server."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        if run.remote_job_origin:
            # Ctrl-C reaches a run by itself, and its code server too.
            with suppress(dg.DagsterError):
                instance.run_launcher.terminate(run.run_id)


def exit_when_finished(instance: dg.DagsterInstance, run_id: str) -> None:
    """Ends a process that Dagster started for this run, as soon as the run has finished.

    After a cancellation, an orderly exit would wait for the batch that is being encoded, which can be a
    whole episode, while the next run starts on the same GPU.
    """

    def listen() -> None:
        while _status(instance, run_id) not in _FINISHED:
            time.sleep(POLL_EVERY_S)
        time.sleep(POLL_EVERY_S)
        os._exit(0)

    if multiprocessing.parent_process():
        threading.Thread(target=listen, daemon=True).start()


def _status(instance: dg.DagsterInstance, run_id: str) -> dg.DagsterRunStatus | None:
    """Returns the run's status, or None on a full disk, which the run itself reports."""
    run = None
    with suppress(ShortageError), as_shortage_error():
        run = instance.get_run_by_id(run_id)
    return run.status if run else None
