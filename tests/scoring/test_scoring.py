import numpy as np
import pytest

from affectline.errors import ProjectError
from affectline.scoring.intervals import estimate
from affectline.scoring.metrics import scorer
from affectline.scoring.splits import fixed_split_fold, grouped_folds


def accuracy(right):
    return scorer("accuracy", ["x"] * len(right), ["yx"[hit] for hit in right])


def test_intervals_follow_the_number_of_independent_units():
    half = [accuracy([1] * 200 + [0] * 200)]
    for units, count in [(np.arange(400), 400), (np.arange(400) // 16, 25)]:
        figure = estimate(half, units, None, 0)
        assert figure.high - figure.low == pytest.approx(2 * 1.96 * 50 / count**0.5, rel=0.15)
    assert estimate(half, np.zeros(400), None, 0).low is None


def test_the_mean_of_folds_is_not_the_pooled_value():
    scorers, folds = [accuracy([1, 0, 0, 0])], np.array([0, 1, 1, 1])
    assert estimate(scorers, np.arange(4), None, 0).value == 25
    assert estimate(scorers, np.arange(4), folds, 0).value == 50


@pytest.mark.parametrize("seed", range(10))
def test_no_group_is_on_two_sides_of_anything(seed):
    random = np.random.default_rng(seed)
    units, labelled = random.integers(12, size=150).astype(str), random.random(150) < 0.9
    folds = grouped_folds(units, labelled, 5, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(np.flatnonzero(labelled))
    for fold in folds:
        assert not set(units[fold.train]) & set(units[fold.test])
        assert sorted(fold.validation_rows) == list(fold.train)
        for fit, held in [*fold.validation, fold.single_validation]:
            assert not set(units[fit]) & (set(units[held]) | set(units[fold.test]))


def test_the_datasets_own_split_validates_on_dev():
    splits = np.array(["train", "train", "dev", "test", ""])
    fold = fixed_split_fold(splits, np.arange(5), np.array([True, True, True, False, True]), 0)
    assert [list(rows) for rows in (fold.train, *fold.validation[0], fold.test)] == [[0, 1], [0, 1], [2], [3]]


def test_impossible_protocols():
    units, labelled = np.array(list("aabb")), np.ones(4, bool)
    with pytest.raises(ProjectError, match=r"there are 2\. Lower `folds`"):
        grouped_folds(units, labelled, 5, 0)
    with pytest.raises(ProjectError, match="set `folds`"):
        fixed_split_fold(np.array([""] * 4), units, labelled, 0)
