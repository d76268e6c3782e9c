"""What the commands print. Names and reasons are the user's text, so nothing is read as markup."""

import json
import logging
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from rich.console import Console
from rich.text import Text

from affectline_cli.task_scores import describe_overlap, describe_scores, describe_suite, plain_table

FAILURES_SHOWN = 10

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(message: str, style: str | None = None) -> None:
    out.print(message, style=style, soft_wrap=True)


def complain(message: str) -> None:
    err.print(message, style="red", soft_wrap=True)


def warn(message: str) -> None:
    err.print(message, style="yellow", soft_wrap=True)


def show_json(report: Mapping[str, Any]) -> None:
    print(json.dumps(report, indent=2, default=str), file=out.file, flush=True)


class WarningHandler(logging.Handler):
    """Shows each of the library's warnings once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            warn(message)


def show_report(report: Mapping[str, Any]) -> None:
    """The JSON of `run` or `status`, for people."""
    if report["features"]:
        _show_features(report["features"])
    _show_failures(report["failures"])
    for summary in report["tasks"]:
        for part in describe_scores(summary, out):
            out.print(part, soft_wrap=isinstance(part, Text))
    for overlap in report["overlaps"]:
        say(describe_overlap(overlap))
    for mean in report["suites"]:
        say(describe_suite(mean))


def _show_features(rows: Sequence[Mapping[str, Any]]) -> None:
    table = plain_table()
    for column, value in rows[0].items():
        table.add_column(column, justify="right" if isinstance(value, int) else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{value:,}" if isinstance(value, int) else value for value in row.values()))
    out.print(table)


def _show_failures(failures: Sequence[Mapping[str, str]]) -> None:
    if not failures:
        return
    say("\nFailures", "bold")
    cause = itemgetter("dataset", "id", "reason")
    lines = [
        f"  {id_} ({', '.join(row['feature'] for row in rows)}): {reason}"
        for (_, id_, reason), rows in groupby(sorted(failures, key=cause), cause)
    ]
    for line in lines[:FAILURES_SHOWN]:
        say(line)
    if len(lines) > FAILURES_SHOWN:
        say(f"  and {len(lines) - FAILURES_SHOWN:,} more; `affectline status --json` lists them all")
