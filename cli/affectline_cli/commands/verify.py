"""`affectline verify`."""

from dataclasses import asdict
from pathlib import Path

import typer
from rich.filesize import decimal

from affectline_cli.display import say, show_json
from affectline_cli.options import AsJson, Folder


def command(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Find damaged files in the store, and set them aside for the next run to make again."""
    from affectline.config.project_file import read_project_file
    from affectline.maintenance.damage import verify_store
    from affectline_cli.progress import show_progress

    verdict = verify_store(read_project_file(folder), show_progress)
    if as_json:
        show_json(asdict(verdict))
    else:
        for damage in verdict.damaged:
            say(f"{damage.path}: {damage.cause}", "red")
        summary = f"Checked {verdict.checked:,} files and models, {decimal(verdict.size_bytes)}"
        say(f"{summary}: {len(verdict.damaged) or 'none'} damaged.")
        if not all(damage.set_aside for damage in verdict.damaged):
            say("They could not be set aside. Run `affectline verify` where the store can be written.")
        elif verdict.damaged:
            say("They are set aside. `affectline run` makes again whatever is still needed.")
    raise typer.Exit(1 if verdict.damaged else 0)
