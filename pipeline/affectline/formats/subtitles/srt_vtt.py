"""Reads SRT and WebVTT, in which a cue is a line of times and then text.

pysubs2 adds whatever it does not take for times to the cue above, comments and whole cues included, and
keeps no line numbers. So the cues are told apart here.
"""

import re
from itertools import groupby, pairwise
from pathlib import Path

from affectline.formats.subtitles.cues import Cue, SubtitleError, parse_span_ms

_STAMP = r"-?\d+:\d[\d:.,]*"
_SETTINGS = r"(?:\s+[\w-]+:\S*)*"
_WEBVTT_TIMES = re.compile(rf"({_STAMP})\s*-->\s*({_STAMP}){_SETTINGS}")
# Editors turn the arrow's hyphens into a dash.
_SRT_TIMES = re.compile(rf"({_STAMP})\s*(?:[-\u2013\u2014][- ]{{0,3}}>|\u2192)\s*({_STAMP}){_SETTINGS}")
_BROKEN_TIMES = re.compile(r"\d:\d\S{0,12}\s*-->|-->\s*-?\d+:\d|^-->$|^\d+:\d\d:\d\d[.,]\d|^\d+:\d\d\.\d{3}")
_NUMBER = re.compile(r"\d{1,9}")
# Webex names the speaker in the cue's identifier.
_NAMING = re.compile(r'\d+ "(.*)"(?: \(-?\d+\))?')
_NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_MAPPED_CLOCK = re.compile(r"X-TIMESTAMP-MAP.*LOCAL:[0:.]*[1-9]")
_EXAMPLE = "such as 00:01:02.500 --> 00:01:04.000"


def read_srt_or_vtt(path: Path, lines: list[str], remarks: list[str], *, is_webvtt: bool) -> list[Cue]:
    """Returns the cues in `lines`, which have no padding. What is odd but readable goes to `remarks`."""
    pattern = _WEBVTT_TIMES if is_webvtt else _SRT_TIMES
    times = {at: match for at, line in enumerate(lines) if (match := pattern.fullmatch(line))}
    if not times and not is_webvtt and any(lines):
        first = next(at for at, line in enumerate(lines) if line)
        at = next((at for at, line in enumerate(lines) if _BROKEN_TIMES.search(line)), first)
        problem = f"no cue has times {_EXAMPLE}. Save the subtitles as SRT, WebVTT or ASS."
        raise SubtitleError(path, problem, at + 1)
    cues = []
    number = 0
    speaker = ""
    for top, bottom in pairwise([-1, *times, len(lines)]):
        body = [at for at in range(top + 1, bottom) if lines[at]]
        name = ""
        if body and bottom in times and _names_next_cue(lines, body, bottom, number, is_webvtt):
            name = lines[body.pop()]
            number = int(name) if _NUMBER.fullmatch(name) else number
        text = _text(path, lines, top, body, remarks, is_webvtt)
        if top in times:
            cues.append(Cue(*parse_span_ms(path, top + 1, *times[top].groups()), text, top + 1, name=speaker))
        speaker = naming[1] if (naming := _NAMING.fullmatch(name)) else ""
    return cues


def _names_next_cue(lines: list[str], body: list[int], bottom: int, number: int, is_webvtt: bool) -> bool:
    """Whether the last line before a cue's times is its number or identifier, rather than text."""
    last = body[-1]
    starts_block = last == 0 or not lines[last - 1]
    if _NUMBER.fullmatch(lines[last]):
        return last == bottom - 1 or (starts_block and int(lines[last]) == number + 1)
    return is_webvtt and starts_block and last == bottom - 1 and not _BROKEN_TIMES.search(lines[last])


def _text(
    path: Path, lines: list[str], top: int, body: list[int], remarks: list[str], is_webvtt: bool
) -> str:
    """Returns the text under the times at `top`, which is -1 for what precedes the first cue."""
    text: list[str] = []
    for _, run in groupby(enumerate(body), lambda entry: entry[1] - entry[0]):
        places = [at for _, at in run]
        block, line = [lines[at] for at in places], places[0] + 1
        is_attached = top >= 0 and places[0] == top + 1
        if is_webvtt and not is_attached and _NOT_A_CUE.match(block[0]):
            if any(map(_MAPPED_CLOCK.match, block)):
                remarks.append(f"line {line}: X-TIMESTAMP-MAP is not applied. Set `offset_s` if need be.")
            continue
        for at in places:
            if _BROKEN_TIMES.search(lines[at]):
                problem = f"'{lines[at][:60]}' is not a start and an end. Write only times, {_EXAMPLE}."
                raise SubtitleError(path, problem, at + 1)
        is_numbered = not is_attached and _NUMBER.fullmatch(block[0])
        # Google Meet leaves a blank row between two speakers.
        if text[-1:] == ["-"] and block[0].startswith("("):
            text += block
        elif is_numbered and text and len(block) == 1 and not any(lines[line:]):
            remarks.append(f"line {line}: the file ends after a cue's number. Check that it is whole.")
        elif (is_numbered and (text or len(block) > 1)) or (is_webvtt and text):
            problem = f"the cue '{' '.join(block)[:40]}' has no times. Add them, {_EXAMPLE}, or remove it."
            raise SubtitleError(path, problem, line)
        elif top >= 0:
            if text:
                remarks.append(f"line {line}: this text has no times, and is read as part of the cue above.")
            text += block
        elif not is_webvtt:
            remarks.append(f"line {line}: this text comes before the first cue, and is left out.")
    return "\n".join(text)
