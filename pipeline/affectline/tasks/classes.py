"""Which spellings are one class to a task's model, and which are slips."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from affectline.datasets.roles import MAX_CLASSES
from affectline.errors import ProjectError
from affectline.scoring.labels import split_class, words
from affectline.settings import Head
from affectline.tasks.rows import Row

# InstructERC's unified labels, with other corpora's spellings of the same emotions.
_SPELLINGS = {
    "joyful": ("joy", "happy", "happiness"),
    "sad": ("sadness",),
    "mad": ("anger", "angry"),
    "fear": ("scared", "frustrated"),
    "powerful": ("surprise", "surprised"),
    "disgust": ("disgusted",),
}
_SHARED = {own: shared for shared, spellings in _SPELLINGS.items() for own in spellings}


def require_distinct(name: str, head: Head, rows: Sequence[Row]) -> None:
    """Only a task knows which column is its label, whether that holds lists, and which datasets meet."""
    labels = {row.label for row in rows if row.label}
    classes = {label: words(label) if head == "multi" else [label] for label in labels}
    if head == "sentiment" or len(set().union(*classes.values())) > MAX_CLASSES:
        return
    if slip := split_class([classes.get(row.label or "", ()) for row in rows]):
        row = rows[slip[0]]
        raise ProjectError(f"tasks.{name}.label: at '{row.id}' of '{row.dataset}', {slip[1]}")


def share_classes(classes: Mapping[str, Collection[str]]) -> dict[str, dict[str, str]]:
    """dataset -> its class -> the model's, one to one.

    A dataset whose classes are not known takes each of the model's, as the first dataset with it spells it.
    """
    # Classes that any dataset tells apart, such as fear and frustrated, keep their own names in all.
    apart = set[str]()
    for names in classes.values():
        counts = Counter(_SHARED.get(own, own) for own in names)
        apart.update(own for own in names if counts[_SHARED.get(own, own)] > 1)
    shared = {
        dataset: {own: own if own in apart else _SHARED.get(own, own) for own in sorted(names)}
        for dataset, names in classes.items()
    }
    first = {name: own for names in reversed(shared.values()) for own, name in names.items()}
    return {dataset: names or {own: name for name, own in first.items()} for dataset, names in shared.items()}
