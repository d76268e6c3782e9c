"""Finds the speakers in a meeting's transcript, who go by whatever name they typed."""

import re
from collections import Counter
from collections.abc import Sequence

from affectline.formats.subtitles.captions import Caption

# Zoom's "Lee, Ann (she/her): Hello."
PREFIX = re.compile(r"(?P<name>[^\s:\uff1a(\[][^:\uff1a]{0,99}?) ?(?:: |:$|\uff1a ?)(?P<words>.*)")
_BRACKETS = re.compile(r" ?[(\[]([^()\[\]]*)[)\]]$")
_STAGE_DIRECTION = re.compile(r"V\.?O\.?|O\.[SC]\.|CONT'D")
_MAX_NAME_WORDS = 6

# Google Meet's row "(Ann Lee)" over her words. A row of one hyphen ends them.
_HEADING = re.compile(r"\((.{0,100})\)")
_MIN_HEADED_SHARE = 0.8
_MIN_REPEATS = 3


def display_names(first_rows: Sequence[str]) -> set[str]:
    """Returns the prefixes of the cues' first rows that name speakers, if most cues have one."""
    counts = Counter(prefix["name"] for row in first_rows if (prefix := PREFIX.fullmatch(row)))
    has_repeats = counts.total() > len(counts)
    is_rule = has_repeats and counts.total() == len(first_rows)
    # Captions write some names, in capitals.
    in_capitals = sum(count for name, count in counts.items() if _BRACKETS.sub("", name).isupper())
    if not is_rule and 2 * in_capitals > counts.total():
        return set()
    # Where no prefix comes again, a short scene's sentences may have a colon by chance.
    max_words = _MAX_NAME_WORDS if has_repeats else _MAX_NAME_WORDS // 2
    names = {
        name for name, count in counts.items() if count > 1 or is_rule or not _is_clause(name, max_words)
    }
    if sum(counts[name] for name in names) < max(2, len(first_rows) / 2):
        return set()
    return {name for name in names if not _ends_in_sound(name, counts)}


def _is_clause(prefix: str, max_words: int) -> bool:
    """Whether a prefix is a clause, as "I told him" is, and "guest two" and "Jan van Dijk" are not."""
    words = _BRACKETS.sub("", prefix).split()
    is_sentence = words[0][0].isupper() and words[-1].islower()
    return is_sentence or len(words) > max_words or bool({"!", "?"} & {*prefix})


def _ends_in_sound(name: str, counts: Counter[str]) -> bool:
    """Whether a sound ends the name, as in "Ann (sighs)" but not "Ann (Room B)" or "Ann (she/her)"."""
    if not (brackets := _BRACKETS.search(name)):
        return False
    if "/" in (aside := brackets[1]):
        return False
    bare = name[: brackets.start()]
    if bare in counts and counts[name] == 1:
        return True
    if _STAGE_DIRECTION.fullmatch(aside) or bare in counts or bare.isupper():
        return not aside.istitle()
    return aside.islower() and counts[name] == 1


def with_headings_as_voices(captions: Sequence[Caption]) -> list[Caption]:
    """Returns the captions with a heading such as "(Ann Lee)" as the speaker, if nearly all have one."""
    shown = [rows for caption in captions if (rows := caption.rows)]
    names = [heading[1] for rows in shown if rows[1:] and (heading := _HEADING.fullmatch(rows[0]))]
    # Sounds such as "(Sighs)" stand over words too, but are not full names, and seldom come again.
    are_names = any(
        count >= _MIN_REPEATS or (" " in name and name.istitle()) for name, count in Counter(names).items()
    )
    if not are_names or len(names) < max(2, _MIN_HEADED_SHARE * len(shown)):
        return list(captions)
    return [Caption(caption.cue, _headed_voices(caption.rows, set(names))) for caption in captions]


def _headed_voices(rows: list[str], names: set[str]) -> tuple[tuple[str, str], ...]:
    voices: list[tuple[str, list[str]]] = [("", [])]
    for above, row in zip(["-", *rows], rows, strict=False):
        if (heading := _HEADING.fullmatch(row)) and (above == "-" or heading[1] in names):
            voices.append((heading[1], []))
        elif row != "-":
            voices[-1][1].append(row)
    return tuple((name, "\n".join(spoken_rows)) for name, spoken_rows in voices)
