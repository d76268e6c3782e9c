"""The speakers of a meeting's transcript, who go by whatever name they typed."""

import re
from collections import Counter
from collections.abc import Sequence

from affectline.subtitles.captions import Caption

# Zoom's "Lee, Ann (she/her): Hello."
PREFIX = re.compile(r"(?P<name>[^\s:\uff1a(\[][^:\uff1a]{0,99}?) ?(?:: |:$|\uff1a ?)(?P<words>.*)")
_BRACKETS = re.compile(r" ?[(\[]([^()\[\]]*)[)\]]$")
_STAGE_DIRECTION = re.compile(r"V\.?O\.?|O\.[SC]\.|CONT'D")
_MAX_NAME_WORDS = 6

# Google Meet's row "(Ann Lee)" over her words. A row of one hyphen ends them.
_HEADING = re.compile(r"\((.{0,100})\)")
_MIN_HEADED_SHARE = 0.8


def display_names(first_rows: Sequence[str]) -> set[str]:
    """The prefixes that name speakers, given each cue's first row. None unless most cues have one."""
    counts = Counter(prefix["name"] for row in first_rows if (prefix := PREFIX.fullmatch(row)))
    # Captions write names in capitals, and what follows those in brackets is a sound.
    if 2 * sum(count for name, count in counts.items() if _BRACKETS.sub("", name).isupper()) > counts.total():
        return set()
    is_rule = counts.total() == len(first_rows) > len(counts)
    names = {name for name, count in counts.items() if count > 1 or is_rule or not _is_clause(name)}
    if sum(counts[name] for name in names) < max(2, len(first_rows) / 2):
        return set()
    return {name for name in names if not _ends_in_sound(name, counts)}


def _is_clause(prefix: str) -> bool:
    """True for "I told him", and false for "guest two" and "Jan van Dijk"."""
    words = _BRACKETS.sub("", prefix).split()
    is_sentence = words[0][0].isupper() and words[-1].islower()
    return is_sentence or len(words) > _MAX_NAME_WORDS or bool({"!", "?"} & {*prefix})


def _ends_in_sound(name: str, counts: Counter[str]) -> bool:
    """True for "Ann (sighs)", and false for "Ann (Room B)" and "Ann (she/her)"."""
    if not (brackets := _BRACKETS.search(name)):
        return False
    if _STAGE_DIRECTION.fullmatch(brackets[1]) or name[: brackets.start()] in counts:
        return not brackets[1].istitle() and "/" not in brackets[1]
    return brackets[1].islower() and "/" not in brackets[1] and counts[name] == 1


def with_headings_as_voices(captions: Sequence[Caption]) -> list[Caption]:
    """As they are, unless nearly all open with a name in brackets."""
    shown = [rows for caption in captions if (rows := caption.rows)]
    names = [heading[1] for rows in shown if rows[1:] and (heading := _HEADING.fullmatch(rows[0]))]
    # "(sighs)" and "(SIGHS)" stand over words too, but not in cue after cue.
    are_sounds = len(names) < 5 and all(name.islower() or name.isupper() for name in names)
    if are_sounds or len(names) < max(2, _MIN_HEADED_SHARE * len(shown)):
        return list(captions)
    return [Caption(caption.cue, _headed_voices(caption.rows, set(names))) for caption in captions]


def _headed_voices(rows: list[str], names: set[str]) -> tuple[tuple[str, str], ...]:
    voices: list[tuple[str, list[str]]] = [("", [])]
    for above, row in zip(["-", *rows], rows, strict=False):
        if (heading := _HEADING.fullmatch(row)) and (above == "-" or heading[1] in names):
            voices.append((heading[1], []))
        elif row != "-":
            voices[-1][1].append(row)
    return tuple((name, "\n".join(own)) for name, own in voices)
