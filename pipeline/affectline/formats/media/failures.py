"""The limits on media, and the error for each way in which a file can be unusable."""

import errno
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import av
import av.logging

from affectline.errors import BadInputError

MAX_FRAME_PIXELS = 8192 * 8192
MAX_SPAN_S = 4 * 3600

Log = list[tuple[int, str, str]]  # level, source, text

_REPLACE = "Replace the file with a whole copy, or leave the sample out."


def is_bad_data(error: Exception) -> bool:
    """Returns whether the file is to blame for an error, rather than the machine."""
    if isinstance(error, av.FFmpegError):
        return not isinstance(error, MemoryError)
    # A damaged header can ask for an offset that no file has.
    return isinstance(error, OSError) and error.errno == errno.EINVAL


def damaged(kind: str, time_s: float) -> BadInputError:
    return BadInputError(f"The {kind} is damaged at about {max(time_s, 0):.1f} s. {_REPLACE}")


def frame_lost(time_s: float) -> BadInputError:
    """Returns the error for a missing frame, which damage and wrong timestamps can both cause."""
    return BadInputError(
        f"{damaged('video', time_s)} If it plays well, only its timestamps are wrong: encode it again."
    )


def damaged_somewhere() -> BadInputError:
    return BadInputError(f"The file's header or index is damaged. {_REPLACE}")


def cut_short(time_s: float | None) -> BadInputError:
    """Returns the error for a truncated file. `time_s` is None if too little is left to tell where."""
    what = "it ends before its own stated size"
    if time_s is not None:
        what = f"nothing can be read after {max(time_s, 0):.1f} s, though it promises more"
    return BadInputError(f"The file is truncated: {what}. {_REPLACE}")


def unreadable() -> BadInputError:
    return BadInputError(
        "The file is not video or audio in a supported format, or its header is damaged. "
        "Name the recording itself, not a playlist or a picture; if it plays, convert it to MP4 or WAV."
    )


def clock_restarts(kind: str, time_s: float) -> BadInputError:
    return BadInputError(
        f"The {kind}'s timestamps jump back at about {time_s:.1f} s, so a time names no single moment. "
        "Replace the file if it is damaged; if it was joined from parts, rewrite it with `ffmpeg -c copy`."
    )


def too_large() -> BadInputError:
    return BadInputError(
        f"The video's frames have more than MAX_FRAME_PIXELS ({MAX_FRAME_PIXELS:,}) pixels. Scale it down."
    )


def too_long() -> BadInputError:
    return BadInputError(
        f"The span is longer than MAX_SPAN_S ({MAX_SPAN_S:,} s). Give the sample a start_s and an end_s "
        "that are closer together."
    )


def logged(log: Log, pattern: str) -> bool:
    return any(re.search(pattern, text) for _, _, text in log)


_lock = threading.Lock()
_readers = 0
_previous: tuple[int | None, bool] = (None, True)


@contextmanager
def ffmpeg_log() -> Iterator[Log]:
    """Captures this thread's FFmpeg messages, since some damage is reported nowhere else.

    PyAV's log settings are global, so the first reader in sets them and the last one out restores them.
    """
    global _readers, _previous
    with _lock:
        if not _readers:
            _previous = av.logging.get_level(), av.logging.get_skip_repeated()
            av.logging.set_level(av.logging.ERROR)
            av.logging.set_skip_repeated(False)
        _readers += 1
    try:
        with av.logging.Capture() as messages:
            yield messages
    finally:
        with _lock:
            _readers -= 1
            if not _readers:
                av.logging.set_level(_previous[0])
                av.logging.set_skip_repeated(_previous[1])
