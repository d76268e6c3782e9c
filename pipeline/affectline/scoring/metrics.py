"""Every metric as a function of the samples' weights. All but those of ratings are in percent.

A bootstrap resample or a fold is a row of weights, so that a thousand of them are a few matrix products.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from affectline.errors import ProjectError
from affectline.scoring.labels import HIGH, class_name, polarity, words
from affectline.scoring.ratings import RATING_METRICS, rating_scorer
from affectline.scoring.wheels import Level, Wheels
from affectline.settings import LabelKind, Metric

# Sample weights [R, N] -> the metric [R], which is NaN for a row with nothing to score.
Scorer: TypeAlias = Callable[[np.ndarray], np.ndarray]
# Each sample's classes.
_Sets: TypeAlias = Sequence[Collection[str]]

NEEDS_WHEELS: frozenset[Metric] = frozenset({"hit_rate", "wheel_f"})


def scorer(
    metric: Metric,
    gold: Sequence[str],
    predicted: Sequence[str],
    wheels: Wheels | None = None,
    *,
    head: LabelKind = "single",
    level: Level = 1,
) -> Scorer:
    """Returns the metric as a function of sample weights. It is NaN where there is nothing to score.

    `head` says how a label is read, except by `map`, the WAFs and the wheels' metrics.
    `level` is the ring of the wheels on which words are grouped.
    """
    if len(gold) != len(predicted):
        raise ValueError(f"{len(gold)} gold labels but {len(predicted)} predictions")
    if metric in RATING_METRICS:
        return rating_scorer(metric, gold, predicted)
    if metric in NEEDS_WHEELS:
        if wheels is None:
            raise ProjectError(f"{metric} needs the emotion wheel tables. Name their folder.")
        return _on_wheels(metric, gold, predicted, wheels, level)
    if metric in ("waf_unibench", "waf_mmeverse"):
        return _waf(metric, gold, predicted)
    read = LABEL_READERS["multi" if metric == "map" else head]
    gold_sets, predicted_sets = list(map(read, gold)), list(map(read, predicted))
    if metric in ("f1", "precision", "recall"):
        sides = (gold_sets, predicted_sets)
        return _from_counts(
            metric, *([() if x.isdisjoint(HIGH) else HIGH[:1] for x in side] for side in sides)
        )
    if metric == "macro_f1":
        # No answer is wrong, but is not one more class to average over.
        predicted_sets = [names - {""} for names in predicted_sets]
    if metric == "accuracy":
        right = np.array([a == b for a, b in zip(gold_sets, predicted_sets, strict=True)], float)
        return lambda weights: 100 * _share(weights @ right, weights.sum(axis=1))
    return _from_counts(metric, gold_sets, predicted_sets)


LABEL_READERS: dict[LabelKind, Callable[[str], set[str]]] = {
    "single": lambda label: {class_name(label)},
    "multi": lambda label: set(words(label)),
    "sentiment": lambda label: {polarity(label) or class_name(label)},
}


def _share(part: np.ndarray, whole: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), otherwise, float), where=whole > 0)


def _memberships(sets: _Sets, classes: dict[str, int]) -> Any:
    """Returns which classes each sample has, as a sparse [N, C]: an open vocabulary may have thousands."""
    from scipy.sparse import csr_array

    columns = np.array([classes[name] for names in sets for name in names], int)
    starts = np.cumsum([0, *map(len, sets)])
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(sets), len(classes)))


def _from_counts(metric: Metric, gold: _Sets, predicted: _Sets) -> Scorer:
    classes = {name: index for index, name in enumerate(sorted(set().union(*gold, *predicted)))}
    is_gold, is_chosen = _memberships(gold, classes), _memberships(predicted, classes)
    return partial(_of_counts, metric, (is_gold * is_chosen, is_gold, is_chosen))


def _of_counts(metric: Metric, memberships: tuple[Any, ...], weights: np.ndarray) -> np.ndarray:
    hits, support, chosen = (weights @ matrix for matrix in memberships)  # each [R, C]
    recall, precision = _share(hits, support, 0), _share(hits, chosen, 0)
    f1 = _share(2 * hits, support + chosen, 0)
    # Each metric is a weighted mean over the classes.
    match metric:
        case "micro_f1" | "f1":
            values, counts = f1, support + chosen
        case "macro_f1":
            values, counts = f1, support + chosen > 0
        case "weighted_f1":
            values, counts = f1, support
        case "uar" | "recall":
            values, counts = recall, support > 0
        case "precision":
            values, counts = precision, support + chosen > 0
        case "map":
            # Hard predictions give the precision-recall curve two steps: the chosen samples, then all.
            prevalence = _share(support, weights.sum(axis=1, keepdims=True), 0)
            values, counts = precision * recall + (1 - recall) * prevalence, support > 0
        case _:
            raise ValueError(f"unknown metric '{metric}'")
    return 100 * _share((values * counts).sum(axis=1), counts.sum(axis=1))


def _waf(metric: Metric, gold: Sequence[str], predicted: Sequence[str]) -> Scorer:
    """Returns weighted F1 without the neutral gold. The suites differ on an answer that takes no side."""
    undecided = {"negative"} if metric == "waf_unibench" else set()
    gold_sets, predicted_sets = [], []
    for label, truth, guess in zip(gold, map(polarity, gold), map(polarity, predicted), strict=True):
        if truth is None:
            raise ProjectError(
                f"{metric} cannot score the label '{label}'. It needs a number or a sentiment."
            )
        side = {guess} if guess and guess != "neutral" else undecided
        gold_sets.append(set() if truth == "neutral" else {truth})
        predicted_sets.append(set() if truth == "neutral" else side)
    return _from_counts("weighted_f1", gold_sets, predicted_sets)


def _on_wheels(
    metric: Metric, gold: Sequence[str], predicted: Sequence[str], wheels: Wheels, level: Level
) -> Scorer:
    pairs = list(zip(map(words, gold), map(words, predicted), strict=True))
    sizes = np.zeros((3, len(pairs), len(wheels.groups[level])))
    for column, wheel in enumerate(wheels.groups[level]):
        for row, pair in enumerate(pairs):
            truth, guess = ({wheel[word] for word in side if word in wheel} for side in pair)
            sizes[:, row, column] = len(truth & guess), len(truth), len(guess)
    hits, support, chosen = sizes  # each [N, wheel]

    def mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns the mean [R, wheel] over the samples whose gold is on each wheel."""
        return _share(weights @ values.astype(float), weights @ np.sign(support))

    def score(weights: np.ndarray) -> np.ndarray:
        if metric == "hit_rate":
            return 100 * mean(weights, hits > 0).mean(axis=1)
        precision, recall = (mean(weights, _share(hits, total, 0)) for total in (chosen, support))
        both = precision + recall
        return 100 * (2 * precision * recall / np.where(both == 0, 1, both)).mean(axis=1)

    return score
