"""Bringing a project's report up to date."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from affectline.errors import AffectlineError, ProjectError
from affectline.freshness.snapshot import Snapshot
from affectline.judging.tasks import stored_overlaps
from affectline.store.keys import KEY_LENGTH
from affectline.store.parts import publish
from affectline.tasks.keys import task_keys

# Raise it whenever the same project gives another page.
REPORT_VERSION = 1
FILE_NAME = "report.html"
_SIGNATURE = b'<meta name="generator" content="Affectline">'


@dataclass(frozen=True)
class Report:
    path: Path
    # A digest of the page, which holds no time of day.
    key: str
    size_bytes: int


def update_report(snapshot: Snapshot) -> Report:
    """Whatever is not up to date, or is wrong, is shown as such."""
    path = snapshot.file.root / FILE_NAME
    page = before = path.read_bytes() if path.exists() else b""
    if before and _SIGNATURE not in before:
        raise ProjectError(f"{path} was not written by Affectline, whose report goes there. Rename it.")
    inputs = _inputs(snapshot)
    if snapshot.receipts.recall("report", inputs) != _key(before):
        from affectline.report.rendering import render

        page = render(snapshot).encode(errors="backslashreplace")
        if page != before:
            publish(path, lambda temporary: temporary.write_bytes(page))
        snapshot.receipts.keep("report", inputs, _key(page))
    return Report(path, _key(page), len(page))


def _key(page: bytes) -> str:
    return hashlib.sha256(page).hexdigest()[:KEY_LENGTH]


def _inputs(snapshot: Snapshot) -> list[Any]:
    """All that the page depends on, found without reading a sample if nothing has changed."""
    file = snapshot.file

    def versions(dataset: str) -> list[str]:
        return [snapshot.version(dataset, name) for name in ("samples", *snapshot.features_of(dataset))]

    return [
        REPORT_VERSION,
        str(file.root),
        repr(file.options),
        [_or_problem(versions, dataset) for dataset in file.datasets],
        [_or_problem(lambda name: task_keys(snapshot, name).stamps(), task) for task in file.tasks],
        [_or_problem(partial(stored_overlaps, snapshot), task) for task in file.tasks],
    ]


def _or_problem(find: Callable[[str], Any], name: str) -> Any:
    try:
        return find(name)
    except AffectlineError as error:
        return str(error)
