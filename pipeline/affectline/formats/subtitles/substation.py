"""Reads SubStation Alpha subtitles: ASS and SSA.

pysubs2 takes every file to have the usual ten fields, and so reads one with another `Format:` line as empty
cues, or not at all. So the fields are told apart here.
"""

from pathlib import Path

from affectline.formats.subtitles.cues import Cue, SubtitleError, parse_span_ms

_NOT_SHOWN = {"comment", "picture", "sound", "movie", "command", "!"}


def read_substation(path: Path, lines: list[str], remarks: list[str]) -> list[Cue]:
    """Returns the cues in `lines`, which have no padding. What is odd but readable goes to `remarks`."""
    from pysubs2.formats.substation import EVENT_FIELDS, SECTION_HEADING

    fields = EVENT_FIELDS["ass"]
    cues = []
    in_events = False
    for number, line in enumerate(lines, 1):
        kind, _, rest = line.partition(":")
        kind = kind.rstrip().lower()
        if kind == "dialogue":
            cues.append(_cue(path, number, fields, rest))
        elif kind == "[events]" or SECTION_HEADING.match(line):
            in_events = kind == "[events]"
        elif in_events and kind == "format":
            fields = [name.strip().replace("actor", "name") for name in rest.lower().split(",")]
            if fields[-1] != "text" or not {"start", "end"} <= set(fields):
                problem = "the Format line must name Start and End, and end with Text. Correct it."
                raise SubtitleError(path, problem, number)
        elif in_events and line and kind not in _NOT_SHOWN and not line.startswith(";"):
            remarks.append(f"line {number}: '{line[:40]}' does not start with Dialogue:, and is left out.")
    return cues


def _cue(path: Path, number: int, fields: list[str], written: str) -> Cue:
    values = written.split(",", len(fields) - 1)
    if len(values) < len(fields):
        problem = f"the cue has {len(values)} of its {len(fields)} fields ({', '.join(fields)}). Complete it."
        raise SubtitleError(path, problem, number)
    event = dict(zip(fields, values, strict=True))
    span_ms = parse_span_ms(path, number, event["start"], event["end"])
    name, style = event.get("name", "").strip(), event.get("style", "").strip()
    return Cue(*span_ms, event["text"], number, is_substation=True, name=name, style=style)
