"""Checking whether a store can be written to. A colleague's or a mounted one often cannot."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from affectline.errors import ProjectError
from affectline.store.layout import Store

_DENIED = (errno.EACCES, errno.EPERM, errno.EROFS)


class ReadOnlyError(ProjectError):
    """A folder refuses new files."""


def is_writable(folder: Path) -> bool:
    """Returns whether a file can be made in the folder, or else in the nearest one above it that exists."""
    try:
        # Permission bits do not show access lists, nor what a file server allows.
        tempfile.TemporaryFile(
            dir=next(candidate for candidate in (folder, *folder.parents) if candidate.exists())
        ).close()
    except OSError as error:
        return error.errno not in _DENIED
    return True


def is_store_writable(store: Store) -> bool:
    """Returns whether a run can write to the store.

    It asks the folder of leases: a group's store is often open while the folders in it are one member's.
    """
    return is_writable(store.leases)


def require_writable(store: Store) -> None:
    if not is_store_writable(store):
        raise ReadOnlyError(
            f"The store {store.root} is read-only. `status`, `export`, `predict` and `affectline.open` can "
            "use it as it is. To change it, get permission to write there, or copy it and name the copy as "
            "`store` in the project file."
        )


@contextmanager
def as_read_only_error(folder: Path) -> Iterator[None]:
    """Raises ReadOnlyError if a write fails because this folder is read-only."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DENIED or is_writable(folder):
            raise
        raise ReadOnlyError(
            f"{folder} is read-only. Get permission to write there, or work on a copy."
        ) from error
