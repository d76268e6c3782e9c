"""Checks for labels on which a score would mislead, with the warnings to show."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from affectline.scoring.labels import SENTIMENTS, class_name, polarity, sentiment, words
from affectline.scoring.spellings import base_form, classes_in, synonyms_among
from affectline.settings import LabelKind

# Above this share of one class, accuracy and weighted F1 say little more than the share does.
MAX_CLASS_SHARE = 0.95
# Whole numbers that do not count up from 0 are class codes up to this many, as RAVDESS's 1 to 8 are.
MAX_CODES = 8
# A rating further than this many times the span of the middle 80% beyond it may be a code, such as 999.
MAX_RATING_SPANS = 10
_SHOWN, _LETTERS_SHOWN = 5, 40
_RATED = re.compile(r"valence|arousal|dominance|activation|liking|rating|intensity|score", re.IGNORECASE)


def format_counts(counts: Mapping[str, int]) -> str:
    """Returns the commonest few as text, as in "'calm' (24), 'shy' (3)"."""
    shown = [f"{name[:_LETTERS_SHOWN]!r} ({count:,})" for name, count in Counter(counts).most_common(_SHOWN)]
    return ", ".join(shown) + f" and {len(counts) - _SHOWN:,} more" * (len(counts) > _SHOWN)


def imbalance_warnings(gold: Sequence[str], head: LabelKind) -> Iterator[str]:
    """Yields a warning if one answer is right for all of the gold labels, or for nearly all."""
    if head == "sentiment":
        sides = Counter(side for side in map(polarity, gold) if side and side != "neutral")
        if not sides:
            yield "Every gold label is zero or neutral, so there is no sign to score."
        elif len(sides) == 1:
            yield (
                f"Every gold label that is not zero is {next(iter(sides))}, and only the sign is scored, so "
                "the score says nothing. Subtract the middle of the scale from the ratings."
            )
    else:
        sides = Counter(", ".join(sorted(classes_in(label, head))) for label in gold)
        if len(sides) == 1:
            yield (
                f"The gold has only one class, {format_counts(sides)}, so always answering it "
                "would score 100."
            )
    if len(sides) > 1 and (share := max(sides.values()) / sides.total()) > MAX_CLASS_SHARE:
        yield (
            f"Always answering {sides.most_common(1)[0][0][:_LETTERS_SHOWN]!r} would be right for "
            f"{share:.1%} of the gold, so a high score says little. Go by UAR or macro F1."
        )


def non_class_warnings(labels: Sequence[str], head: LabelKind, column: str = "") -> Iterator[str]:
    """Yields warnings if labels that are taken for classes look like ratings, lists, ids or free text."""
    if head == "sentiment":
        return
    distinct = set(labels)
    counts = Counter(name for label in labels for name in classes_in(label, head))
    numbers = _numbers(distinct)
    if are_ratings(numbers, column):
        yield (
            f"The labels look like ratings ({len(numbers):,} numbers from {min(numbers):g} to "
            f"{max(numbers):g}) and are taken for classes, so a near miss is as wrong as any other. Divide "
            "them into named classes, or score them as a regression (`head` in a task, `ccc` for a table)."
        )
    elif head == "single" and not numbers and (lists := _lists(counts)):
        yield (
            "Labels that list several classes are each taken for one more class: "
            f'{format_counts(lists)}. Use the "multi" head and the `map` metric.'
        )
    if 2 * (lone := sum(count == 1 for count in counts.values())) > len(counts) > 2:
        yield (
            f"{lone:,} of the {len(counts):,} classes have only one sample, so the score says little. Check "
            "that the label is a column of classes."
        )


def rating_warnings(gold: Sequence[float]) -> Iterator[str]:
    """Yields a warning if one target's gold ratings are all the same, or some lie far off the scale."""
    if len(set(gold)) == 1:
        yield f"Every gold rating is {gold[0]:g}, so a correlation with them says nothing."
        return
    ratings, is_far = np.array(gold), np.zeros(len(gold), bool)
    # A code is the lowest or the highest value, and may be in any share of the rows.
    for end in (ratings.min(), ratings.max()):
        low, high = np.percentile(ratings[ratings != end], (10, 90), method="nearest")
        if reach := MAX_RATING_SPANS * (high - low):
            is_far |= (ratings < low - reach) | (ratings > high + reach)
    if is_far.any():
        low, high = np.percentile(ratings[~is_far], (10, 90), method="nearest")
        far = Counter(f"{rating:g}" for rating in ratings[is_far])
        yield (
            f"Most ratings lie from {low:g} to {high:g}, and these far outside: {format_counts(far)}. If "
            "they stand for a missing rating, leave those cells empty."
        )


def synonym_warnings(labels: Collection[str], head: LabelKind, owner: str) -> Iterator[str]:
    """Yields a warning for synonyms among one table's classes, which may come from two corpora."""
    for names in synonyms_among(labels) if head == "single" else ():
        yield (
            f"{owner} has both {' and '.join(map(repr, names))}, so they stay different classes. "
            "Write one if they mean the same."
        )


def are_class_codes(labels: Collection[str], column: str = "") -> bool:
    """Whether the labels are more than two numbers that pass for classes. A short scale does too."""
    return len(numbers := _numbers(labels)) > 2 and not are_ratings(numbers, column)


def _numbers(labels: Collection[str]) -> set[float]:
    """Returns the labels' values as numbers, or none if most are words."""
    values = [sentiment(label) for label in labels if base_form(label) not in SENTIMENTS]
    numbers = {value for value in values if value is not None}
    return numbers if 2 * (len(values) - values.count(None)) > len(labels) else set()


def are_ratings(numbers: set[float], column: str) -> bool:
    """Whether a column's distinct numbers look like ratings, and not like class codes."""
    if len(numbers) <= 2 or numbers == {-1, 0, 1}:
        return False
    # -1 is a usual code for "other".
    if min(numbers) < -1 or not all(map(float.is_integer, numbers)):
        return True
    counts_up = min(numbers) <= 0 and max(numbers) - min(numbers) + 1 == len(numbers)
    return (len(numbers) > MAX_CODES and not counts_up) or (len(numbers) > 3 and bool(_RATED.search(column)))


def _lists(counts: Mapping[str, int]) -> dict[str, int]:
    """Returns the labels with several words, of which one also occurs in another label."""
    parts = {label: words(class_name(label)) for label in counts}
    uses = Counter(word for listed in parts.values() for word in listed)
    return {
        label: counts[label]
        for label, listed in parts.items()
        if listed[1:] and max(map(uses.__getitem__, listed)) > 1
    }
