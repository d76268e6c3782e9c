"""What each project uses of a store, written in the store, so that `gc` never has to reach the project.

A claim is an empty file named after a path in the store. Runs only add claims, and only the project's own
`gc` withdraws any. So a project keeps its features whether it is moved, unmounted or on another machine.
"""

import json
import socket
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from affectline.config.project_file import ProjectFile
from affectline.errors import explaining_shortages
from affectline.store import layout
from affectline.store.hashes import stamp_of
from affectline.store.index import read_pointer, write_pointer
from affectline.store.keys import digest
from affectline.store.parts import publish

Result = Literal["model", "scores"]

_ABOUT = "project.json"
_SUFFIX = ".claim"


@dataclass(frozen=True)
class Claims:
    """Those of one project."""

    folder: Path

    def paths(self) -> set[str]:
        """Relative to the store."""
        return {claim.stem.replace("+", "/") for claim in self.folder.glob(f"*{_SUFFIX}")}

    def add(self, *paths: str) -> None:
        with explaining_shortages(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            for path in paths:
                if not (claim := self._file(path)).exists():
                    claim.touch()

    def narrow_to(self, paths: Collection[str]) -> None:
        self.add(*paths)
        for path in self.paths().difference(paths):
            self._file(path).unlink()

    def sign(self, root: Path) -> None:
        """Say whose these are, for people."""
        text = json.dumps({"path": str(root), "host": socket.gethostname()})
        publish(self.folder / _ABOUT, lambda temporary: temporary.write_text(text))

    def owner(self) -> dict[str, Any]:
        about = {"id": self.folder.name, "path": None, "host": None, "last_run": None}
        with suppress(OSError, ValueError):
            path = self.folder / _ABOUT
            about |= json.loads(path.read_bytes())
            about["last_run"] = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(
                timespec="seconds"
            )
        return about

    def _file(self, path: str) -> Path:
        return self.folder / (path.replace("/", "+") + _SUFFIX)


def has_identity(file: ProjectFile) -> bool:
    """False for a project that has not yet used a shared store from this folder."""
    return _owns_store(file) or (file.state / "identity").exists()


def claims_of(file: ProjectFile) -> Claims:
    """Gives the project an identity if it has none."""
    if _owns_store(file):
        return Claims(file.store / "projects" / "owner")
    # A file's inode and ctime go with its folder when that is renamed, and never with a copy.
    file.state.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (file.state / "identity").touch(exist_ok=False)
    return Claims(file.store / "projects" / digest(stamp_of(file.state / "identity"))[:12])


def _owns_store(file: ProjectFile) -> bool:
    return file.pointers == file.store / "current"


def all_claims(store: Path) -> list[Claims]:
    return [Claims(folder) for folder in sorted(store.glob("projects/[!.]*/"))]


def shelf_path(feature: str, fingerprint: str) -> str:
    """A claim on this keeps every row of the fingerprint. One on an index keeps the rows that it names."""
    return f"features/{feature}/{fingerprint}"


def pointed_at(file: ProjectFile) -> Iterator[tuple[str, str, str]]:
    """What the last runs left current: the dataset or task, the name, and the path in the store."""
    for pointer in layout.find(file.pointers, layout.POINTERS):
        owner, name = pointer.parent.name, pointer.name
        if key := read_pointer(pointer):
            yield owner, name, path_of(owner, name, key)


def path_of(owner: str, name: str, key: str) -> str:
    results = {"model": f"models/{key}", "scores": f"scores/{key}.parquet"}
    return results.get(name, f"index/{owner}/{name}/{key}.parquet")


def note_result(file: ProjectFile, task: str, kind: Result, key: str) -> None:
    """Make a model or its scores the task's current one."""
    claims_of(file).add(path_of(task, kind, key))
    write_pointer(file.pointers / task / kind, key)
