"""`Caption`: a cue without its markup, as rows of words that can be compared and left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from affectline.formats.subtitles.cues import Cue
from affectline.formats.subtitles.markup import split_voices


@dataclass(frozen=True, slots=True)
class Caption:
    """A cue without its markup, as the speaker and text of each voice."""

    cue: Cue
    # (speaker, text) for each voice. The speaker may be empty.
    voices: tuple[tuple[str, str], ...]
    # The file has it more than once, as a bilingual one has a name.
    is_repeated: bool = False

    @property
    def rows(self) -> list[str]:
        return [row for _, text in self.voices for row in text.split("\n") if row]

    def with_rows(self, rows: Iterable[str]) -> "Caption":
        """Returns a copy in which `rows` replace its own one for one. An empty one is left out."""
        given = iter(rows)
        voices = (
            (speaker, "\n".join(filter(None, [next(given) for row in text.split("\n") if row])))
            for speaker, text in self.voices
        )
        return Caption(self.cue, tuple(voices), self.is_repeated)


def captions_of(cues: Sequence[Cue]) -> list[Caption]:
    """Returns the distinct cues as captions, in order of their start and then of the file."""
    # ASS draws an outline or a shadow by repeating the cue on another layer.
    distinct: dict[object, Caption] = {}
    for cue in sorted(cues, key=lambda cue: cue.start_ms):
        voices = tuple(split_voices(cue))
        key = cue.start_ms, cue.end_ms, voices
        distinct[key] = Caption(distinct[key].cue, voices, True) if key in distinct else Caption(cue, voices)
    return list(distinct.values())
