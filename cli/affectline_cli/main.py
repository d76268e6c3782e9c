"""The `affectline` program."""

import gc
import logging
import sys
from importlib import import_module

import typer

from affectline.errors import AffectlineError, ProjectError, explaining_shortages
from affectline_cli.display import WarningHandler, complain
from affectline_cli.stdout import divert_descriptor, reserving_stdout

app = typer.Typer(
    help="Turn video, speech, dialogue and EDA into cached features, and those into scores.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name in ("demo", "init", "run", "ui", "status", "export", "predict", "score", "verify", "gc"):
    app.command(name)(reserving_stdout()(import_module(f"affectline_cli.commands.{name}").command))


def main() -> None:
    # Imports make millions of lasting objects. Searching them all for garbage would take a sixth of a rerun.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    for package in ("affectline", "affectline_assets"):
        logging.getLogger(package).addHandler(WarningHandler())
    divert_descriptor()
    try:
        with explaining_shortages():
            app()
    except (AffectlineError, OSError) as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, ProjectError) else 1)
    finally:
        # Python would spend over a second on collecting torch's objects at exit.
        gc.freeze()
