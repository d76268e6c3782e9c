"""`affectline fetch`."""

from dataclasses import asdict
from pathlib import Path

import typer
from rich.filesize import decimal

from affectline.config.project_file import read_project_file
from affectline.maintenance.fetch import fetch_models
from affectline_cli.console import print_error, print_warning, say, show_json
from affectline_cli.options import AsJson, Folder


def command(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Download every model that the project will load, so that it runs with no network."""

    fetch = fetch_models(read_project_file(folder))
    failed = any(model.error for model in fetch.models)
    if as_json:
        show_json(asdict(fetch))
    else:
        for model in fetch.models:
            if model.error:
                print_error(model.error)
            else:
                state = "downloaded" if model.downloaded else "already here"
                say(f"{model.used_by}: {', '.join(model.names)} ({decimal(model.size_bytes)}, {state})")
        for note in fetch.notes:
            print_warning(note)
        if not failed:
            say("Every model that the project loads is here.", "bold")
    raise typer.Exit(int(failed))
