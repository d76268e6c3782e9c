"""Locks on files, also on a file system that has none, as Lustre and NFS can be mounted.

There a lock is a lease in a folder beside the file.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from errno import EWOULDBLOCK
from pathlib import Path
from typing import IO, Any

from affectline.store.keys import digest
from affectline.store.leases import POLL_S, Lease, flock, hold_lease, list_leases

LEASES_FOLDER = ".leases"


@contextmanager
def locked(file: IO[Any], *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Locks a file that was opened by its path, and is closed after the block.

    Unless it is to `wait`, raises BlockingIOError if another holder is in the way.
    """
    if flock(file, shared=shared, wait=wait):
        yield
        return
    path = Path(file.name)
    sole, sharing = (f"{mode}-{digest(path.name)}" for mode in ("sole", "shared"))
    rivals = [sole] if shared else [sole, sharing]
    while True:
        # Each takes its lease before it looks for the others', so of two rivals at least one steps back.
        with hold_lease(path.parent / LEASES_FOLDER, sharing if shared else sole) as held:
            if not _is_contested(held, rivals):
                yield
                return
        if not wait:
            raise BlockingIOError(EWOULDBLOCK, "it is in use", str(path))
        time.sleep(random.uniform(0, 2 * POLL_S))


def _is_contested(held: Lease, rivals: list[str]) -> bool:
    """Returns whether a rival's lease is live, and removes those that have ended."""
    for lease in list_leases(held.path.parent):
        if lease != held and lease.role in rivals:
            if lease.is_live():
                return True
            lease.path.unlink(missing_ok=True)
    return False
