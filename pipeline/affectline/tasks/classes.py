"""Merging the spellings of a class within a dataset, and between a task's datasets."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from affectline.config.task import Task
from affectline.datasets.roles import MAX_COLUMN_CLASSES
from affectline.errors import ProjectError
from affectline.models.task_data import TaskSample
from affectline.scoring.labels import MAX_OFFERED, find_punctuation_variant
from affectline.scoring.spellings import canonical_emotions, classes_in, commonest_forms, respell, respellings
from affectline.settings import NUMERIC_KINDS, LabelKind

# InstructERC's unified labels, with other corpora's spellings. They are part of stored models' keys, so new
# spellings belong in scoring/spellings.py.
_UNIFIED_LABELS = {
    "joyful": ("joy", "happy", "happiness"),
    "sad": ("sadness",),
    "mad": ("anger", "angry"),
    "fear": ("scared", "frustrated"),
    "powerful": ("surprise", "surprised"),
    "disgust": ("disgusted",),
}
_UNIFIED = {spelling: name for name, spellings in _UNIFIED_LABELS.items() for spelling in spellings}


def require_no_punctuation_variants(name: str, head: LabelKind, rows: Sequence[TaskSample]) -> None:
    """Raises ProjectError if stray punctuation has made one class into two."""
    labels = {row.label for row in rows if row.label}
    classes = {label: classes_in(label, head) for label in labels}
    if head in NUMERIC_KINDS or len(set().union(*classes.values())) > MAX_COLUMN_CLASSES:
        return
    if problem := find_punctuation_variant([classes.get(row.label or "", ()) for row in rows]):
        row = rows[problem[0]]
        raise ProjectError(f"tasks.{name}.label: at '{row.id}' of '{row.dataset}', {problem[1]}")


def has_open_vocabulary(task: Task, head: LabelKind, rows: Sequence[TaskSample]) -> bool:
    """Whether the model may answer with any words."""
    if not (task.model.generative and head == "multi"):
        return False
    labels = {row.label for row in rows if row.label and row.split != "test"}
    return len({name for label in labels for name in classes_in(label, head)}) > MAX_OFFERED


def merge_spellings(rows: Sequence[TaskSample], head: LabelKind) -> tuple[list[TaskSample], dict[str, str]]:
    """Returns one dataset's rows with one spelling for each class, and old spelling -> new spelling.

    The training labels choose it, so that a test label never changes the model.
    """
    spellings, known = dict[str, str](), set[str]()
    for split in ("train", "dev", "test", None) if head not in NUMERIC_KINDS else ():
        labels = (row.label for row in rows if row.label and row.split == split)
        names = [name for label in labels for name in classes_in(label, head)]
        spellings = respellings(set(names), known) | spellings
        spellings |= commonest_forms(name for name in names if name not in spellings and name not in known)
        known |= set(names) - spellings.keys()
    if not spellings:
        return list(rows), {}
    return [replace(row, label=row.label and respell(row.label, spellings, head)) for row in rows], spellings


def make_class_maps(classes: Mapping[str, Collection[str]]) -> dict[str, dict[str, str]]:
    """Returns dataset -> its class -> the model's class, one to one.

    A dataset whose classes are not known takes each of the model's, as the first dataset with it spells it.
    """
    if len(classes) == 1:
        return {dataset: {name: name for name in sorted(known)} for dataset, known in classes.items()}
    emotions = canonical_emotions(*classes.values())
    names = _unified(classes.values())
    # The unified labels serve unless they leave two spellings of one emotion apart.
    if len({(emotions[spelling], name) for spelling, name in names.items()}) > len(set(emotions.values())):
        names = _unshared(emotions, classes.values())
    class_maps = {
        dataset: {spelling: names[spelling] for spelling in sorted(known)}
        for dataset, known in classes.items()
    }
    first = {name: spelling for known in reversed(class_maps.values()) for spelling, name in known.items()}
    return {
        dataset: known or {spelling: name for name, spelling in first.items()}
        for dataset, known in class_maps.items()
    }


def match_classes(tested: Collection[str], class_maps: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Returns a tested dataset's class -> the model's, one to one, for those that a training dataset has."""
    pairs = [
        (spelling, names[spelling])
        for names in class_maps
        for spelling in sorted(tested)
        if spelling in names
    ]
    pairs += [
        (spelling, names[theirs])
        for names in class_maps
        for spelling, theirs in respellings(tested, names).items()
    ]
    matched: dict[str, str] = {}
    for spelling, name in pairs:
        if name not in matched.values():
            matched.setdefault(spelling, name)
    return dict(sorted(matched.items()))


def _unified(vocabularies: Collection[Collection[str]]) -> dict[str, str]:
    return _unshared(
        {spelling: _UNIFIED.get(spelling, spelling) for known in vocabularies for spelling in known},
        vocabularies,
    )


def _unshared(names: Mapping[str, str], vocabularies: Collection[Collection[str]]) -> dict[str, str]:
    """Undoes the merging of classes that any dataset tells apart, such as fear and frustrated."""
    apart = set[str]()
    for known in vocabularies:
        counts = Counter(names[spelling] for spelling in known)
        apart.update(spelling for spelling in known if counts[names[spelling]] > 1)
    return {spelling: spelling if spelling in apart else name for spelling, name in names.items()}
