"""The folder that an export goes to. It may hold an earlier export, and files that are the user's."""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from affectline.errors import AffectlineError, ProjectError
from affectline.store.files import write_atomically
from affectline.store.locks import LEASES_FOLDER, locked
from affectline.store.permissions import ReadOnlyError, is_writable

# Put in place last, so that its presence marks a whole export.
SUMMARY = "export.json"
_BOOKKEEPING_FOLDER = ".affectline-export"


@contextmanager
def replace_export(
    folder: Path, dataset: str, formats: Collection[str], entries: Collection[str]
) -> Iterator[Path]:
    """Yields an empty folder to write `entries` into. They replace the earlier export if the block ends well.

    Whatever is beside that folder is scratch space, and is removed.
    """
    bookkeeping = folder / _BOOKKEEPING_FOLDER
    created = [path for path in (bookkeeping, *bookkeeping.parents) if not path.exists()]
    if not is_writable(bookkeeping):
        raise ReadOnlyError(f"{folder} is read-only. Name another folder with --to.")
    bookkeeping.mkdir(parents=True, exist_ok=True)
    record, work = bookkeeping / "files.json", bookkeeping / "work"
    with (bookkeeping / "lock").open("a") as lock, ExitStack() as held:
        try:
            held.enter_context(locked(lock, wait=False))
        except BlockingIOError:
            raise AffectlineError(f"Another export is writing to {folder}. Wait for it to end.") from None
        try:
            now: dict[str, Any] = {"dataset": dataset, "formats": sorted(formats), "files": []}
            earlier = _load(record) if record.exists() else now
            _require_same_kind(folder, earlier, now)
            _replaceable(folder, earlier["files"], entries)
            shutil.rmtree(work, ignore_errors=True)
            (new := work / "new").mkdir(parents=True)
            yield new
            # Looked at again, since hours may have passed.
            outgoing = _replaceable(folder, earlier["files"], entries)
            files = [stamp for path in new.iterdir() for stamp in _stamps(new, path)]
            # Should the process die from here on, the next export knows the files of both as its own.
            write_atomically(record, json.dumps(now | {"files": earlier["files"] + files}))
            for path in sorted(outgoing, key=lambda path: path.name != SUMMARY):
                path.rename(work / f"old-{path.name}")
            for path in sorted(new.iterdir(), key=lambda path: path.name == SUMMARY):
                path.rename(folder / path.name)
            write_atomically(record, json.dumps(now | {"files": files}))
        finally:
            shutil.rmtree(work, ignore_errors=True)
            if not record.exists():
                (bookkeeping / "lock").unlink()
                shutil.rmtree(bookkeeping / LEASES_FOLDER, ignore_errors=True)
                with suppress(OSError):
                    for path in created:
                        path.rmdir()


def _load(record: Path) -> dict[str, Any]:
    try:
        return json.loads(record.read_text())
    except ValueError as error:
        raise ProjectError(
            f"{record}, which tells the earlier export's files from yours, is damaged. "
            f"Remove that export and {_BOOKKEEPING_FOLDER}, or name another folder with --to."
        ) from error


def _require_same_kind(folder: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    if not any(os.path.lexists(folder / name) for name in _top_names(earlier["files"])):
        return
    if earlier["dataset"] != now["dataset"]:
        raise ProjectError(f"{folder} holds an export of '{earlier['dataset']}'. Name another with --to.")
    if lost := [name for name in earlier["formats"] if name not in now["formats"]]:
        raise ProjectError(
            f"{folder} holds an export as {lost[0]}, which this one would remove. "
            f"Add --format {lost[0]}, or name another folder with --to."
        )


def _replaceable(folder: Path, written: list[list[Any]], entries: Collection[str]) -> list[Path]:
    """Returns the paths to be replaced. Raises ProjectError unless all are as an export left them."""
    known = set(map(tuple, written))
    paths = [folder / name for name in sorted({*entries, *_top_names(written)})]
    paths = list(filter(os.path.lexists, paths))
    for path in paths:
        for stamp in _stamps(folder, path):
            if stamp not in known:
                raise ProjectError(
                    f"{folder / stamp[0]} is in the way: no export wrote it, or it has been changed since. "
                    "Move it, or name another folder with --to."
                )
    return paths


def _top_names(written: list[list[Any]]) -> set[str]:
    return {name.partition("/")[0] for name, *_ in written}


def _stamps(folder: Path, path: Path) -> Iterator[tuple[str, int, int]]:
    """Yields the name, size and mtime of each file at or under `path`. Links are not followed."""
    if path.is_dir() and not path.is_symlink():
        for child in path.iterdir():
            yield from _stamps(folder, child)
    # Finder leaves one in every folder that it shows.
    elif path.name != ".DS_Store":
        info = path.lstat()
        yield path.relative_to(folder).as_posix(), info.st_size, info.st_mtime_ns
