"""Paired differences between systems, and their p-values."""

import numpy as np
import pytest
from scipy import stats

from affectline.scoring.differences import holm, joined_clusters, paired_difference
from affectline.scoring.metrics import scorer
from simulated_studies import simulated_study


def accuracy_of(right):
    return scorer("accuracy", ["a"] * len(right), ["a" if is_right else "b" for is_right in right])


def share_found(studies, groups, **design):
    random = np.random.default_rng(0)
    found = [paired_difference(*simulated_study(random, groups, 20, **design), 0) for _ in range(studies)]
    return np.mean([difference.p < 0.05 for difference in found if difference.p is not None])


@pytest.mark.parametrize("groups", [6, 10, 24])
def test_accuracy_in_equal_groups_gets_the_paired_t_test(groups):
    first, second, group = simulated_study(np.random.default_rng(1), groups, 30, advantage=0.3)
    members = np.eye(groups)[:, group]
    expected = stats.ttest_rel(first(members), second(members))
    difference = paired_difference(first, second, group, 0)
    low, high = expected.confidence_interval()
    assert difference.value == pytest.approx((low + high) / 2)
    # The standard error comes from a finite number of resamples.
    assert difference.high - difference.low == pytest.approx(high - low, rel=0.04)
    assert stats.t.isf(difference.p / 2, groups - 1) == pytest.approx(abs(expected.statistic), rel=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("unequal", [False, True])
def test_equal_systems_differ_in_about_one_study_of_twenty(unequal):
    assert 0.03 <= share_found(1000, 10, unequal=unequal) <= 0.07


def test_a_real_difference_is_found():
    assert share_found(40, 24, advantage=0.8) >= 0.9


def test_swapping_the_systems_changes_only_the_sign():
    first, second, group = simulated_study(np.random.default_rng(0), 12, 20, metric="macro_f1", unequal=True)
    forth, back = paired_difference(first, second, group, 0), paired_difference(second, first, group, 0)
    assert (forth.value, forth.low, forth.p) == pytest.approx((-back.value, -back.high, back.p))


@pytest.mark.parametrize("sizes", [[10], [10] * 5, [100, 100, 1, 1, 1, 1, 1, 1]])
def test_too_few_groups_get_no_p_value(sizes):
    group = np.repeat(np.arange(len(sizes)), sizes)
    difference = paired_difference(accuracy_of(group >= 0), accuracy_of(group < 0), group, 0)
    assert (difference.value, difference.low, difference.high, difference.p) == (100, None, None, None)


def test_groups_that_all_agree_get_the_sign_test():
    group = np.repeat(np.arange(8), 4)
    perfect, half = accuracy_of(group >= 0), accuracy_of(np.arange(32) % 2)
    assert paired_difference(perfect, half, group, 0).p == pytest.approx(stats.binomtest(8, 8).pvalue)
    assert paired_difference(half, half, group, 0).p == 1


def test_an_undefined_metric_has_no_difference():
    neutral = scorer("waf_unibench", ["0"] * 8, ["1"] * 8)
    difference = paired_difference(neutral, neutral, np.arange(8), 0)
    assert (difference.value, difference.p) == (None, None)


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([]) == []


def test_joined_clusters_split_neither_clustering():
    joined = joined_clusters(np.array(list("aabbcd")), np.array(list("uvvwxy")))
    assert len(set(joined[:4])) == 1
    assert len(set(joined)) == 3
