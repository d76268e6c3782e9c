"""The `episodes` kind of dataset."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from affectline.datasets.contract import Dataset, Proposal, ScanFiles
from affectline.datasets.episodes.dialogues import pauses_s, with_dialogues
from affectline.datasets.episodes.folder import Episode, find_episodes, has_videos
from affectline.datasets.episodes.labels import Labels, LabelTable, with_labels
from affectline.datasets.episodes.lines import EpisodeLines, LineReader, failed_episode, log_remarks
from affectline.datasets.episodes.proposal import propose_episodes
from affectline.datasets.episodes.sidecars import TEXT_SUFFIXES
from affectline.datasets.episodes.skipped_files import (
    notes_on_camera_views,
    warn_of_unmatched,
    warn_of_unused_tiers,
)
from affectline.datasets.episodes.tier_labels import annotation_files, with_tier_labels
from affectline.datasets.episodes.viewers import ViewerTable, Viewings
from affectline.datasets.files import resolve_folders
from affectline.datasets.roles import unify_spellings
from affectline.errors import BadInputError, ProjectError, StaleError
from affectline.formats.subtitles.cues import SubtitleError
from affectline.formats.subtitles.tiers import is_tier_file
from affectline.python_gc import python_gc_paused
from affectline.samples import Sample

logger = logging.getLogger(__name__)


class EpisodesDataset(Dataset):
    """Whole videos, in nested folders, with or without subtitles."""

    kind: Literal["episodes"] = "episodes"
    encoding: str | None = None
    # Added to the subtitles' times.
    offset_s: float = 0.0
    # The tiers of ELAN and Praat files that hold speech, with * for any letters. None is a guess.
    speech_tiers: tuple[str, ...] | None = None
    # A table, an ELAN or Praat file, or a folder of those.
    labels: LabelTable | None = None
    viewers: ViewerTable | None = None
    # The pause that ends a dialogue by itself, and the one that does so together with a change of scene.
    dialogue_gap_s: float = Field(default=10.0, gt=0)
    cut_gap_s: float = Field(default=1.5, ge=0)

    usual_features = ("frames", "people", "audio", "text")
    may_transcribe = True
    reads_whole_folder = True

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"'{name}' is not an encoding. Write one such as cp1251 or gbk.") from None
        return name

    @model_validator(mode="before")
    @classmethod
    def _eda_with_viewers(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("viewers"):
            return {"features": (*(cls.usual_features or ()), "eda")} | given
        return given

    def is_here(self, root: Path) -> bool:
        return has_videos(self.location(root))

    def watched_paths(self, root: Path) -> list[Path]:
        paths = []
        # `labels` may be a folder. A path with an unknown ~user is for the run to report.
        if self.labels and self.labels.path:
            with suppress(RuntimeError):
                paths.append(root / Path(self.labels.path).expanduser())
        # A meeting's transcript is not named after its video.
        if (video := self.location(root)).is_file():
            paths += [file for file in video.parent.iterdir() if file.suffix.lower() in TEXT_SUFFIXES]
        return paths

    def read(self, root: Path, scan_files: ScanFiles | None = None) -> list[Sample]:
        if not self.is_here(root):
            raise ProjectError(f"There is no video at {self.location(root)}. Correct the dataset's `path`.")
        if scan_files is None:
            raise StaleError("The lines of episodes are listed by a run. Run `affectline run`.")
        episodes = self._episodes(root)
        # Before the videos, so that a slip in them costs no transcription.
        labels, annotations = None, {}
        if self.labels and ((place := self.labels.location(root)).is_dir() or is_tier_file(place)):
            annotations = annotation_files(place, episodes)
        elif self.labels:
            labels = self.labels.read(root, self.language)
        names = [episode.name for episode in episodes]
        viewings = self.viewers.viewings(root, names, self.language) if self.viewers else {}
        lines = self._lines(episodes, annotations, scan_files)
        return self._samples(lines, self._cuts(episodes, lines, scan_files), labels, viewings)

    @python_gc_paused()
    def _samples(
        self,
        lines: dict[str, list[Sample]],
        cuts: dict[str, dict[str, Any]],
        labels: Labels | None,
        viewings: Viewings,
    ) -> list[Sample]:
        samples = [
            sample
            for name, episode_lines in lines.items()
            for sample in with_dialogues(episode_lines, cuts.get(name), self.dialogue_gap_s, self.cut_gap_s)
        ]
        if self.viewers:
            samples = self.viewers.samples(samples, viewings, labels)
        elif labels:
            samples = with_labels(samples, labels)
        # ANN: in a caption, <v Ann> in the next episode and ann in the labels are one speaker.
        speakers = unify_spellings([sample.speaker or "" for sample in samples])
        return [replace(sample, speaker=name or None) for sample, name in zip(samples, speakers, strict=True)]

    def _episodes(self, root: Path) -> list[Episode]:
        episodes, unmatched = find_episodes(self.location(root))
        # A table of labels may be named like a transcript.
        tables = {table.location(root) for table in (self.labels, self.viewers) if table}
        for episode in episodes:
            episode.sidecars[:] = [
                sidecar for sidecar in episode.sidecars if sidecar.is_read or sidecar.path not in tables
            ]
        unmatched = [file for file in unmatched if file not in tables]
        warn_of_unmatched(episodes, unmatched, is_one_video=self.location(root).is_file())
        for note in notes_on_camera_views(episodes):
            logger.warning("%s", note)
        return episodes

    def _lines(
        self, episodes: list[Episode], annotations: dict[Episode, list[Path]], scan_files: ScanFiles
    ) -> dict[str, list[Sample]]:
        """Returns each episode's lines by its name, with the labels from ELAN and Praat files."""
        files = {file for annotating in annotations.values() for file in annotating}
        offset_ms = round(self.offset_s * 1000)
        reader = LineReader(scan_files, self.language, self.encoding, offset_ms, self.speech_tiers, files)
        spoken = reader.read(episodes)
        warn_of_unused_tiers(episodes, spoken, files)
        return {
            episode.name: _with_tiers(episode, spoken[episode.name], annotations.get(episode, []), reader)
            for episode in episodes
        }

    def _cuts(
        self, episodes: list[Episode], lines: dict[str, list[Sample]], scan_files: ScanFiles
    ) -> dict[str, dict[str, Any]]:
        """Returns the shot cuts of the episodes that have a pause which a cut would decide."""
        files = [
            Sample(id=episode.name, media=episode.path)
            for episode in episodes
            if any(
                self.cut_gap_s <= pause_s < self.dialogue_gap_s for pause_s in pauses_s(lines[episode.name])
            )
        ]
        rows = {}
        for file, row in zip(files, scan_files("cuts", files) if files else [], strict=True):
            if isinstance(row, dict):
                rows[file.id] = row
            elif isinstance(row, BadInputError):
                logger.warning("%s is divided into dialogues by its pauses alone. %s", file.id, row)
        return rows

    @classmethod
    def recognise(cls, path: Path) -> Proposal | None:
        return propose_episodes(resolve_folders(path))


@python_gc_paused()
def _with_tiers(
    episode: Episode, spoken: EpisodeLines, files: list[Path], reader: LineReader
) -> list[Sample]:
    """Returns the episode's lines, with the labels of their own file and of the ELAN and Praat `files`."""
    lines = samples_of(episode, spoken)
    if spoken.fault:
        return lines
    lines = with_tier_labels(lines, spoken.labels, spoken.subtitles or "", spoken.offset_ms)
    source_files = [sidecar.path for sidecar in episode.sidecars if sidecar.name == spoken.subtitles]
    others = [file for file in files if file not in source_files]
    tiers = []
    for file in others:
        remarks: list[str] = []
        try:
            found = reader.tiers(file, episode, remarks).labels
        except SubtitleError as error:
            return samples_of(episode, failed_episode(episode, error))
        if not found:
            remarks.append("no tier holds labels. Check `speech_tiers`.")
        log_remarks(file.name, remarks)
        tiers += found
    return with_tier_labels(lines, tiers, ", ".join(file.name for file in others))


def samples_of(episode: Episode, spoken: EpisodeLines) -> list[Sample]:
    """Returns a sample for each of the episode's lines, or one failing sample if it is unreadable."""
    origin = {
        "episode": episode.name,
        "source": spoken.source,
        "subtitles": spoken.subtitles,
        "text_language": spoken.language,
    }
    if spoken.fault:
        return [Sample(episode.name, episode.path, group=episode.name, fault=spoken.fault, extras=origin)]
    samples = []
    starts: Counter[int] = Counter()
    for line in spoken.lines:
        cue = line.cue
        starts[cue.start_ms] += 1
        # The time as the subtitles give it, so that correcting `offset_s` keeps the labels joined.
        place = f"{cue.start_ms / 1000:.3f}" + (f"#{nth}" if (nth := starts[cue.start_ms]) > 1 else "")
        samples.append(
            Sample(
                id=f"{episode.name}@{place}",
                media=episode.path,
                start_s=max(cue.start_ms + spoken.offset_ms, 0) / 1000,
                end_s=(cue.end_ms + spoken.offset_ms) / 1000,
                text=line.text,
                speaker=line.speaker,
                group=episode.name,
                extras=origin | {"sound": line.sound, "style": cue.style or None},
            )
        )
    return samples
