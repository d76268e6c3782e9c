"""Dagster's SQLite files: whether a folder can hold them, and setting damaged ones aside."""

import fcntl
import logging
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from affectline.store.leases import NO_LOCKS

# Each folder's databases refer to one another, so they stay or go together.
_DATABASES = {"history": ("runs.db", "runs/index.db"), "schedules": ("schedules.db",)}

logger = logging.getLogger(__name__)


def can_hold_databases(folder: Path) -> bool:
    """Returns whether the folder's file system has the locks on byte ranges that SQLite takes."""
    with (folder / "probe.lock").open("a+") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH)
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            return False
    return True


def set_aside_damaged_history(home: Path) -> None:
    """Renames damaged run and schedule databases, which Dagster then starts afresh."""
    for folder, names in _DATABASES.items():
        for name in names:
            if damage := _damage(path := home / folder / name):
                _set_aside(home / folder, f"{path} is damaged ({damage})")


def set_aside_damaged_logs(home: Path, run_ids: Iterable[str]) -> None:
    """Renames the damaged logs of these runs. Each log is a database of its own."""
    for run_id in run_ids:
        if damage := _damage(path := home / "history" / "runs" / f"{run_id}.db"):
            _set_aside(path, f"The log of run {run_id} is damaged ({damage})")


def _damage(path: Path) -> str | None:
    if not path.exists():
        return None
    try:
        with closing(sqlite3.connect(path)) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        # A database that is busy, or on a full disk, is not damaged.
        is_damage = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        return str(error) if is_damage else None
    except UnicodeDecodeError:
        return "its schema is not text"
    return None if verdict == "ok" else verdict.splitlines()[-1]


def _set_aside(path: Path, cause: str) -> None:
    ending = f".damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    for database_file in path.parent.glob(f"{path.name}*"):
        if ".damaged-" not in database_file.name:
            database_file.rename(f"{database_file}{ending}")
    logger.warning(
        "%s. Dagster carries on without it; it is kept in %s%s. Features, models and scores are unharmed.",
        *(cause, path, ending),
    )
