"""The options that commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from affectline.config.urls import refuse_url

Folder = Annotated[Path, typer.Option("--project", "-p", metavar="DIR", help="The project's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]


def refusing_urls(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps a command so that it refuses a URL wherever it takes a path."""

    @wraps(command)
    def checked(**arguments: Any) -> None:
        for value in arguments.values():
            for path in value if isinstance(value, list) else [value]:
                if isinstance(path, Path):
                    refuse_url("A path", path)
        command(**arguments)

    return checked
