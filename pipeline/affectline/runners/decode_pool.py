"""Decodes in processes that can be killed, since nothing else stops a hang in native code."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from affectline.errors import TransientError
from affectline.features.decoders import Request
from affectline.runners.child_process import ChildProcess
from affectline.runners.recording_transfer import RecordingTransfer

START_DEADLINE_S = 120


class _DecoderProcess(ChildProcess):
    """One decoding process of the pool."""

    def __init__(self) -> None:
        super().__init__("affectline.runners.decoder_process", {"OPENBLAS_NUM_THREADS": "1"})
        self._ready = False
        self._shared = RecordingTransfer()

    def ask(self, requests: Sequence[Request], deadline_s: float) -> Iterator[tuple[int, Any]]:
        """Yields each request's index with its result or error. Raises TransientError after a crash."""
        try:
            if not self._ready:
                self._ready = self._receive(START_DEADLINE_S) == "ready"
            self.connection.send((requests, deadline_s))
            for _ in requests:
                index, result = self._receive(deadline_s)
                if index is None:
                    raise TransientError(str(result))
                yield index, self._shared.restore(result)
        except (EOFError, OSError):
            raise TransientError(f"the decoder crashed ({self.ending()})") from None

    def _receive(self, deadline_s: float) -> Any:
        if not self.connection.poll(deadline_s):
            self.kill()
            raise TransientError(
                f"decoding took over {deadline_s:g} s and was stopped; if the file is sound, "
                "raise `decode_deadline_s` in the project file"
            )
        return self.connection.recv()


class DecodePool:
    """A pool of up to `size` decoding processes, started when needed and replaced when they die."""

    def __init__(self, size: int, deadline_s: float) -> None:
        self.size = size
        self._deadline_s = deadline_s
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="decode")
        self._workers: dict[int, _DecoderProcess] = {}
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, requests: Sequence[Request], deliver: Callable[[int, Any], None]) -> Future[None]:
        """Calls `deliver` with each request's index and its result or error. Decoding waits for it."""
        return self._threads.submit(self._serve, dict(enumerate(requests)), deliver)

    def _serve(self, waiting: dict[int, Request], deliver: Callable[[int, Any], None]) -> None:
        indices = list(waiting)
        try:
            for at, result in self._own_worker().ask(list(waiting.values()), self._deadline_s):
                del waiting[indices[at]]
                deliver(indices[at], result)
        except TransientError as error:
            if len(indices) == 1:
                deliver(indices[0], error)
                return
            # One at a time, so that only the request that is to blame fails.
            for index, request in waiting.items():
                self._serve({index: request}, deliver)

    def _own_worker(self) -> _DecoderProcess:
        with self._lock:
            if self._closed:
                raise TransientError("the run was stopped")
            thread = threading.get_ident()
            if thread not in self._workers or not self._workers[thread].alive:
                self._workers[thread] = _DecoderProcess()
            return self._workers[thread]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers.values():
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
