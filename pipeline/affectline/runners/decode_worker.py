"""The program that a decoding process runs: it answers requests until its parent goes away."""

import gc
import math
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from affectline.errors import AbsentModalityError, BadInputError, describe_transient
from affectline.features.decoders import Request, decode_together
from affectline.runners.child_process import serve_parent
from affectline.runners.shared_recording import SharedRecording

ORPHAN_GRACE_S = 2


def serve(connection: Connection) -> None:
    connection.send("ready")
    shared = SharedRecording()
    while True:
        _answer(connection, shared, *connection.recv())
        # A closed file keeps its decoder's buffers in a reference cycle, too few objects to make Python
        # collect. Freezing what survives, mostly imports, makes the next collection almost free.
        gc.collect()
        gc.freeze()


def _answer(
    connection: Connection, shared: SharedRecording, requests: Sequence[Request], deadline_s: float
) -> None:
    results = decode_together(requests)
    for _ in requests:
        # The parent enforces the deadline. Should it be killed, this ends even a hang in native code.
        signal.alarm(math.ceil(deadline_s) + ORPHAN_GRACE_S)
        try:
            index, result = next(results)
        except Exception as error:
            index, result = None, error
        signal.alarm(0)
        connection.send((index, *_describe(shared.strip(result))))
        if index is None:
            break


def _describe(result: Any) -> tuple[str, Any]:
    if isinstance(result, Exception) and (shortage := describe_transient(result)):
        return "transient", f"decoding stopped. {shortage}"
    if isinstance(result, AbsentModalityError):
        return "absent", str(result)
    if isinstance(result, BadInputError):
        return "bad", str(result)
    if isinstance(result, Exception):
        return "transient", f"decoding stopped with {type(result).__name__}: {result}"
    return "decoded", result


if __name__ == "__main__":
    with serve_parent() as parent:
        serve(parent)
