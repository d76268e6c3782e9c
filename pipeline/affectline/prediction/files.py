"""New files as samples, read as the dataset that the task was trained on would read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from affectline.datasets.contract import Analyse, Dataset
from affectline.datasets.eda_settings import EdaSettings
from affectline.datasets.episodes.dataset import EpisodesDataset, samples_of
from affectline.datasets.episodes.dialogues import with_dialogues
from affectline.datasets.episodes.folder import TEXT_SUFFIXES, Episode, Sidecar
from affectline.datasets.episodes.scripts import ScriptReader
from affectline.datasets.files import VIDEO_SUFFIXES
from affectline.datasets.recordings import RecordingsDataset
from affectline.datasets.roles import one_spelling
from affectline.eda.formats import SUFFIXES as EDA_SUFFIXES
from affectline.errors import AffectlineError, ProjectError
from affectline.features.frames import SOUND_SUFFIXES
from affectline.samples import Sample

_KINDS = {"video": VIDEO_SUFFIXES, "sound": SOUND_SUFFIXES, "subtitles": TEXT_SUFFIXES, "eda": EDA_SUFFIXES}
# What an `episodes` dataset says of episodes in general, and not of its own files.
_GENERAL_KEYS = {"encoding", "dialogue_gap_s", "cut_gap_s"}


class _NoSubtitlesError(Exception):
    pass


def kind_of(path: Path) -> str:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise ProjectError(f"{path} {problem}. Name a video, sound, subtitle or EDA file.")
    for kind, suffixes in _KINDS.items():
        if path.name.lower().endswith(tuple(suffixes)):
            return kind
    raise ProjectError(
        f"{path} is not named like a video, sound, subtitle (SRT, WebVTT, ASS) or EDA file. Convert it, or "
        "correct its extension."
    )


@dataclass(frozen=True)
class FileReader:
    dataset: Dataset
    # Its samples.
    trained_on: Sequence[Sample]
    analyse: Analyse

    def read(self, paths: Sequence[Path]) -> dict[Path, list[Sample]]:
        """A recording that has the name of another file, apart from its extension, belongs to that file."""
        kinds = {path: kind_of(path) for path in paths}
        recordings = [path for path, kind in kinds.items() if kind == "eda"]
        others = {path.stem for path, kind in kinds.items() if kind != "eda"}
        files = {}
        for path, kind in kinds.items():
            if kind != "eda":
                samples = self._samples(path, kind)
                own = [
                    one for other in recordings if other.stem == path.stem for one in self._recordings(other)
                ]
                if len(own) > 1:
                    raise ProjectError(
                        f"{len(own)} recordings have the name of {path}. Give it one at a time."
                    )
                files[path] = self._with_recording(samples, own[0]) if own else samples
            elif path.stem not in others:
                files[path] = self._recordings(path)
        return files

    def _samples(self, path: Path, kind: str) -> list[Sample]:
        language = _agreed([sample.language for sample in self.trained_on])
        is_episodes = isinstance(self.dataset, EpisodesDataset)
        keys = self.dataset.model_dump(include=_GENERAL_KEYS, exclude_none=True) if is_episodes else {}
        episodes = EpisodesDataset(path=str(path.absolute()), **keys).model_copy(
            update={"language": language}
        )

        def analyse(name: str, files: Sequence[Sample]) -> list[dict[str, Any] | AffectlineError]:
            if name == "transcript" and not is_episodes:
                raise _NoSubtitlesError
            return self.analyse(name, [replace(file, language=language) for file in files])

        if kind == "subtitles":
            samples = _lines_of(path.absolute(), episodes, analyse)
        elif kind == "sound":
            samples = [Sample(path.name, audio=path.absolute(), dialogue=path.name)]
        else:
            try:
                samples = episodes.read(Path(), analyse)
            except _NoSubtitlesError:
                samples = []
            samples = samples or [Sample(path.name, path.absolute(), dialogue=path.name)]
        return [replace(sample, language=language) for sample in samples]

    def _recordings(self, path: Path) -> list[Sample]:
        recorded = [sample for sample in self.trained_on if sample.eda]
        keys = {key: _agreed([getattr(own, key) for own in recorded]) for key in EdaSettings.model_fields}
        try:
            samples = RecordingsDataset(path=str(path.absolute()), **keys).read(Path())
        except ProjectError as error:
            column = f" in the column '{keys['eda_column']}'" if keys["eda_column"] else ""
            raise ProjectError(
                f"{path} holds no EDA{column}. Name a recording like the dataset's."
            ) from error
        return [replace(sample, dialogue=sample.id) for sample in samples]

    def _with_recording(self, samples: list[Sample], recording: Sample) -> list[Sample]:
        """The two start together."""
        viewers = self.dataset.viewers if isinstance(self.dataset, EpisodesDataset) else None
        if viewers and samples and samples[0].start_s is not None:
            viewings = {samples[0].extras["episode"] or "": {recording.id: recording}}
            return viewers.samples(samples, viewings, None)
        fields = {key: getattr(recording, key) for key in ("eda", *EdaSettings.model_fields)}
        return [replace(sample, **fields) for sample in samples]


def _lines_of(path: Path, episodes: EpisodesDataset, analyse: Analyse) -> list[Sample]:
    episode = Episode(path, path.name, [Sidecar(path, path.name, None, is_partial=False)])
    script = ScriptReader(analyse, None, episodes.encoding, 0).read([episode])[path.name]
    speakers = one_spelling([line.speaker or "" for line in script.lines])
    lines = [
        replace(line, media=None, speaker=speaker or None)
        for line, speaker in zip(samples_of(episode, script), speakers, strict=True)
    ]
    return with_dialogues(lines, None, episodes.dialogue_gap_s, episodes.cut_gap_s)


def _agreed(values: Sequence[Any]) -> Any:
    """The value that they all have, or else None."""
    return values[0] if len(set(values)) == 1 else None
