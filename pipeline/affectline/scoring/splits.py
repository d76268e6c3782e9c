"""Which samples a model learns from, is chosen on, and is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affectline.errors import ProjectError

INNER_FOLDS = 4
# A network is fitted once, on all of the training rows but one such part.
HOLDOUT_PARTS = 8

Rows = np.ndarray


@dataclass(frozen=True)
class Fold:
    train: Rows
    # (rows to fit on, rows to judge that fit on), for every choice made about the model. Never test rows.
    validation: Sequence[tuple[Rows, Rows]]
    # One such pair, for the models that are too costly to fit on each.
    holdout: tuple[Rows, Rows]
    test: Rows

    @property
    def validation_rows(self) -> Rows:
        return np.concatenate([held for _, held in self.validation])


def grouped_folds(units: np.ndarray, labelled: np.ndarray, count: int, seed: int) -> list[Fold]:
    """Returns folds in which every labelled row is tested once, and no unit is on both sides."""
    return [_within(units, train, test, seed) for train, test in fold_sides(units, labelled, count, seed)]


def fold_sides(units: np.ndarray, labelled: np.ndarray, count: int, seed: int) -> list[tuple[Rows, Rows]]:
    """Returns the training and the test rows of each of `grouped_folds`."""
    rows = np.flatnonzero(labelled)
    if (available := len(set(units[rows]))) < count:
        raise ProjectError(f"{count} folds need as many groups, and there are {available}. Lower `folds`.")
    sides = _deal(units, rows, count, seed)
    for train, _ in sides:
        _require_two(train)
    return sides


def own_split(splits: np.ndarray, units: np.ndarray, labelled: np.ndarray, seed: int) -> Fold:
    """Returns the dataset's split. Test rows need no label. Without dev rows, it validates within train."""
    train, dev, test = split_sides(splits, labelled)
    return Fold(train, [(train, dev)], (train, dev), test) if len(dev) else _within(units, train, test, seed)


def split_sides(splits: np.ndarray, labelled: np.ndarray) -> tuple[Rows, Rows, Rows]:
    """Returns the train, dev and test rows of `own_split`."""
    train, dev = (np.flatnonzero((splits == name) & labelled) for name in ("train", "dev"))
    test = np.flatnonzero(splits == "test")
    if not len(train) or not len(test):
        raise ProjectError(
            "There is no split with labelled train rows and test rows. Add one, or set `folds`."
        )
    if not len(dev):
        _require_two(train)
    return train, dev, test


def _require_two(train: Rows) -> None:
    if len(train) < 2:
        raise ProjectError("A model needs at least two labelled samples to train on. Add samples.")


def _within(units: np.ndarray, train: Rows, test: Rows, seed: int) -> Fold:
    """Returns a fold that validates within its training rows."""
    if len(set(units[train])) < 2:
        units = np.arange(len(units))
    inner, holdouts = (
        _deal(units, train, min(count, len(set(units[train]))), seed)
        for count in (INNER_FOLDS, HOLDOUT_PARTS)
    )
    return Fold(train, inner, holdouts[0], test)


def _deal(units: np.ndarray, rows: Rows, count: int, seed: int) -> list[tuple[Rows, Rows]]:
    from sklearn.model_selection import GroupKFold

    folds = GroupKFold(count, shuffle=True, random_state=seed).split(rows, groups=units[rows])
    return [(rows[kept], rows[held]) for kept, held in folds]
