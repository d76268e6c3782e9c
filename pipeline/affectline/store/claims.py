"""Claims: a project's record, in the store, of the paths that it uses and that `gc` must keep.

A claim is an empty file named after a path in the store. Runs only add claims, and only the project's own
`gc` withdraws any. So a project keeps its features whether it is moved, unmounted or on another machine. A
claim on a feature's folder keeps all its rows, and one on an index keeps the rows that it names.
"""

import json
import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from affectline.errors import as_shortage_error
from affectline.store.files import write_atomically
from affectline.store.layout import Store


@dataclass(frozen=True)
class Claims:
    """The claims of one project."""

    store: Store
    project_id: str

    @property
    def folder(self) -> Path:
        return self.store.claims(self.project_id)

    def paths(self) -> set[Path]:
        return self.store.all_claimed(self.project_id)

    def add(self, *paths: Path) -> None:
        with as_shortage_error(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            for path in paths:
                if not (claim := self.store.claim(self.project_id, path)).exists():
                    claim.touch()

    def keep_only(self, paths: Collection[Path]) -> None:
        self.add(*paths)
        for path in self.paths().difference(paths):
            self.store.claim(self.project_id, path).unlink()

    def record_project(self, root: Path) -> None:
        """Records the project's folder and machine, which `gc` shows to other projects' users."""
        text = json.dumps({"path": str(root), "host": socket.gethostname()})
        write_atomically(self.store.project_record(self.project_id), text)

    def project_record(self) -> dict[str, Any]:
        """Returns the project's id, folder, machine and last run, with None for what is unknown."""
        about = {"id": self.project_id, "path": None, "host": None, "last_run": None}
        with suppress(OSError, ValueError):
            path = self.store.project_record(self.project_id)
            about |= json.loads(path.read_bytes())
            about["last_run"] = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(
                timespec="seconds"
            )
        return about
