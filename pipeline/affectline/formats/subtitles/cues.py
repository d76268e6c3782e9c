"""The cue that every subtitle format is read into, the limits on cues, and `SubtitleError`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from affectline.formats.tables.rows import TableError

# An ASS file can carry its fonts, and a cue for each frame of an animated sign.
MAX_SUBTITLE_BYTES = 64 * 2**20
MAX_CUES = 200_000
MAX_CUE_CHARACTERS = 100_000

# Looser than pysubs2's own patterns, which skip a time without hours or a fraction and drop a minus sign.
_TIME = re.compile(r"(-?)(?:(\d{1,4}):)?(\d{1,3}):(\d{1,3})(?:[.,:](\d{1,9}))?")


@dataclass(frozen=True, slots=True)
class Cue:
    """The text that is shown at one time, markup included. A faulty cue may end before it starts."""

    start_ms: int
    end_ms: int
    text: str
    # Counted from 1: the line of a file, or the cue's place in a track.
    line: int
    # In ASS and SSA, braces hold comments as well as tags.
    is_substation: bool = False
    name: str = ""
    style: str = ""


class SubtitleError(TableError):
    """Subtitles cannot be read."""


def check_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            size_bytes = file.seek(0, os.SEEK_END)
    except OSError as error:
        raise SubtitleError(path, f"cannot be opened ({error.strerror}). Check the file.") from error
    if size_bytes > MAX_SUBTITLE_BYTES:
        limit = f"MAX_SUBTITLE_BYTES ({MAX_SUBTITLE_BYTES // 2**20} MiB)"
        raise SubtitleError(path, f"the file is larger than {limit}. Keep only the dialogue.")


def parse_span_ms(path: Path, line: int, start: str, end: str) -> tuple[int, int]:
    return _parse_ms(path, line, start.strip()), _parse_ms(path, line, end.strip())


def _parse_ms(path: Path, line: int, written: str) -> int:
    from pysubs2.time import timestamp_to_ms

    time = _TIME.fullmatch(written)
    # 60 itself is what a program writes when it rounds 59.9996 up.
    if not time or int(time[4]) > 60 or (time[2] and int(time[3]) > 60):
        raise SubtitleError(path, f"'{written[:40]}' is not a time. Write one such as 00:01:02.500.", line)
    sign, hours, minutes, seconds, fraction = time.groups("0")
    return timestamp_to_ms((hours, minutes, seconds, fraction[:3])) * (-1 if sign else 1)
