"""`affectline verify`."""

from dataclasses import asdict
from pathlib import Path

import typer
from rich.filesize import decimal

from affectline.config.project_file import read_project_file
from affectline.maintenance.verify import verify_store
from affectline_cli.console import say, show_json
from affectline_cli.options import AsJson, Folder
from affectline_cli.progress import show_progress


def command(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Find damaged files in the store, and set them aside for the next run to make again."""

    result = verify_store(read_project_file(folder), show_progress)
    if as_json:
        show_json(asdict(result))
    else:
        for damage in result.damaged:
            say(f"{damage.path}: {damage.cause}", "red")
        summary = f"Checked {result.checked:,} files and models, {decimal(result.size_bytes)}"
        say(f"{summary}: {len(result.damaged) or 'none'} damaged.")
        if not all(damage.set_aside for damage in result.damaged):
            say("They could not be set aside. Run `affectline verify` where the store can be written.")
        elif result.damaged:
            say("They are set aside. `affectline run` makes again whatever is still needed.")
    raise typer.Exit(1 if result.damaged else 0)
