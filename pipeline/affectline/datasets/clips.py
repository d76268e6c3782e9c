"""Finds a benchmark's clips by their names, in whichever container and letter case they come."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from affectline.datasets.files import VIDEO_SUFFIXES
from affectline.features.frames import SOUND_SUFFIXES


def _parts(file: str) -> tuple[str, str]:
    """Returns the stem and suffix. A Path for each of a corpus's files would outlast listing them."""
    stem, dot, ending = file.rpartition(".")
    return stem, dot + ending


class ClipFinder:
    """Finds clips, listing each folder once. Of a clip's files, that with the usual suffix is taken."""

    def __init__(self, usual_suffix: str, *preferred: str) -> None:
        others: Iterable[str] = sorted(SOUND_SUFFIXES) if usual_suffix in SOUND_SUFFIXES else VIDEO_SUFFIXES
        self._usual_suffix = usual_suffix
        self._ranks = {
            suffix: rank for rank, suffix in enumerate(dict.fromkeys([usual_suffix, *preferred, *others]))
        }
        self._folders: dict[tuple[Path, str], dict[str, list[str]]] = {}

    def find(self, folder: Path, name: str) -> Path | None:
        """Returns the clip's file, if any. `name` may begin with folders, and may have its suffix."""
        inner, _, stem = name.rpartition("/")
        files = self._listing(folder, inner)
        if found := files.get(stem.casefold()):
            file = min(found, key=lambda file: (not file.startswith(stem), self._rank(file), file))
        elif stem in files.get(_parts(stem)[0].casefold(), ()):
            file = stem
        else:
            return None
        return folder.joinpath(inner, file)

    def expect(self, folder: Path, name: str) -> Path:
        """Returns the clip's file, or for a missing one its usual path, under which it then fails."""
        return self.find(folder, name) or folder / f"{name}{self._usual_suffix}"

    def names_in(self, folder: Path) -> list[str]:
        """Returns the names of the folder's clips, in lower case."""
        return sorted(self._listing(folder, ""))

    def _rank(self, file: str) -> tuple[int, bool]:
        suffix = _parts(file)[1]
        return self._ranks[suffix.lower()], suffix not in self._ranks

    def _listing(self, folder: Path, inner: str) -> dict[str, list[str]]:
        """Returns the folder's files by their stem in lower case."""
        if (files := self._folders.get((folder, inner))) is None:
            files = self._folders[folder, inner] = defaultdict(list)
            # Each clip then fails by itself, with the cause.
            with (
                suppress(FileNotFoundError, NotADirectoryError, PermissionError, ValueError),
                os.scandir(folder / inner) as entries,
            ):
                for entry in entries:
                    stem, suffix = _parts(entry.name)
                    if suffix.lower() in self._ranks and self._is_clip(entry):
                        files[stem.casefold()].append(entry.name)
        return files

    def _is_clip(self, entry: os.DirEntry[str]) -> bool:
        # git-annex leaves a link for a file that it has not fetched. A video's own sound then still serves.
        is_unfetched = entry.is_symlink() and self._usual_suffix not in SOUND_SUFFIXES
        return not entry.name.startswith(".") and (entry.is_file() or is_unfetched)
