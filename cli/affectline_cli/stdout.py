"""Keeping stdout for `display.out`, so that nothing a plug-in or a library prints ends up in the JSON."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from affectline_cli.display import out


@contextmanager
def reserving_stdout() -> Iterator[None]:
    """For the length of a command. Its `--help` comes before that."""
    out.file = sys.stdout
    with redirect_stdout(sys.stderr):
        yield


def divert_descriptor() -> None:
    """Native code and other programs write to descriptor 1. That becomes stderr, and `sys.stdout` moves."""
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)
