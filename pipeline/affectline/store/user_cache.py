"""The folder for what Affectline caches outside any project."""

import os
from pathlib import Path


def user_cache_folder() -> Path:
    """Returns `affectline` in $XDG_CACHE_HOME, or else in ~/.cache. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "affectline"
