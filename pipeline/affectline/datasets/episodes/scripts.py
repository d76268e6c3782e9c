"""Each episode's spoken lines: from a subtitle file, else from a text track, else by transcription."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from affectline.datasets.contract import Analyse
from affectline.datasets.episodes.folder import BITMAP_SUFFIXES, TEXT_SUFFIXES, Episode, Sidecar
from affectline.datasets.files import first_few
from affectline.errors import AbsentModalityError, AffectlineError, ProjectError
from affectline.languages import language_code
from affectline.samples import Sample
from affectline.subtitles.cues import MAX_CUE_CHARACTERS, Cue, SubtitleError
from affectline.subtitles.files import read_cues
from affectline.subtitles.markup import without_drawings
from affectline.subtitles.speech import Line, spoken_lines

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Script:
    # "sidecar", "embedded", "transcript", or "unreadable" for a video that must stand as one failing sample.
    source: str
    lines: Sequence[Line] = ()
    # The subtitle file, or the track.
    subtitles: str | None = None
    language: str | None = None
    offset_ms: int = 0
    # Why it is unreadable.
    fault: str | None = None


class _Track(NamedTuple):
    name: str
    language: str | None
    is_partial: bool
    cues: list[Cue]


@dataclass(frozen=True)
class ScriptReader:
    analyse: Analyse
    language: str | None
    encoding: str | None
    offset_ms: int

    def read(self, episodes: Sequence[Episode]) -> dict[str, Script]:
        """By the episode's name."""
        scripts = {}
        faults = []
        for episode in episodes:
            try:
                if whole := [sidecar for sidecar in self._sidecars(episode) if not sidecar.is_partial]:
                    scripts[episode.name] = self._from_subtitles(episode, whole)
            except SubtitleError as error:
                faults.append(error)
        if faults:
            raise faults[0] if len(faults) == 1 else ProjectError("\n".join(first_few(faults)))
        for name, make in (("subtitle_tracks", self._from_tracks), ("transcript", self._from_transcript)):
            if rest := [episode for episode in episodes if episode.name not in scripts]:
                files = [Sample(id=episode.name, media=episode.path) for episode in rest]
                for episode, row in zip(rest, self.analyse(name, files), strict=True):
                    if (
                        script := _failed(episode, row)
                        if isinstance(row, AffectlineError)
                        else make(episode, row)
                    ):
                        scripts[episode.name] = script
        return scripts

    def _suits(self, language: str | None) -> bool:
        return self.language is None or language in (self.language, None)

    def _sidecars(self, episode: Episode) -> list[Sidecar]:
        """The likeliest first."""

        def rank(sidecar: Sidecar) -> tuple[Any, ...]:
            suffix = TEXT_SUFFIXES.index(sidecar.path.suffix.lower())
            language = sidecar.language
            return language != self.language, language != "en", language or "", len(sidecar.path.stem), suffix

        texts = (sidecar for sidecar in episode.sidecars if sidecar.path.suffix.lower() in TEXT_SUFFIXES)
        return sorted((sidecar for sidecar in texts if self._suits(sidecar.language)), key=rank)

    def _from_tracks(self, episode: Episode, row: dict[str, Any]) -> Script | None:
        tracks = []
        passed_over = []
        for at in sorted(range(len(row["track_index"])), key=lambda at: not row["track_is_default"][at]):
            index, codec, kind = (row[f"track_{column}"][at] for column in ("index", "codec", "kind"))
            name, language = f"track {index}", language_code(row["track_language"][at])
            if kind == "bitmap":
                passed_over.append(f"{name} holds bitmap subtitles ({codec})")
            elif kind != "text":
                passed_over.append(f"{name} ({codec}) is not UTF-8 text")
            elif not self._suits(language):
                passed_over.append(f"{name} is in {language}, not {self.language}")
            elif cues := _track_cues(row, index, codec):
                tracks.append(_Track(name, language, row["track_is_partial"][at], cues))
        tracks.sort(key=lambda track: (track.is_partial, bool(self.language) and not track.language))
        choices: list[Sidecar | _Track] = [*tracks, *self._sidecars(episode)]
        if choices:
            return self._from_subtitles(episode, choices)
        for sidecar in episode.sidecars:
            suffix = sidecar.path.suffix.lower()
            if suffix in TEXT_SUFFIXES:
                passed_over.append(f"{sidecar.name} is in {sidecar.language}, not {self.language}")
            else:
                what = "bitmap subtitles, or text" if suffix in BITMAP_SUFFIXES else "subtitles"
                passed_over.append(f"{sidecar.name} holds {what} in a format that is not read")
        if passed_over:
            remedy = "To use subtitles, put them beside it as SRT, WebVTT or ASS."
            causes = "; ".join(first_few(passed_over))
            _log.warning("%s is read without subtitles: %s. %s", episode.name, causes, remedy)
        return None

    def _from_subtitles(self, episode: Episode, choices: Sequence[Sidecar | _Track]) -> Script:
        chosen = choices[0]
        remarks = []
        if chosen.is_partial:
            remarks.append("these subtitles are marked as forced or partial, so lines may be missing.")
        others = sorted({choice.language for choice in choices if choice.language} - {chosen.language})
        if others and self.language is None:
            remarks.append(f"these are read, not those in {', '.join(others)}. Set `language` to choose.")
        if isinstance(chosen, Sidecar):
            source, path, place, unit = "sidecar", chosen.path, chosen.name, "line"
            cues = read_cues(path, remarks, self.encoding)
        else:
            source, path, place, unit = "embedded", episode.path, f"{episode.name}, {chosen.name}", "cue"
            cues = chosen.cues
        for cue in cues:
            if len(without_drawings(cue)) > MAX_CUE_CHARACTERS:
                problem = f"the cue is longer than MAX_CUE_CHARACTERS ({MAX_CUE_CHARACTERS:,}). Divide it."
                raise SubtitleError(path, problem, cue.line)
        lines = []
        for line in spoken_lines(cues):
            cue = line.cue
            if cue.end_ms + self.offset_ms <= 0:
                remarks.append(f"{unit} {cue.line}: the cue ends before the video starts, and is left out.")
            elif cue.end_ms <= cue.start_ms:
                remarks.append(f"{unit} {cue.line}: the cue lasts no time, and is left out.")
            else:
                lines.append(line)
        if not lines:
            remarks.append("there is no spoken line, so the episode has no samples.")
        for remark in first_few(list(dict.fromkeys(remarks))):
            _log.warning("%s: %s", place, remark)
        return Script(source, lines, chosen.name, chosen.language, self.offset_ms)

    def _from_transcript(self, episode: Episode, row: dict[str, Any]) -> Script:
        segments = zip(row["segment_start_s"], row["segment_end_s"], row["segment_text"], strict=True)
        cues = [
            Cue(round(start_s * 1000), round(end_s * 1000), text.strip(), number)
            for number, (start_s, end_s, text) in enumerate(segments, 1)
        ]
        if not cues:
            _log.warning("%s has no subtitles and no speech was heard, so it has no samples.", episode.name)
        return Script("transcript", [Line(cue, cue.text) for cue in cues], language=row["language"] or None)


def _failed(episode: Episode, error: AffectlineError) -> Script:
    if isinstance(error, AbsentModalityError):
        _log.warning("%s has no text subtitles and no sound, so it has no samples.", episode.name)
        return Script("transcript")
    _log.warning("%s stands as one sample, since its lines cannot be listed. %s", episode.name, error)
    return Script("unreadable", fault=f"its lines cannot be listed. {error}")


def _track_cues(row: dict[str, Any], index: int, codec: str) -> list[Cue]:
    cues: list[Cue] = []
    for track, start_s, end_s, text in zip(
        row["cue_track"], row["cue_start_s"], row["cue_end_s"], row["cue_text"], strict=True
    ):
        if track == index:
            cue = Cue(round(start_s * 1000), round(end_s * 1000), text, len(cues) + 1)
            # Order, layer, style, name, three margins, effect, text.
            if codec in ("ass", "ssa") and len(fields := text.split(",", 8)) == 9:
                name, style = fields[3].strip(), fields[2].strip()
                cue = replace(cue, text=fields[8], is_substation=True, name=name, style=style)
            cues.append(cue)
    return cues
