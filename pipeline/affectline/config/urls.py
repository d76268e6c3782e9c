"""Refusing a URL where a path is wanted. As a path, s3://bucket would be a local folder named `s3:`."""

import os
import re
from pathlib import Path

from affectline.errors import ProjectError

# One slash, because a Path has already lost the second.
_URL = re.compile(r"\s*[A-Za-z][\w+.:@-]+:/")


def refuse_url(subject: str, path: str | os.PathLike[str], root: Path = Path()) -> None:
    """Raises ProjectError if `path`, which would be taken from `root`, is a URL or another host's path."""
    if not _URL.match(text := os.fspath(path)):
        return
    message = (
        f"{subject} cannot be {text!r}: that is a URL, and Affectline works only with paths on this machine. "
        "Name a place on a local disk or a mounted drive."
    )
    if os.path.exists(local := root.absolute() / text):  # noqa: PTH110
        message += (
            f" So far it has meant the local path {local}. "
            "To keep what is there, such as features, give that path, or move it and give its new place."
        )
    raise ProjectError(message)
