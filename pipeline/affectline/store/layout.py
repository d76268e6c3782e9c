"""Finding a store's own files. `store` can name any folder, so a file's place alone proves nothing."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from affectline.store.keys import KEY_LENGTH
from affectline.store.shelf import KINDS

_KEY = "[0-9a-f]" * KEY_LENGTH
SHELVES = tuple(f"{kind}/*/{_KEY}" for kind in (*KINDS, "catalogues"))
INDEXES = f"index/*/*/{_KEY}.parquet"
MODELS = f"models/{_KEY}"
SCORES = f"scores/{_KEY}.parquet"
HASHES = ("hashes", "model_hashes")
REPLIES = f"replies/{_KEY}"
# These are in a project's own folder.
CHECKPOINTS = f"checkpoints/{_KEY}"
# These are in its `current` folder.
POINTERS = "[!.]*/[!.]*"

TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")
SET_ASIDE = re.compile(r"\..+\.[0-9a-f]{12}\.damaged")


def find(store: Path, *patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in store.glob(pattern))


def walk(folder: Path) -> Iterator[Path]:
    """Every file and folder below this one."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def size_bytes(path: Path) -> int:
    """Of a file, or of all the files in a folder."""
    try:
        if path.is_dir() and not path.is_symlink():
            return sum(map(size_bytes, path.iterdir()))
        return path.lstat().st_size
    except FileNotFoundError:
        return 0
