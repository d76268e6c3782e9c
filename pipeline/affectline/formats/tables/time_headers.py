"""Reads the role and the unit of a time column from a header such as 'Begin Time - msec' or 'onset_ms'."""

import re
from typing import Literal

from affectline.formats.tables.table import normalise_header

# PAL and NTSC are timecodes at the frame rates of those standards.
TimeUnit = Literal["s", "ms", "us", "min", "frames", "pal", "ntsc"]

_UNITS: dict[TimeUnit, str] = {
    # ELAN writes seconds as ss.msec, and clock times as hh:mm:ss.ms.
    "s": "(?:h?h_?)?(?:mm?_?)?ss(?:_?(?:ms|msec|mmm|sss))?|(?:min_)?(?:s|secs?|seconds?)(?:_ms)?|sek|秒",
    "ms": "ms|msecs?|millis|millisec(?:ond)?s?|毫秒",
    "us": "[uµμ]s|[uµμ]secs?|microsec(?:ond)?s?",
    "min": "mins?|minutes?",
    "frames": "frames?(?:_(?:no|number|index|idx))?|samples?",
    "pal": "pal",
    "ntsc": "ntsc",
}
_TIME = "time|times|timestamp|timecode|tc|t|ts|zeit|时间|時間"
_ROLES = {
    "start_s": "starts?|begin|beginning|onset|tmin|beginn|anfangs?|d[eé]but|inicio|开始|開始",
    "end_s": "ends?|stop|finish|offset|tmax|ende|fin|结束|結束|終了",
    "duration_s": "duration|dur|dauer|dur[eé]e|时长",
}
# Alone, these may as well be who speaks to whom, or a count of words.
_VAGUE_ROLES = {"start_s": "from|in", "end_s": "to|out", "duration_s": "length"}
_OTHER_TIMES = "span|interval|started|ended|[se]time|tiempo|temps|время|начало|конец"
_SUBJECT = "clip|segment|seg|utterance|utt|turn|video|audio|speech|event|scene"
_ELAN = re.compile(r"(?:begin_time|end_time|duration)_(?:hh_mm_ss_ms|ss_msec|msec|pal|ntsc)")


def unit_of(header: str) -> TimeUnit | None:
    """Returns the unit that a header states."""
    return _without_unit(header)[1]


def role_of(header: str) -> str | None:
    """Returns start_s, end_s or duration_s if the header names that and nothing else."""
    name, unit = _without_unit(header)
    name = name.replace("_", "")
    for role, words in _ROLES.items():
        if unit or not re.fullmatch(_VAGUE_ROLES[role], name):
            words += f"|{_VAGUE_ROLES[role]}"
        if re.fullmatch(f"(?:{_SUBJECT})?(?:{_TIME})?(?:{words})(?:{_TIME}|point)?", name):
            return role
    return None


def mentions_time(header: str) -> bool:
    """Whether a header speaks of time, even if like 'reaction time' or 'stimulus_onset' it has no role."""
    name, unit = _without_unit(header)
    words = "|".join((_TIME.replace("|times|", "|"), *_ROLES.values(), _OTHER_TIMES))
    is_timed = unit in ("s", "ms", "pal", "ntsc") or normalise_header(header) in ("frame", "frames")
    return bool(
        is_timed or role_of(header) or re.search(f"(?:^|_)(?:{words})\\d?(?:_|$)|\\w{{3}}time$", name)
    )


def is_elan_header(header: str) -> bool:
    return bool(_ELAN.fullmatch(normalise_header(header)))


def _without_unit(header: str) -> tuple[str, TimeUnit | None]:
    key = normalise_header(
        re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=start)(?=ms$|sec)|(?<=end)(?=ms$|sec)", "_", header)
    )
    # A minimum, not minutes.
    key = re.sub(r"^(?:t|time)_(min|max)", r"t\1", key)
    for unit, spellings in _UNITS.items():
        if found := re.fullmatch(f"(.+?)(?:_in)?_(?:{spellings})|(?:{spellings})", key):
            return found[1] or "", unit
    for unit in ("ms", "frames"):
        if found := re.fullmatch(f"(?:{_UNITS[unit]})_(.+)", key):
            return found[1], unit if role_of(found[1]) else None
    return key, None
