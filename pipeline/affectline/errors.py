"""The library's errors, by who has to act on them, and the wording that their messages share."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

_NO_SPACE = "Free some space, for instance with `affectline gc`"
_NO_MEMORY = "Close other programs, or choose a smaller model or a lower precision"
_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), _NO_SPACE),
    errno.ENOMEM: _NO_MEMORY,
    **dict.fromkeys(
        (errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.EAGAIN), "Raise the limit (see `ulimit -a`)"
    ),
    **dict.fromkeys(
        (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN), "Check the disk or the network"
    ),
}
# torch and SQLite tell these apart from their other errors only in words.
_MEMORY_WORDS = re.compile(r"can't allocate memory|not enough memory|bad_alloc")
# Those of CUDA's runtime, of cuBLAS, cuDNN and their like, and of MPS.
_DEVICE_MEMORY_WORDS = re.compile(
    r"out.of.memory|cudaErrorMemoryAllocation|_ALLOC(ATION)?_FAILED|Invalid buffer size", re.IGNORECASE
)
_DISK_WORDS = re.compile(r"database or disk is full|disk I/O error")


class AffectlineError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""


class ProjectError(AffectlineError):
    """The call, the project file, a dataset's table or a named model is wrong."""


class StaleError(AffectlineError):
    """What was asked for has not been computed from the present inputs and settings."""


class BadInputError(AffectlineError):
    """One sample's media or signal is unusable, and will be for as long as its bytes stay the same.

    The message gives the cause without the path: it is cached by content, and the file may move.
    """


class AbsentModalityError(AffectlineError):
    """The sample lacks this modality, as a silent film lacks an audio track. It is not a failure."""


class TransientError(Exception):
    """A sample failed for a reason that may not be its own, so the failure must not be remembered."""


class ShortageError(AffectlineError):
    """The machine lacks disk space or memory, or its disk failed. No input is to blame.

    Not an OSError, so that it cannot be mistaken for that of a file which was being read at the time.
    """


class DeviceMemoryError(ProjectError, ShortageError):
    """The GPU cannot hold even the smallest batch. The message names the settings that would help."""


def is_out_of_device_memory(error: BaseException) -> bool:
    """Whether the error says that the GPU is out of memory."""
    # Only torch's own allocator raises OutOfMemoryError. The rest is an AcceleratorError or RuntimeError.
    return isinstance(error, RuntimeError) and (
        type(error).__name__ == "OutOfMemoryError" or bool(_DEVICE_MEMORY_WORDS.search(str(error)))
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the error says that the machine or its GPU is out of memory."""
    return (
        isinstance(error, MemoryError)
        or is_out_of_device_memory(error)
        or (isinstance(error, RuntimeError) and bool(_MEMORY_WORDS.search(str(error))))
    )


def describe_transient(error: BaseException | None) -> str | None:
    """Returns the cause and remedy if the machine is to blame for this error or one that led to it."""
    while error is not None:
        if is_out_of_memory(error):
            return f"Out of memory ({type(error).__name__}). {_NO_MEMORY}"
        if type(error).__module__ == "sqlite3" and _DISK_WORDS.search(str(error)):
            return f"Dagster's records cannot be written, so the disk is full or failing. {_NO_SPACE}"
        # FFmpeg's demuxers answer a file that ends early with EIO. The disk's own reaches us as Python's.
        ffmpegs = type(error).__module__ == "av.error" and getattr(error, "errno", None) != errno.EAGAIN
        if isinstance(error, OSError) and error.errno in _REMEDIES and not ffmpegs:
            return f"{os.strerror(error.errno)}. {_REMEDIES[error.errno]}"
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def as_shortage_error(subject: str | Path | None = None) -> Iterator[None]:
    """Turns the machine's errors into a ShortageError that begins with `subject`."""
    try:
        yield
    except ShortageError:
        raise
    except Exception as error:
        if (description := describe_transient(error)) is None:
            raise
        subject = subject or getattr(error, "filename", None)
        message = f"{description}, and run again. What was stored is kept."
        raise ShortageError(f"{subject}: {message}" if subject else message) from error


def did_you_mean(word: str, valid: Iterable[str], *, list_all: bool = True) -> str:
    """Returns the end of an error message: the valid word closest to `word`, then all of them."""
    by_folded = {choice.casefold(): choice for choice in valid}
    if not by_folded:
        return "There are none to choose from."
    (closest,) = get_close_matches(word.casefold(), by_folded, n=1, cutoff=0)
    return f"Did you mean '{by_folded[closest]}'?" + f" Valid: {', '.join(by_folded.values())}." * list_all
