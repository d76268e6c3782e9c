"""Finds the videos in a folder, and the subtitle and annotation files that belong to each."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from affectline.datasets.episodes.meeting_names import camera_view_rank, is_from_zoom, recording_of, title_of
from affectline.datasets.episodes.sidecars import (
    TEXT_SUFFIXES,
    Sidecar,
    has_only_tags,
    is_subtitles,
    is_written_transcript,
    normalise_name,
)
from affectline.datasets.files import VIDEO_SUFFIXES, natural_order, relative_name, visible_files
from affectline.formats.subtitles.cues import SubtitleError
from affectline.formats.subtitles.elan import linked_media
from affectline.formats.subtitles.tiers import is_tier_file

SUBTITLE_FOLDERS = ("sub", "subs", "subtitle", "subtitles")


@dataclass(frozen=True, eq=False)
class Episode:
    """One video, with the files that hold its words."""

    path: Path
    # From the dataset's folder, with / on every system.
    name: str
    sidecars: list[Sidecar] = field(default_factory=list)
    # The names of further videos of the same recording, which would give its lines again.
    other_views: list[str] = field(default_factory=list)

    @property
    def stem(self) -> str:
        return normalise_name(self.path.stem)


# (folder, folded stem) -> videos
_ByStem = Mapping[tuple[Path, str], list[Episode]]


def has_videos(location: Path) -> bool:
    return any(file.suffix.lower() in VIDEO_SUFFIXES for file in visible_files(location))


def find_episodes(location: Path) -> tuple[list[Episode], list[Path]]:
    """Returns the episodes of a folder, or the one that is a file, and the transcripts of no episode."""
    top = location if location.is_dir() else location.parent
    files = list(visible_files(top, () if top == location else SUBTITLE_FOLDERS))
    episodes = [
        Episode(file, relative_name(file, top)) for file in files if file.suffix.lower() in VIDEO_SUFFIXES
    ]
    by_stem: dict[tuple[Path, str], list[Episode]] = defaultdict(list)
    for episode in episodes:
        for stem in (episode.path.stem, episode.path.name):
            by_stem[episode.path.parent, normalise_name(stem)].append(episode)
    unowned = []
    for file in files:
        stem = normalise_name(file.stem)
        if is_subtitles(file) or is_written_transcript(file, has_videos_name=(file.parent, stem) in by_stem):
            owners, tags = _owners(file, stem, by_stem)
            for episode in owners:
                episode.sidecars.append(Sidecar.tagged(file, relative_name(file, top), tags))
            if not owners or is_from_zoom(stem):
                unowned.append(file)
    repeats = _pair_by_other_means(unowned, episodes, top)
    paired = {sidecar.path for episode in episodes for sidecar in episode.sidecars}
    unmatched = [file for file in unowned if file not in paired]
    if top != location:
        return [
            replace(episode, other_views=[]) for episode in episodes if episode.path == location
        ], unmatched
    kept = (episode for episode in episodes if episode not in repeats)
    return sorted(kept, key=lambda episode: natural_order(episode.name)), unmatched


class AnnotatedVideos:
    """Finds an ELAN or Praat file's videos, which may lie in another folder and have another name."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._by_path = {episode.path: episode for episode in episodes}
        self._by_stem: dict[str, list[Episode]] = defaultdict(list)
        for episode in episodes:
            self._by_stem[episode.stem].append(episode)

    def of(self, file: Path) -> list[Episode]:
        """Returns the episodes that the file links to, or else the only one of its name."""
        links = []
        # A file that cannot be parsed is reported when it is read, or as one that is not.
        with suppress(SubtitleError):
            links = linked_media(file) if file.suffix.lower() == ".eaf" else []
        found = (self._at(file.parent, link) for link in links)
        linked = list(dict.fromkeys(filter(None, found)))
        return linked or list(filter(None, [self._at(file.parent, file.name)]))

    def _at(self, folder: Path, link: str) -> Episode | None:
        if episode := self._by_path.get(Path(os.path.normpath(folder / link))):
            return episode
        namesakes = self._by_stem.get(normalise_name(PurePosixPath(link).stem), [])
        return namesakes[0] if len(namesakes) == 1 else None


def _pair_by_other_means(files: Sequence[Path], episodes: Sequence[Episode], top: Path) -> set[Episode]:
    """Gives each file to the videos of its meeting or its links. Returns the videos that only repeat one."""
    with_subtitles = {episode for episode in episodes if any(sidecar.is_read for sidecar in episode.sidecars)}
    annotated, meetings = AnnotatedVideos(episodes), _by_meeting(episodes)
    repeats = set()
    # Zoom's live captions give way to its transcript.
    live = {
        file.with_name(file.name.replace(".transcript.", ".cc."))
        for file in files
        if ".transcript." in file.name
    }
    for file in files:
        stem = normalise_name(file.stem)
        if is_tier_file(file):
            views, tags = annotated.of(file), ""
            takers = views
        elif file.suffix.lower() in TEXT_SUFFIXES and file not in live:
            views, tags = _owners(file, recording_of(stem), meetings)
            views = sorted(views, key=lambda view: (view not in with_subtitles, camera_view_rank(view.stem)))
            # A recording that was trimmed in Zoom has other times.
            takers = [view for view in views if view not in with_subtitles and "cutfile" not in tags]
        else:
            continue
        for episode in takers:
            episode.sidecars.append(Sidecar.tagged(file, relative_name(file, top), tags))
        for episode in takers:
            if episode is not views[0] and episode not in with_subtitles and episode not in repeats:
                repeats.add(episode)
                views[0].other_views.append(episode.name)
    return repeats


def _by_meeting(episodes: Sequence[Episode]) -> _ByStem:
    """Indexes videos by each name that means one recording of their folder. "" is the folder's own."""
    recordings: dict[tuple[Path, str], dict[str, list[Episode]]] = defaultdict(lambda: defaultdict(list))
    for episode in episodes:
        recording = recording_of(episode.stem)
        for name in {recording, title_of(recording), ""}:
            recordings[episode.path.parent, name][recording].append(episode)
    return {
        key: views
        for key, by_recording in recordings.items()
        if len(by_recording) == 1
        for views in by_recording.values()
    }


def _owners(file: Path, stem: str, by_stem: _ByStem) -> tuple[list[Episode], str]:
    """Returns the videos with the longest name that starts the stem, and what follows that name."""
    folders = [file.parent, *([file.parent.parent] if file.parent.name.lower() in SUBTITLE_FOLDERS else [])]
    for end in reversed([*(mark.start() for mark in re.finditer(r"(?<=.)[._ -]", stem)), len(stem)]):
        for folder in folders:
            if (owners := by_stem.get((folder, stem[:end]))) and has_only_tags(stem[end:]):
                return owners, stem[end:]
    return [], ""
