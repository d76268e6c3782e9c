"""The `episodes` kind of dataset."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from affectline.datasets.contract import Analyse, Dataset, Proposal
from affectline.datasets.episodes.dialogues import pauses_s, with_dialogues
from affectline.datasets.episodes.folder import TEXT_SUFFIXES, Episode, find_episodes, has_videos
from affectline.datasets.episodes.labels import LabelTable, with_labels
from affectline.datasets.episodes.scripts import Script, ScriptReader
from affectline.datasets.episodes.viewers import ViewerTable
from affectline.datasets.files import first_few, identifier, in_real_folder
from affectline.datasets.roles import one_spelling
from affectline.errors import BadInputError, ProjectError, StaleError
from affectline.samples import Sample

_log = logging.getLogger(__name__)


class EpisodesDataset(Dataset):
    """Whole videos, in nested folders, with or without subtitles."""

    kind: Literal["episodes"] = "episodes"
    encoding: str | None = None
    # Added to the subtitles' times.
    offset_s: float = 0.0
    labels: LabelTable | None = None
    viewers: ViewerTable | None = None
    # The pause that ends a dialogue by itself, and the one that does so together with a change of scene.
    dialogue_gap_s: float = Field(default=10.0, gt=0)
    cut_gap_s: float = Field(default=1.5, ge=0)

    usual_features = ("frames", "people", "audio", "text")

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

    def read(self, root: Path, analyse: Analyse | None = None) -> list[Sample]:
        if not self.is_here(root):
            raise ProjectError(f"There is no video at {self.location(root)}. Correct the dataset's `path`.")
        if analyse is None:
            raise StaleError("The lines of episodes are listed by a run. Run `affectline run`.")
        # Before the videos, so that a slip in it costs no transcription.
        labels = self.labels.open(root) if self.labels else None
        episodes, strays = find_episodes(self.location(root))
        names = [episode.name for episode in episodes]
        viewings = self.viewers.viewings(root, names) if self.viewers else {}
        bare = {episode.path.parent for episode in episodes if not episode.sidecars}
        if misnamed := [file.name for file in strays if file.parent in bare]:
            listed = ", ".join(first_few(misnamed))
            _log.warning("No video is named like %s. Give subtitles the name of their video.", listed)
        reader = ScriptReader(analyse, self.language, self.encoding, round(self.offset_s * 1000))
        scripts = reader.read(episodes)
        lines = {episode.name: samples_of(episode, scripts[episode.name]) for episode in episodes}
        cuts = self._cuts(episodes, lines, analyse)
        samples = [
            sample
            for name, own in lines.items()
            for sample in with_dialogues(own, cuts.get(name), self.dialogue_gap_s, self.cut_gap_s)
        ]
        if self.viewers:
            samples = self.viewers.samples(samples, viewings, labels)
        elif labels:
            samples = with_labels(samples, *labels)
        # ANN: in a caption, <v Ann> in the next episode and ann in the labels are one speaker.
        speakers = one_spelling([sample.speaker or "" for sample in samples])
        return [replace(sample, speaker=name or None) for sample, name in zip(samples, speakers, strict=True)]

    def _cuts(
        self, episodes: list[Episode], lines: dict[str, list[Sample]], analyse: Analyse
    ) -> dict[str, dict[str, Any]]:
        """For the episodes that have a pause which a cut would decide."""
        files = [
            Sample(id=episode.name, media=episode.path)
            for episode in episodes
            if any(
                self.cut_gap_s <= pause_s < self.dialogue_gap_s for pause_s in pauses_s(lines[episode.name])
            )
        ]
        rows = {}
        for file, row in zip(files, analyse("cuts", files) if files else [], strict=True):
            if isinstance(row, dict):
                rows[file.id] = row
            elif isinstance(row, BadInputError):
                _log.warning("%s is divided into dialogues by its pauses alone. %s", file.id, row)
        return rows

    @classmethod
    def recognise(cls, path: Path) -> Proposal | None:
        if not has_videos(path := in_real_folder(path)):
            return None
        episodes, strays = find_episodes(path)
        settings = {"kind": "episodes"}
        notes = []
        texts = {
            episode.name: [file for file in episode.sidecars if file.path.suffix.lower() in TEXT_SUFFIXES]
            for episode in episodes
        }
        if bare := [name for name, files in texts.items() if not files]:
            names = ", ".join(first_few(bare))
            notes.append(
                f"No subtitle file for {names}: a text track is read, or else speech is transcribed."
            )
        if strays:
            names = ", ".join(first_few([file.name for file in strays]))
            notes.append(f"Subtitle files that are named after no video beside them are not read: {names}.")
        languages = sorted({file.language for files in texts.values() for file in files if file.language})
        if len(languages) > 1:
            notes.append(f"The subtitles are in {', '.join(languages)}. Set `language` to choose one.")
        elif languages not in ([], ["en"]):
            notes.append(f"The subtitles are in {languages[0]}. Set `language`, or check the text model.")
        if table := LabelTable.found_in(path):
            notes.append(f"To label the lines, set `labels` to the path of {table.name}, and add a task.")
        if table := ViewerTable.found_in(path):
            notes.append(f"To add the viewers' EDA, set `viewers` to the path of {table.name}.")
        name = identifier(path.name if path.is_dir() else path.stem)
        return Proposal(name or "episodes", path, settings, notes=tuple(notes))


def samples_of(episode: Episode, script: Script) -> list[Sample]:
    origin = {
        "episode": episode.name,
        "source": script.source,
        "subtitles": script.subtitles,
        "text_language": script.language,
    }
    if script.fault:
        return [Sample(episode.name, episode.path, group=episode.name, fault=script.fault, extras=origin)]
    samples = []
    starts: Counter[int] = Counter()
    for line in script.lines:
        cue = line.cue
        starts[cue.start_ms] += 1
        # The time as the subtitles give it, so that correcting `offset_s` keeps the labels joined.
        place = f"{cue.start_ms / 1000:.3f}" + (f"#{nth}" if (nth := starts[cue.start_ms]) > 1 else "")
        samples.append(
            Sample(
                id=f"{episode.name}@{place}",
                media=episode.path,
                start_s=max(cue.start_ms + script.offset_ms, 0) / 1000,
                end_s=(cue.end_ms + script.offset_ms) / 1000,
                text=line.text,
                speaker=line.speaker,
                group=episode.name,
                extras=origin | {"sound": line.sound, "style": cue.style or None},
            )
        )
    return samples
