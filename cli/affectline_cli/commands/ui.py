"""`affectline ui`."""

from pathlib import Path
from typing import Annotated

import typer

from affectline_cli.options import Folder


def command(folder: Folder = Path(), port: Annotated[int, typer.Option(min=1, max=65535)] = 3000) -> None:
    """Start the Dagster UI and daemon on the project."""
    from affectline_cli.ui_server import serve

    serve(folder, port)
