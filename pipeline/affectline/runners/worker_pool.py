"""Distributes missing keys over workers that each load a model once and write their own parts."""

import logging
import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Protocol

from affectline.errors import AffectlineError
from affectline.runners.contract import Job
from affectline.runners.decode_passes import MIN_SPANS, JobKey, spans_by_file
from affectline.runners.worker import Assignment, WorkerStatus

# A worker idles for a moment between assignments, so they are large until the end.
MAX_ASSIGNED_SPANS = 2000
# A key fails after this many workers died while they had it, and a slot is given up after as many in a row.
MAX_LOSSES = 3
POLL_EVERY_S = 0.05
FIND_SLOTS_EVERY_S = 5.0
WARN_AFTER_S = 60.0

logger = logging.getLogger(__name__)


class WorkerLostError(Exception):
    """The worker's process or machine is gone. The message says how."""


class WorkerHandle(Protocol):
    """The connection to one Worker, in a child process or a Ray actor."""

    def send(self, assignment: bytes | None) -> None:
        """Calls `Worker.answer` without waiting."""

    def status(self) -> WorkerStatus | None:
        """Returns the worker's answer, or None until it has come. Raises WorkerLostError."""

    def kill(self) -> None: ...


# The name of each slot, a GPU or a share of a node, -> the function that starts a worker there.
Slots = Mapping[str, Callable[[], WorkerHandle]]


@dataclass
class _Slot:
    """A worker of the pool, and its present assignment."""

    worker: WorkerHandle
    idle: bool = False
    # Its assignment, and how many keys of that it has reported as done.
    spans: list[list[JobKey]] = field(default_factory=list)
    done: int = 0


class _Backlog:
    """The keys of one call that no worker has yet."""

    def __init__(self, jobs: Sequence[Job], marker_file: Path, on_done: Callable[[int], None]) -> None:
        self._jobs = jobs
        self._marker_file = marker_file
        self._on_done = on_done
        self._losses: Counter[JobKey] = Counter()
        self.transient_failures: dict[str, str] = {}
        files = spans_by_file([job.missing for job in jobs])
        self.spans = deque(span for spans in files.values() for span in spans)
        for number, job in enumerate(jobs):
            self.spans.extend([(number, key)] for key, entry in job.missing.items() if not entry.source.path)

    def is_suspect(self, span: list[JobKey]) -> bool:
        """Returns whether one more lost worker would fail the span. It is then assigned alone."""
        return any(self._losses[item] >= MAX_LOSSES - 1 for item in span)

    def assign(self, slot: _Slot, slots: int) -> None:
        """Gives a worker half of an even share of what is left, so that slow and fast ones end together."""
        count = min(max(len(self.spans) // (2 * slots), MIN_SPANS), MAX_ASSIGNED_SPANS, len(self.spans))
        slot.spans, slot.done, slot.idle = [self.spans.popleft()], 0, False
        if not self.is_suspect(slot.spans[0]):
            while len(slot.spans) < count and not self.is_suspect(self.spans[0]):
                slot.spans.append(self.spans.popleft())
        items = [item for span in slot.spans for item in span]
        jobs = [
            replace(job, missing={key: job.missing[key] for at, key in items if at == number})
            for number, job in enumerate(self._jobs)
        ]
        slot.worker.send(pickle.dumps(Assignment([job for job in jobs if job.missing], self._marker_file)))

    def record(self, slot: _Slot, status: WorkerStatus) -> None:
        """Counts a worker's progress, and raises the error that stopped it, if any."""
        if isinstance(status.outcome, Exception):
            raise status.outcome
        if status.done > slot.done:
            self._on_done(status.done - slot.done)
            slot.done = status.done
        if status.outcome is None:
            slot.worker.send(None)
        else:
            self.transient_failures |= status.outcome
            slot.spans, slot.done, slot.idle = [], 0, True

    def requeue(self, slot: _Slot, cause: str) -> None:
        """Puts a lost worker's unwritten keys at the end, in case one of them is to blame."""
        if not slot.spans:
            return
        caches, settled = [job.cache.contents() for job in self._jobs], 0
        for span in slot.spans:
            again = []
            for number, key in span:
                if key in caches[number].stored or key in caches[number].absent:
                    continue
                self._losses[number, key] += 1
                if self._losses[number, key] < MAX_LOSSES:
                    again.append((number, key))
                else:
                    self.transient_failures[key] = (
                        f"{MAX_LOSSES} workers died while they had it ({cause}); run again"
                    )
            settled += len(span) - len(again)
            if again:
                self.spans.append(again)
        self._on_done(settled - slot.done)


class WorkerPool:
    """A runner over several workers. It keeps them, and so their models, until it is closed."""

    def __init__(self, find_slots: Callable[[], Slots]) -> None:
        self._find_slots = find_slots
        self._slots: dict[str, _Slot] = {}
        self._losses_in_a_row: Counter[str] = Counter()
        self._last_loss = ""

    def compute(self, jobs: Sequence[Job], on_done: Callable[[int], None]) -> dict[str, str]:
        # Another model may fit where the last did not.
        self._losses_in_a_row.clear()
        store = jobs[0].cache.store.root
        store.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=store, prefix=".", suffix=".tmp") as marker_file:
            backlog = _Backlog(jobs, Path(marker_file.name), on_done)
            try:
                self._run(backlog)
            except BaseException:
                # The others are still at their assignments, which the next call would take for its own.
                self.close()
                raise
        return backlog.transient_failures

    def _run(self, backlog: _Backlog) -> None:
        looked_s, warn_at_s = -FIND_SLOTS_EVERY_S, time.monotonic() + WARN_AFTER_S
        while backlog.spans or any(slot.spans for slot in self._slots.values()):
            now_s = time.monotonic()
            if backlog.spans and (not self._slots or now_s - looked_s >= FIND_SLOTS_EVERY_S):
                looked_s = now_s
                self._start_workers()
            for name, slot in list(self._slots.items()):
                self._poll(name, slot, backlog)
            if any(slot.spans for slot in self._slots.values()):
                warn_at_s = now_s + WARN_AFTER_S
            elif now_s > warn_at_s:
                warn_at_s = now_s + WARN_AFTER_S
                logger.warning("No worker has started yet. Other jobs may hold the cores or the GPUs.")
            time.sleep(POLL_EVERY_S)

    def _start_workers(self) -> None:
        for name, start in self._find_slots().items():
            if name not in self._slots and self._losses_in_a_row[name] < MAX_LOSSES:
                self._slots[name] = _Slot(start())
                # It gets no work until it has answered, since it may wait long for its resources.
                self._slots[name].worker.send(None)
        if not self._slots:
            raise AffectlineError(
                f"Every worker died {MAX_LOSSES} times in a row, the last of them thus: {self._last_loss}. "
                "Check the memory and the installation where they run. What was finished is stored."
            )

    def _poll(self, name: str, slot: _Slot, backlog: _Backlog) -> None:
        try:
            if not slot.idle and (status := slot.worker.status()):
                if slot.spans and status.outcome is not None:
                    del self._losses_in_a_row[name]
                backlog.record(slot, status)
            if slot.idle and backlog.spans:
                backlog.assign(slot, len(self._slots))
        except WorkerLostError as error:
            logger.warning("The worker for %s was lost (%s). Its keys will be done again.", name, error)
            if not any(map(backlog.is_suspect, slot.spans)):
                self._losses_in_a_row[name] += 1
            self._last_loss = str(error)
            self._slots.pop(name).worker.kill()
            backlog.requeue(slot, str(error))

    def close(self) -> None:
        while self._slots:
            self._slots.popitem()[1].worker.kill()
