"""Which names are one emotion: the forms of a word, the corpora's abbreviations, and plain synonyms."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from affectline.scoring.labels import class_name, words
from affectline.settings import LabelKind

# Each row is one word. Nouns in -ness need none. The abbreviations are IEMOCAP's and CREMA-D's.
_FORMS = """
    angry anger angered ang
    happy hap
    sad saddened
    fear fearful fea
    disgust disgusted dis
    surprise surprised sur
    neutral neutrality neu neut
    excited excitement exc
    frustrated frustration fru
    joy joyful joyous
    positive pos
    negative neg
    other others oth
    amused amusement
    annoyed annoyance
    anxious anxiety
    ashamed shame
    bored boredom
    confident confidence
    confused confusion
    contempt contemptuous
    content contented contentment
    curious curiosity
    depressed depression
    disappointed disappointment
    embarrassed embarrassment
    envious envy
    grateful gratitude
    guilty guilt
    hopeful hope
    hostile hostility
    interested interest
    intimate intimacy
    irritated irritation
    jealous jealousy
    love loving
    nostalgic nostalgia
    optimistic optimism
    peaceful peace
    pessimistic pessimism
    proud pride
    relaxed relaxation
    relieved relief
    sarcastic sarcasm
    satisfied satisfaction
    stressed stress
    tense tension
    worried worry
"""
# Words that corpora use for the same class, and the two-letter codes of JAFFE, KDEF and SAVEE. Single letters
# are left out: F is fear in CREMA-D and joy in EmoDB.
_SYNONYMS = """
    angry mad an
    happy joy ha
    fear scared afraid frightened fe af
    sad sa
    disgust di
    surprise su
    neutral ne
"""
_JOINER = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_])")
_NOUN = re.compile(r"(\w{3,}?)(i?)ness")


def _first_of_each(rows: str) -> dict[str, str]:
    return {name: names[0] for names in map(str.split, rows.splitlines()) for name in names}


_WORDS, _EMOTIONS = _first_of_each(_FORMS), _first_of_each(_SYNONYMS)


@lru_cache(maxsize=2**16)
def base_form(name: str) -> str:
    """Returns one name for all forms of a word: 'Sadness' and 'sad', 'ANG' and 'anger', 'at_ease'."""
    plain = _JOINER.sub(" ", class_name(name))
    # A spreadsheet drops the zero of a code such as RAVDESS's 01.
    if plain.isdecimal():
        return plain.lstrip("0") or "0"
    if noun := _NOUN.fullmatch(plain):
        plain = noun[1] + "y" * len(noun[2])
    return _WORDS.get(plain, plain)


def _emotion(word: str) -> str:
    return _EMOTIONS.get(word, word)


def canonical_emotions(*vocabularies: Collection[str]) -> dict[str, str]:
    """Returns each name -> one name that stands for all its forms and synonyms.

    Synonyms that one of the vocabularies tells apart, such as joy and happy, stay apart in all.
    """
    apart = set[str]()
    for names in vocabularies:
        counts = Counter(map(_emotion, set(map(base_form, names))))
        apart.update(emotion for emotion, count in counts.items() if count > 1)
    return {
        name: word if _emotion(word) in apart else _emotion(word)
        for names in vocabularies
        for name in names
        for word in [base_form(name)]
    }


def synonyms_among(names: Iterable[str]) -> list[list[str]]:
    """Returns each group of the names that would be one class if they were in different vocabularies."""
    groups = defaultdict(list)
    for name in sorted(set(names)):
        groups[_emotion(base_form(name))].append(name)
    return [group for group in groups.values() if len(group) > 1]


def commonest_forms(names: Iterable[str]) -> dict[str, str]:
    """Returns each rarer form of a word among the names -> the commonest."""
    counts, forms = Counter(names), defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        forms[base_form(name)].append(name)
    return {name: usual for usual, *others in forms.values() for name in others}


def respellings(names: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Returns each of the names that `wanted` spells differently -> that spelling."""
    emotions = canonical_emotions(names, wanted)
    spelt = {emotions[name]: name for name in sorted(wanted, reverse=True)}
    return {
        name: spelt[emotions[name]] for name in sorted(set(names) - set(wanted)) if emotions[name] in spelt
    }


def classes_in(label: str, head: LabelKind) -> list[str]:
    """Returns the classes that a label names: its words for "multi", and otherwise itself."""
    return words(label) if head == "multi" else [label]


def respell(label: str, spellings: Mapping[str, str], head: LabelKind) -> str:
    """Replaces the spellings in a label. One that needs no change keeps its text."""
    if not spellings or spellings.keys().isdisjoint(names := classes_in(label, head)):
        return label
    return ", ".join(dict.fromkeys(spellings.get(name, name) for name in names))


def align_spellings(gold: Sequence[str], answers: Sequence[str], head: LabelKind) -> dict[str, str]:
    """Returns the spellings to replace in the gold and the answers, for the gold's commonest of each."""
    truths = [name for label in gold for name in classes_in(label, head)]
    spellings = commonest_forms(truths)
    classes = set(truths) - spellings.keys()
    # Only the gold tells synonyms apart: a stray 'happy' among the answers does not make their 'joy' wrong.
    by_word = {base_form(name): name for name in classes}
    by_emotion = defaultdict(list)
    for word, name in by_word.items():
        by_emotion[_emotion(word)].append(name)
    for name in sorted({name for label in answers for name in classes_in(label, head)} - set(truths)):
        if (word := base_form(name)) in by_word:
            spellings[name] = by_word[word]
        elif len(synonyms := by_emotion[_emotion(word)]) == 1:
            spellings[name] = synonyms[0]
    return spellings
