"""Turns whatever a format's library raises on a damaged file into a BadInputError."""

from collections.abc import Iterator
from contextlib import contextmanager

from affectline.errors import BadInputError


@contextmanager
def parsing(what: str) -> Iterator[None]:
    # These libraries have no error of their own: they fail wherever the bytes stop making sense.
    try:
        yield
    except (BadInputError, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise BadInputError(
            f"It cannot be read as {what} ({type(error).__name__}: {str(error)[:80]}). "
            "It may be damaged or cut short: copy or export it again."
        ) from None
