"""`affectline predict`."""

from pathlib import Path
from typing import Annotated

import typer

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.store.permissions import is_writable
from affectline.tasks.prediction.predict import predict
from affectline_cli.console import show_json
from affectline_cli.options import AsJson, Folder
from affectline_cli.printing.predictions import show_predictions
from affectline_cli.progress import show_progress


def command(
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task that has been run.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Video, sound, subtitles or EDA.")],
    folder: Folder = Path(),
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The task's dataset whose classes to use; by default its first."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Apply a trained task to new files."""

    file = read_project_file(folder)
    state = ProjectState.of(file, writable=is_writable(file.local_folder.root), allows_offline_media=True)
    report = predict(state, task, files, dataset, show_progress)
    if as_json:
        show_json(report)
    else:
        show_predictions(report)
    raise typer.Exit(
        any(prediction["failed"] or prediction["label"] is None for prediction in report["predictions"])
    )
