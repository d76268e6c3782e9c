"""The `affectline` program. Its imports come late, so that Ctrl-C during them prints no traceback."""

import gc
import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from affectline_cli.interrupts import ending_quietly_if_interrupted

if TYPE_CHECKING:
    import typer


def main() -> None:
    # Imports make millions of lasting objects. Searching them all for garbage would take a sixth of a rerun.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    try:
        with ending_quietly_if_interrupted():
            _run()
    finally:
        # Python would spend over a second on collecting torch's objects at exit.
        gc.freeze()


def _run() -> None:
    import logging

    from affectline.errors import AffectlineError, ProjectError, explaining_shortages
    from affectline_cli.display import WarningHandler, complain
    from affectline_cli.stdout import divert_descriptor

    app = _app()
    for package in ("affectline", "affectline_assets"):
        logging.getLogger(package).addHandler(WarningHandler())
    divert_descriptor()
    try:
        with explaining_shortages():
            app()
    except (AffectlineError, OSError) as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, ProjectError) else 1)


@cache
def _app() -> "typer.Typer":
    import typer

    from affectline_cli.options import refusing_urls
    from affectline_cli.stdout import reserving_stdout

    app = typer.Typer(
        help="Turn video, speech, dialogue and EDA into cached features, and those into scores.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    names = ("demo", "init", "fetch", "run", "ui", "status", "export", "predict", "score", "verify", "gc")
    for name in names:
        command = import_module(f"affectline_cli.commands.{name}").command
        app.command(name)(reserving_stdout()(refusing_urls(command)))
    return app


def __getattr__(name: str) -> "typer.Typer":
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _app()
