"""Confusion matrices of a task's predictions."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from affectline.scoring.labels import class_name, polarity
from affectline.settings import LabelKind

# Beyond this a matrix cannot be read, and the rarest classes are pooled.
MAX_CLASSES_SHOWN = 16
# Labels are compared in lower case, so no class has these names.
OTHER, NO_ANSWER = "Other", "No answer"


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, with the names of its gold and predicted classes."""

    gold: list[str]
    # The gold classes in their order, then those that were only predicted.
    predicted: list[str]
    # [gold, predicted]
    counts: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """The counts as shares of each gold class's samples."""
        return self.counts / self.counts.sum(axis=1, keepdims=True)


def comparable_label(label: str, head: LabelKind) -> str:
    """Returns a single label or a sentiment in the form in which the metrics compare it."""
    return (head == "sentiment" and polarity(label)) or class_name(label) or NO_ANSWER


def confusions(predictions: pa.Table, head: LabelKind) -> dict[tuple[str, str], Confusion]:
    """Returns (dataset, `fold_by`) -> the first seed's matrix. Lists and ratings have none.

    `predictions` are those of `predictions_with_gold`.
    """
    if head in ("multi", "regression") or not len(predictions):
        return {}
    keys = ["dataset", "fold_by", "seed", "gold", "label"]
    cells = (
        predictions.select(keys).drop_null().group_by(keys, use_threads=False).aggregate([([], "count_all")])
    )
    first_seed = min(cells["seed"].to_pylist(), default=0)
    pairs: dict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)
    for cell in cells.to_pylist():
        if cell["seed"] == first_seed:
            pair = comparable_label(cell["gold"], head), comparable_label(cell["label"], head)
            pairs[cell["dataset"], cell["fold_by"]][pair] += cell["count_all"]
    return {key: _matrix(label_pairs) for key, label_pairs in pairs.items()}


def _matrix(pairs: Mapping[tuple[str, str], int]) -> Confusion:
    as_gold, as_predicted = Counter[str](), Counter[str]()
    for (truth, guess), count in pairs.items():
        as_gold[truth] += count
        as_predicted[guess] += count
    ranked = sorted(as_gold | as_predicted, key=lambda name: (-as_gold[name], -as_predicted[name], name))
    kept = ranked if len(ranked) <= MAX_CLASSES_SHOWN else ranked[: MAX_CLASSES_SHOWN - 1]
    gold = sorted(name for name in kept if as_gold[name]) + [OTHER] * bool(as_gold.keys() - set(kept))
    predicted = gold + sorted({name if name in kept else OTHER for name in as_predicted} - set(gold))
    counts = np.zeros((len(gold), len(predicted)), int)
    for pair, count in pairs.items():
        truth, guess = (name if name in kept else OTHER for name in pair)
        counts[gold.index(truth), predicted.index(guess)] += count
    return Confusion(gold, predicted, counts)
