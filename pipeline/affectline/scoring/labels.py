"""What a label's text means: a list of words, a sentiment, or one side of a binary choice."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from affectline.errors import ProjectError
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import Table

SENTIMENTS = {"negative": -1.0, "neutral": 0.0, "positive": 1.0, "neg": -1.0, "neu": 0.0, "pos": 1.0}
HIGH = ("high", "positive", "pos", "1", "true", "yes")
LOW = ("low", "negative", "neg", "0", "-1", "false", "no")
# More than this is a column of ids or of continuous ratings.
MAX_TRAINED_CLASSES = 200
# A generative model is offered at most this many words to choose from. More are an open vocabulary.
MAX_OFFERED = 40

_BETWEEN_WORDS = re.compile(r"""[,;'"\[\]]""")
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


def normalise_label(label: str) -> str:
    """Returns the label without the differences of typing: letter case, spacing and Unicode's forms."""
    return " ".join(unicodedata.normalize("NFKC", label).lower().split())


def class_name(label: str) -> str:
    """Returns a single label in the form that is compared: 'Joy ' is 'joy', and the class id 1.0 is 1."""
    name = normalise_label(label)
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def unpunctuated(label: str) -> str:
    """Strips final punctuation. Not for comparing labels: the suites' scripts tell 'happy.' from 'happy'."""
    return label.rstrip(" .,;:!?\u3002") or label


def checked_classes(table: Table, rows: Sequence[Sequence[str]]) -> set[str]:
    """Returns the classes in a table's rows. Raises TableError if punctuation has made one into two."""
    if problem := find_punctuation_variant(rows):
        raise TableError(table.path, problem[1], table.lines[problem[0]])
    return {name for names in rows for name in names}


def find_punctuation_variant(rows: Sequence[Sequence[str]]) -> tuple[int, str] | None:
    """Returns the first row in which stray punctuation has made one class into two, with a message."""
    counts = Counter(name for names in rows for name in names)
    usual = {unpunctuated(name): name for name in sorted(counts, key=lambda name: (counts[name], -len(name)))}
    for at, names in enumerate(rows):
        for name in names:
            if (other := usual[unpunctuated(name)]) != name:
                return at, f"'{name}' and '{other}' would be two classes. Write one."
    return None


def words(label: str) -> list[str]:
    """Returns the distinct words of `calm, proud`, `calm; proud` or `['calm', 'proud']`, in lower case."""
    return list(dict.fromkeys(filter(None, map(str.strip, _BETWEEN_WORDS.split(normalise_label(label))))))


def sentiment(label: str) -> float | None:
    """Returns the label's number, or -1, 0 or 1 for negative, neutral or positive, or else None."""
    text = normalise_label(label).replace("\u2212", "-")
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
        return number
    return SENTIMENTS.get(text)


def require_sentiment(label: str) -> float:
    if (value := sentiment(label)) is None:
        raise ProjectError(
            f"'{label}' is not a sentiment. Use numbers, or negative, neutral and positive; or remove `head`."
        )
    return value


def require_class_count(count: int) -> None:
    if not 2 <= count <= MAX_TRAINED_CLASSES:
        raise ProjectError(
            f"The label has {count:,} distinct values to train on, and a classifier needs "
            f"2 to {MAX_TRAINED_CLASSES}. Name a column of classes in `label`."
        )


def polarity(label: str) -> str | None:
    """Returns the sign of `sentiment` as negative, neutral or positive."""
    if (value := sentiment(label)) is None:
        return None
    return "positive" if value > 0 else "negative" if value < 0 else "neutral"
