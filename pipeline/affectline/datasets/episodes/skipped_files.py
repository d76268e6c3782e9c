"""Warnings about the transcripts and videos in a folder that give no lines."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from affectline.datasets.episodes.folder import SUBTITLE_FOLDERS, Episode
from affectline.datasets.episodes.lines import EpisodeLines
from affectline.datasets.episodes.meeting_names import is_from_zoom, recording_of
from affectline.datasets.episodes.sidecars import TEXT_SUFFIXES
from affectline.datasets.files import first_few
from affectline.formats.subtitles.tiers import is_tier_file

logger = logging.getLogger(__name__)


def warn_of_unmatched(episodes: Sequence[Episode], unmatched: Sequence[Path], *, is_one_video: bool) -> None:
    # Beside one video that has its words, the other files are taken to be other videos'.
    if is_one_video and any(sidecar.is_read for episode in episodes for sidecar in episode.sidecars):
        return
    folders = {episode.path.parent for episode in episodes}
    near = [
        file
        for file in unmatched
        if is_tier_file(file)
        or file.parent in folders
        or (file.parent.name.lower() in SUBTITLE_FOLDERS and file.parent.parent in folders)
    ]
    if misnamed := [file.name for file in near if file.suffix.lower() in TEXT_SUFFIXES]:
        listed = ", ".join(first_few(misnamed))
        logger.warning("No video is named like %s. Give subtitles the name of their video.", listed)
    if others := [file.name for file in near if file.suffix.lower() not in TEXT_SUFFIXES]:
        logger.warning("%s", other_formats_note(others))


def other_formats_note(names: Sequence[str]) -> str:
    return (
        f"These look like transcripts, and are not read: {', '.join(first_few(names))}. Save one as SRT, "
        "WebVTT, ASS, ELAN or TextGrid under its video's name. Name a table as `labels`, or as a dataset."
    )


def notes_on_camera_views(episodes: Sequence[Episode]) -> list[str]:
    """Returns notes on the recordings that have several videos."""
    notes = []
    if views := [f"{view} (as {episode.name})" for episode in episodes for view in episode.other_views]:
        notes.append(
            f"Videos that show the same recording as another are left out: {', '.join(first_few(views))}. "
            "To use another view, move the one that is read out of the folder."
        )
    meetings = defaultdict(list)
    for episode in episodes:
        if is_from_zoom(episode.stem):
            meetings[episode.path.parent, recording_of(episode.stem)].append(episode.name)
    if repeated := [" and ".join(names) for names in meetings.values() if names[1:]]:
        notes.append(
            f"These show one meeting, so its lines are repeated: {'; '.join(first_few(repeated))}. "
            "Keep one video of each, or the same words may be in training and test."
        )
    return notes


def warn_of_unused_tiers(
    episodes: Sequence[Episode], lines: Mapping[str, EpisodeLines], labels: Collection[Path]
) -> None:
    """Warns of ELAN and Praat files that lost to other subtitles and are not used as labels either."""
    unused = [
        f"{sidecar.name} (for {chosen})"
        for episode in episodes
        if (chosen := lines[episode.name].subtitles)
        for sidecar in episode.sidecars
        if is_tier_file(sidecar.path) and sidecar.name != chosen and sidecar.path not in labels
    ]
    if unused:
        logger.warning(
            "Passed over for other subtitles: %s. Name such a file in `labels` for its labels. For its "
            "lines, set `speech_tiers` or move the other away.",
            ", ".join(first_few(unused)),
        )
