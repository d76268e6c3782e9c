"""The program that a decoding process runs: it answers requests until its parent goes away."""

import gc
import math
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection

from affectline.errors import AbsentModalityError, BadInputError, TransientError, describe_transient
from affectline.features.decoders import Request, decode_together
from affectline.runners.child_process import serve_parent
from affectline.runners.recording_transfer import RecordingTransfer

ORPHAN_GRACE_S = 2


def serve(connection: Connection) -> None:
    connection.send("ready")
    shared = RecordingTransfer()
    while True:
        _answer(connection, shared, *connection.recv())
        # A closed file keeps its decoder's buffers in a reference cycle, too few objects to make Python
        # collect. Freezing what survives, mostly imports, makes the next collection almost free.
        gc.collect()
        gc.freeze()


def _answer(
    connection: Connection, shared: RecordingTransfer, requests: Sequence[Request], deadline_s: float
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
        connection.send((index, _sendable(result) if isinstance(result, Exception) else shared.strip(result)))
        if index is None:
            break


def _sendable(error: Exception) -> Exception:
    """Returns the error as one that the parent can unpickle, which a library's own may not be."""
    if shortage := describe_transient(error):
        return TransientError(f"decoding stopped. {shortage}")
    if isinstance(error, AbsentModalityError):
        return AbsentModalityError(str(error))
    if isinstance(error, BadInputError):
        return BadInputError(str(error))
    return TransientError(f"decoding stopped with {type(error).__name__}: {error}")


if __name__ == "__main__":
    with serve_parent() as parent:
        serve(parent)
