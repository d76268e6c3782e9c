"""The videos in a folder, and the subtitle files that belong to each."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from affectline.datasets.files import VIDEO_SUFFIXES, name_within, natural_order, visible_files
from affectline.languages import language_code

# Those that can name speakers come first.
TEXT_SUFFIXES = (".ass", ".ssa", ".vtt", ".srt")
BITMAP_SUFFIXES = (".idx", ".sub", ".sup")
_OTHER_SUFFIXES = (".smi", ".sami", ".ttml", ".dfxp", ".sbv", ".scc", ".stl")

_SUBTITLE_FOLDERS = ("sub", "subs", "subtitle", "subtitles")
_PARTIAL = {"forced", "foreign", "signs", "commentary"}
_FLAGS = {"sdh", "cc", "default", "full", *_PARTIAL}
# As subtitlers write them. In ISO 639, sc is Sardinian.
_CUSTOMARY = dict.fromkeys(("chs", "cht", "sc", "tc", "cn"), "zh") | {"jp": "ja", "pob": "pt"}


@dataclass(frozen=True)
class Sidecar:
    path: Path
    # From the dataset's folder.
    name: str
    language: str | None
    # Meant for signs, foreign speech or a commentary, rather than for the whole dialogue.
    is_partial: bool


@dataclass(frozen=True)
class Episode:
    path: Path
    # From the dataset's folder, with / on every system.
    name: str
    sidecars: list[Sidecar] = field(default_factory=list)


def has_videos(location: Path) -> bool:
    return any(file.suffix.lower() in VIDEO_SUFFIXES for file in visible_files(location))


def find_episodes(location: Path) -> tuple[list[Episode], list[Path]]:
    """The episodes of a folder, or the one that is a file, and the subtitle files that belong to none."""
    top = location if location.is_dir() else location.parent
    files = list(visible_files(top, () if top == location else _SUBTITLE_FOLDERS))
    episodes = []
    by_stem: dict[tuple[Path, str], list[Episode]] = defaultdict(list)
    for file in files:
        if file.suffix.lower() in VIDEO_SUFFIXES:
            episodes.append(Episode(file, name_within(file, top)))
            for stem in (file.stem, file.name):
                by_stem[file.parent, folded(stem)].append(episodes[-1])
    strays = []
    for file in files:
        if file.suffix.lower() in TEXT_SUFFIXES + BITMAP_SUFFIXES + _OTHER_SUFFIXES:
            owners, words = _owners(file, by_stem)
            language = next((_language(word) for word in words if word not in _FLAGS), None)
            for episode in owners:
                episode.sidecars.append(
                    Sidecar(file, name_within(file, top), language, bool(_PARTIAL & {*words}))
                )
            if not owners:
                strays.append(file)
    if top != location:
        return [episode for episode in episodes if episode.path == location], []
    return sorted(episodes, key=lambda episode: natural_order(episode.name)), strays


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _owners(file: Path, by_stem: dict[tuple[Path, str], list[Episode]]) -> tuple[list[Episode], list[str]]:
    """The videos with the longest name that starts this file's, and the words that follow it."""
    folders = [file.parent, *([file.parent.parent] if file.parent.name.lower() in _SUBTITLE_FOLDERS else [])]
    stem = folded(file.stem)
    for end in reversed([*(mark.start() for mark in re.finditer(r"[._ -]", stem)), len(stem)]):
        words = re.findall(r"[^\W_]+", stem[end:])
        # "pilot-2" and "pilot.part2" are the subtitles of other videos than "pilot".
        if words and not (
            words[0] in _FLAGS or _language(words[0]) or (stem[end] == "." and words[0].isalpha())
        ):
            continue
        for folder in folders:
            if owners := by_stem.get((folder, stem[:end])):
                return owners, words
    return [], []


def _language(word: str) -> str | None:
    return _CUSTOMARY.get(word) or language_code(word)
