"""Reduces subtitles that give each moment in several languages to one of them."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from affectline.formats.subtitles.captions import Caption

# Of the moments that hold words. Two people seldom speak at once, but many a sentence takes two rows.
_MIN_SHARE_OF_CUES = 0.5
_MIN_SHARE_OF_ROWS = 0.7
_MIN_SHARE_TO_WARN = 0.05
_MAX_PARTS = 8
_MOMENTS_TRIED = 200
# In nats: how much likelier a side must be in its own language than in the other's, and a single text in
# another language than its place suggests.
_MIN_EVIDENCE = 20.0
# The share of moments whose words alone must put the languages in their usual order.
_MIN_AGREEMENT = 0.8
# The share of a style's texts that makes all of them one language.
_MIN_HABIT = 0.9
# The dash that tells one of two speakers, with no second dash after it.
_ONE_TURN = re.compile(r"[-\u2010\u2013\u2014](?!.*[\s.!?\u3002\uff01\uff1f][-\u2010\u2013\u2014]).*")
_REMEDY = "If they are translations, keep one language in the file."


@dataclass(frozen=True, slots=True)
class _Part:
    """One of a moment's texts: a cue, or a row if the moment has one cue."""

    caption: int
    row: int | None
    text: str
    speaker: str


def keep_one_language(
    captions: Sequence[Caption], wanted: str | None, remarks: list[str], usual: str | None = None
) -> tuple[list[Caption], str | None]:
    """Returns the captions without their translations, and the language kept if there were any.

    That is `wanted`, or else `usual`, English or the first. Any doubt is added to `remarks`.
    """
    moments = _moments(captions)
    doubled = [parts for parts in moments if 1 < len(parts) <= _MAX_PARTS]
    in_cues = sum(parts[0].row is None for parts in doubled)
    mixed = sum(_script(parts[0].text) != _script(parts[-1].text) for parts in doubled)
    is_common = max(in_cues, mixed) >= _MIN_SHARE_OF_CUES * len(moments)
    if len(doubled) < 2 or not (is_common or len(doubled) >= _MIN_SHARE_OF_ROWS * len(moments)):
        mixed += sum(len(parts) == 1 and _has_latin_sentence(parts[0].text) for parts in moments)
        if mixed and mixed >= max(min(3, len(moments)), _MIN_SHARE_TO_WARN * len(moments)):
            remarks.append(f"{mixed} of {len(moments)} moments hold two scripts. Both are read. {_REMEDY}")
        return list(captions), None
    size = Counter(map(len, doubled)).most_common(1)[0][0]
    typical = [parts for parts in doubled if len(parts) == size]
    typical = typical[:: 1 + len(typical) // _MOMENTS_TRIED]
    pooled = [_scores(" ".join(parts[at].text for parts in typical)) for at in range(size)]
    order = _languages_in_order(pooled)
    languages = list(dict.fromkeys(order))
    if len(languages) == 1 or not _are_translations(typical, order):
        if len(languages) > 1 or (is_common and len({_best(scores) for scores in pooled}) > 1):
            problem = "most moments hold two texts, which may be two speakers or two languages"
            remarks.append(f"{problem}. Both are read. {_REMEDY}")
        return list(captions), None
    sides = {language: pooled[order.index(language)] for language in languages}
    kept = _side_in(wanted, sides) or _side_in(usual, sides) or _side_in("en", sides) or languages[0]
    if _side_in(wanted, sides):
        name = wanted
    else:
        name = usual if _side_in(usual, sides) else kept
        remedy = f"None seems to be {wanted}, so check `language`" if wanted else "Set `language` to choose"
        remarks.append(f"each moment is given in {' and '.join(languages)}, and {kept} is read. {remedy}.")
    return _keep_language(captions, _assign_languages(captions, moments, order, kept), kept), name


def _moments(captions: Sequence[Caption]) -> list[list[_Part]]:
    """Groups the texts that are shown together, the file's first script first, then by style and place."""
    groups: list[list[int]] = []
    for at, caption in enumerate(captions):
        if any(map(_script, caption.rows)):
            cue, first = caption.cue, captions[groups[-1][0]].cue if groups else None
            shared_ms = min(first.end_ms, cue.end_ms) - cue.start_ms if first else -1
            if first and 2 * shared_ms >= max(first.end_ms - first.start_ms, cue.end_ms - cue.start_ms):
                groups[-1].append(at)
            else:
                groups.append([at])
    styles: dict[str, int] = {}
    for cue in sorted((caption.cue for caption in captions), key=lambda cue: cue.line):
        styles.setdefault(cue.style, len(styles))
    first_script = ""
    moments = []
    for group in groups:
        if len(group) > 1:
            group.sort(key=lambda at: (styles[captions[at].cue.style], captions[at].cue.line))
            parts = [_Part(at, None, " ".join(captions[at].rows), captions[at].voices[-1][0]) for at in group]
        else:
            voices = captions[group[0]].voices
            rows = ((row, speaker) for speaker, text in voices for row in text.split("\n") if row)
            parts = [_Part(group[0], at, *row) for at, row in enumerate(rows)]
        first_script = first_script or _script(parts[0].text)
        moments.append(sorted(parts, key=lambda part: _script(part.text) != first_script))
    return moments


def _has_latin_sentence(text: str) -> bool:
    """Whether a Latin sentence stands beside words in another script."""
    return _script(text) != "LATIN" and bool(re.search(r"[A-Za-z],? [a-z']+,? [a-z]", text))


def _script(text: str) -> str:
    """Returns the text's script, or "". Any script quotes Latin names, so one other letter decides."""
    if text.isascii():
        return "LATIN" if re.search("[A-Za-z]", text) else ""
    scripts = [script for script in map(_script_of_letter, text) if script]
    return next((script for script in scripts if script != "LATIN"), "LATIN" if scripts else "")


@cache
def _script_of_letter(letter: str) -> str:
    plain = unicodedata.normalize("NFKD", letter)[0]
    script = unicodedata.name(plain, " ").split(" ")[0] if plain.isalpha() else ""
    if script.startswith(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC")):
        return "CJK"
    return "" if script == "MODIFIER" else script


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    # Those that `language` can name.
    identifier.set_languages([code for code in identifier.nb_classes if len(code) == 2])
    return identifier


def _scores(text: str) -> dict[str, float]:
    """Returns each language's log-likelihood, the likeliest first and at 0."""
    ranked = _identifier().rank(text)
    return {language: score - ranked[0][1] for language, score in ranked}


def _best(scores: dict[str, float]) -> str:
    return next(iter(scores))


def _languages_in_order(pooled: list[dict[str, float]]) -> list[str]:
    """Returns the language of each place in a moment. One not clearly new has an earlier place's."""
    sides: dict[str, dict[str, float]] = {}
    order = []
    for scores in pooled:
        likeliest = _best(scores)
        alike = (name for name, side in sides.items() if max(side[likeliest], scores[name]) > -_MIN_EVIDENCE)
        order.append(next(alike, likeliest))
        sides.setdefault(order[-1], scores)
    return order


def _are_translations(moments: list[list[_Part]], order: list[str]) -> bool:
    """Whether the texts translate each other, unlike an interpreter's or a mixed conversation's."""
    other = next(at for at, language in enumerate(order) if language != order[0])
    agreeing = 0
    for parts in moments:
        first, second = parts[0], parts[other]
        is_exchange = len(parts) == 2 and all(_ONE_TURN.fullmatch(part.text) for part in parts)
        if not (is_exchange or (first.speaker and second.speaker and first.speaker != second.speaker)):
            odds = [
                scores[order[0]] - scores[order[other]] for scores in map(_scores, (first.text, second.text))
            ]
            agreeing += odds[0] >= odds[1]
    return agreeing >= max(2, _MIN_AGREEMENT * len(moments))


def _side_in(language: str | None, sides: dict[str, dict[str, float]]) -> str | None:
    """Returns the side in or near this language, since a few lines of Norwegian may pass for Danish."""
    code = {"nb": "no"}.get(language or "", language or "")
    nearest = max(sides, key=lambda side: sides[side].get(code, -math.inf))
    scores = sides[nearest]
    return nearest if scores.get(code, -math.inf) > -_MIN_EVIDENCE or code in list(scores)[:3] else None


def _assign_languages(
    captions: Sequence[Caption], moments: list[list[_Part]], order: list[str], kept: str
) -> dict[_Part, str]:
    """Returns each part's language, by its words, its place, and the rest of its style or stretch."""
    languages = {}
    strands = _strands(captions)
    habits: dict[object, Counter[str]] = defaultdict(Counter)
    for parts in moments:
        are_alike = len(parts) > 1 and len({re.sub(r"\W", "", part.text.lower()) for part in parts}) == 1
        for at, part in enumerate(parts):
            scores = dict.fromkeys(order, 0.0) if are_alike else _scores(part.text)
            if len(parts) == 1:
                scores[kept] += _MIN_EVIDENCE
            elif len(parts) == len(order) or at in (0, len(parts) - 1):
                scores[order[at * (len(order) - 1) // (len(parts) - 1)]] += _MIN_EVIDENCE
            languages[part] = max(order, key=scores.__getitem__)
            if len(parts) > 1:
                habits[strands[part.caption]][languages[part]] += 1
    for parts in moments:
        for part in parts:
            habit = habits[strands[part.caption]]
            is_shared = len(parts) == 1 and captions[part.caption].is_repeated
            for usual, count in habit.most_common(1):
                if count >= max(3, _MIN_HABIT * habit.total()) and not is_shared:
                    languages[part] = usual
    return languages


def _strands(captions: Sequence[Caption]) -> dict[int, tuple[str, int]]:
    """Returns each caption's style, and how often the file has gone back in time before it."""
    places = sorted(range(len(captions)), key=lambda at: captions[at].cue.line)
    restarts = 0
    strands = {}
    for before, at in pairwise([places[0], *places]):
        restarts += captions[at].cue.end_ms <= captions[before].cue.start_ms
        strands[at] = captions[at].cue.style, restarts
    return strands


def _keep_language(captions: Sequence[Caption], languages: dict[_Part, str], kept: str) -> list[Caption]:
    others = {(part.caption, part.row) for part, language in languages.items() if language != kept}
    return [
        caption.with_rows("" if (at, row) in others else text for row, text in enumerate(caption.rows))
        for at, caption in enumerate(captions)
        if (at, None) not in others
    ]
