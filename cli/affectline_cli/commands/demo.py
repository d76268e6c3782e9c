"""`affectline demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from affectline.config.project_file import FILE_NAME
from affectline.config.scaffold import inspect_machine, write_project_file
from affectline.datasets.contract import Proposal
from affectline.errors import ProjectError
from affectline_cli.commands.run import run_and_print
from affectline_cli.console import say

_CORPUS = "synthetic"


def command(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("affectline-demo")) -> None:
    """Build a small synthetic project and run it."""
    from affectline.demo import write_corpus

    # A folder that already holds the demo is run as it stands.
    if folder.exists() and any(folder.iterdir()) and not (folder / _CORPUS).is_dir():
        raise ProjectError(f"{folder} is not empty. Name a new folder: affectline demo DIR")
    say(f"A synthetic corpus (cartoon faces, tones, invented lines, simulated EDA) is in {folder}.")
    say("The encoders are the real `lite` ones; the first run downloads about 470 MB of weights.\n")
    if not (folder / FILE_NAME).exists():
        tasks = {"emotion": {"model": "fusion", "folds": 3}}
        proposal = Proposal(_CORPUS, write_corpus(folder / _CORPUS), {"kind": "table"}, tasks)
        write_project_file(folder, [proposal], "lite", inspect_machine().precision)
    if status := run_and_print(folder):
        raise typer.Exit(status)

    command = "affectline" if shutil.which("affectline") else shlex.quote(sys.argv[0])
    project = shlex.quote(str(folder))
    say("\nThe data is synthetic: these scores say nothing about real emotion.", "bold")
    say("\nTry next:")
    for line, effect in (
        (f"{command} run -p {project}", "again, from the cache"),
        (f"{command} ui -p {project}", "the same assets in the Dagster UI"),
        (f"{command} init YOUR_LABELS.csv -p my-project", "a project on your own data"),
    ):
        say(f"  {line}  # {effect}")
