"""Leases, which say who is writing to a store: any number of jobs, or one `gc`.

A lease is an empty file, so it can be taken on a full disk. On its own machine it ends with its process,
which a file lock or else the process's number tells. On others it ends when it is no longer renewed.
"""

import errno
import fcntl
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from affectline.errors import AffectlineError, as_shortage_error
from affectline.store.layout import Store

RENEW_EVERY_S = 30.0
# Generous, because the machines' clocks may differ.
LAPSES_AFTER_S = 600.0
POLL_S = 0.2
# What a file system without locks answers: Lustre, NFS without its lock service, others, and Linux's own
# ENOTSUPP, which some drivers let out.
NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524}

logger = logging.getLogger(__name__)


class StoreBusyError(AffectlineError):
    """`gc` cannot start while anything else writes to the store."""


@dataclass(frozen=True)
class Lease:
    """A file whose name says which process, on which host, is working in which role."""

    path: Path

    @property
    def role(self) -> str:
        return self.path.name.split("+")[0]

    @property
    def holder(self) -> dict[str, str | int]:
        _, pid, _, host = self.path.name.split("+", 3)
        return {"pid": int(pid), "host": host}

    def is_live(self) -> bool:
        try:
            with self.path.open("rb") as file:
                if self.holder["host"] == socket.gethostname() and (
                    flock(file, shared=True, wait=False) or not _process_exists(int(self.holder["pid"]))
                ):
                    return False
                return time.time() - os.fstat(file.fileno()).st_mtime < LAPSES_AFTER_S
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False


def flock(file: IO[Any], *, shared: bool = False, wait: bool = True) -> bool:
    """Locks an open file until it is closed, or returns False if its file system has no locks."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        return False
    return True


def list_leases(folder: Path) -> list[Lease]:
    return [Lease(path) for path in sorted(folder.glob("[!.]*+[0-9]*+*+*"))]


@contextmanager
def job_lease(store: Store) -> Iterator[None]:
    """Holds a job's lease, which keeps `gc` from starting. Waits for one that is running."""
    # Both sides take their lease before they look for the other's, so at least one of them sees it.
    with hold_lease(store.leases, "job"):
        waited = False
        while any(lease.role == "gc" and lease.is_live() for lease in list_leases(store.leases)):
            if not waited:
                logger.warning("Waiting for `affectline gc` to finish with %s.", store.root)
            waited = True
            time.sleep(POLL_S)
        yield


@contextmanager
def gc_lease(store: Store) -> Iterator[None]:
    """Holds the lease of `gc`. Raises StoreBusyError if anything else is writing to the store."""
    with hold_lease(store.leases, "gc") as held:
        for lease in require_idle(store, held):
            lease.path.unlink(missing_ok=True)
        yield


def require_idle(store: Store, held: Lease | None = None) -> list[Lease]:
    """Raises StoreBusyError if another lease is live. Returns those that killed processes left."""
    others = [lease for lease in list_leases(store.leases) if lease != held]
    for lease in filter(Lease.is_live, others):
        raise StoreBusyError(
            f"Process {lease.holder['pid']} on {lease.holder['host']} is writing to {store.root}, so nothing "
            "was removed. Run `affectline gc` again when it has finished."
        )
    return others


@contextmanager
def hold_lease(folder: Path, role: str) -> Iterator[Lease]:
    """Makes a lease in the folder, and renews it until the block ends."""
    pid = os.getpid()
    name = f"{role}+{pid}+{uuid.uuid4().hex[:12]}+{socket.gethostname()}"
    path, unlocked = folder / name, folder / f".{name}.tmp"
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(RENEW_EVERY_S):
            with suppress(OSError):
                os.utime(path)

    with as_shortage_error(folder.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = unlocked.open("wb")
    with file:
        flock(file)
        # Under its real name it must never be seen without its lock.
        unlocked.rename(path)
        threading.Thread(target=renew, name="lease", daemon=True).start()
        try:
            yield Lease(path)
        finally:
            # A forked child, such as a DataLoader's worker, must leave its parent's lease.
            if os.getpid() == pid:
                ended.set()
                path.unlink(missing_ok=True)


def _process_exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
