"""A bounded queue of decoded inputs, which the decoding processes fill."""

import pickle
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from affectline.runners.decode_passes import DecodeJob, JobKey, plan_passes
from affectline.runners.decode_pool import DecodePool

# The frames of about a hundred clips.
PREFETCH_BYTES = 256 * 2**20


class DecodeQueue:
    """Submits decode passes to the pool, and makes the decoders wait while results are not taken."""

    def __init__(self, decode_jobs: Sequence[DecodeJob], decoders: DecodePool) -> None:
        self.decode_jobs = list(decode_jobs)
        # Set whenever there is something new to take.
        self.changed = threading.Event()
        self._decoders = decoders
        self._passes = plan_passes(decode_jobs, decoders.size)
        self._decoding: set[Future[None]] = set()
        self._max_passes = 0
        self._decoded: deque[tuple[int, str, Any]] = deque()
        self._prefetch_bytes = 0
        self._error: BaseException | None = None
        self._condition = threading.Condition()

    def prefetch(self) -> None:
        """Starts decoding on all cores but one, which loads the model, until PREFETCH_BYTES are waiting."""
        self._run(max(self._decoders.size - 1, 1), PREFETCH_BYTES)

    def run(self) -> None:
        """Starts decoding on all cores, never more than a few results ahead of `take`."""
        self._run(2 * self._decoders.size, 0)

    def stop(self) -> None:
        with self._condition:
            self._max_passes = 0
            self._decoded.clear()
            for future in list(self._decoding):
                future.cancel()
            self._condition.notify_all()

    def take(self) -> tuple[int, str, Any] | None:
        """Returns a job's number, a key and its decoded input or error, or None if nothing is ready."""
        with self._condition:
            if self._error:
                raise self._error
            self._condition.notify_all()
            return self._decoded.popleft() if self._decoded else None

    def _run(self, max_passes: int, prefetch_bytes: int) -> None:
        with self._condition:
            self._max_passes, self._prefetch_bytes = max_passes, prefetch_bytes
            self._submit()

    def _submit(self) -> None:
        while len(self._decoding) < self._max_passes and (items := next(self._passes, None)):
            requests = [
                (self.decode_jobs[at].decode, self.decode_jobs[at].missing[key].source) for at, key in items
            ]
            self._decoding.add(future := self._decoders.submit(requests, partial(self._deliver, items)))
            future.add_done_callback(self._after_pass)

    def _after_pass(self, future: Future[None]) -> None:
        with self._condition:
            self._decoding.remove(future)
            if not future.cancelled() and (error := future.exception()):
                self._error = error
                self.changed.set()
            else:
                self._submit()

    def _deliver(self, items: Sequence[JobKey], index: int, result: Any) -> None:
        with self._condition:
            if self._prefetch_bytes > 0:
                self._prefetch_bytes -= _size_bytes(result)
            self._condition.wait_for(self._has_room)
            if self._max_passes:
                self._decoded.append((*items[index], result))
                self.changed.set()

    def _has_room(self) -> bool:
        return not self._max_passes or self._prefetch_bytes > 0 or len(self._decoded) < self._decoders.size


def _size_bytes(value: Any) -> int:
    """Returns the size of a decoded input, without copying its arrays."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)
