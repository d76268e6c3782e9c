"""Failed samples for the UI. Ids, paths and causes are users' text, so none of them goes into Markdown."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import dagster as dg

FAILURES_SHOWN = 20


def failure_lines(failures: Mapping[str, str]) -> str:
    """For a run's log. `failures` are id -> the file and the cause."""
    lines = [f"{id_}: {reason}" for id_, reason in islice(failures.items(), FAILURES_SHOWN)]
    if (others := len(failures) - len(lines)) > 0:
        lines.append(f"and {others:,} more, which `affectline status --json` lists")
    return "\n  ".join([f"{len(failures):,} of the samples failed.", *lines])


def failure_metadata(failures: Mapping[str, str]) -> dict[str, Any]:
    """The first of them in plain sight, and more behind a click."""
    if not failures:
        return {}
    return {
        "first_failure": dg.MetadataValue.text(next(iter(failures.values()))),
        "failures": dg.MetadataValue.json(dict(islice(failures.items(), FAILURES_SHOWN))),
    }
