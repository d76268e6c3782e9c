"""`affectline compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.outputs.comparison.latex import as_latex
from affectline.outputs.comparison.markdown import as_markdown
from affectline.outputs.comparison.spreadsheet import as_csv
from affectline.outputs.comparison.summary import comparison_as_json
from affectline.outputs.comparison.table import HEADER, IS_NUMERIC, comparison_table
from affectline.tasks.comparison import compare_tasks
from affectline_cli.console import out, plain_table, say, show_json
from affectline_cli.options import AsJson, Folder

_WRITERS = {"markdown": as_markdown, "csv": as_csv, "latex": as_latex}


def command(
    tasks: Annotated[
        list[str],
        typer.Argument(
            metavar="TASK...", help="Tasks that have been run. The rest are set against the first."
        ),
    ],
    folder: Folder = Path(),
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", metavar="NAME", help="By default the tasks' first. Can be repeated."),
    ] = None,
    baselines: Annotated[
        bool, typer.Option("--baselines", help="Set each task's baselines and ablations against its model.")
    ] = False,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Set every task against every other.")
    ] = False,
    format_: Annotated[
        Literal["markdown", "csv", "latex"] | None,
        typer.Option("--format", help="Print the table in this form."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare tasks' scores in one table, with paired differences and p-values."""

    if format_ and as_json:
        raise ProjectError("--format and --json cannot be used together. Remove one.")
    state = ProjectState.of(read_project_file(folder))
    blocks = compare_tasks(state, tasks, metrics or (), baselines=baselines, all_pairs=all_pairs)
    comparison = comparison_as_json(blocks)
    if as_json:
        show_json(comparison)
    elif format_:
        print(_WRITERS[format_](comparison), end="", file=out.file, flush=True)
    else:
        _show(comparison)


def _show(comparison: Mapping[str, Any]) -> None:
    table = comparison_table(comparison)
    for section in table.sections:
        say(section.title, "bold")
        shown = plain_table()
        for title, numeric in zip(HEADER, IS_NUMERIC, strict=True):
            shown.add_column(title, justify="right" if numeric else "left", overflow="fold")
        for row in section.rows:
            shown.add_row(*row)
        out.print(shown, "")
    for note in table.notes:
        say(note)
