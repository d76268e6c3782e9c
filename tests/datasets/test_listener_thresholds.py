from itertools import combinations, product

import numpy as np
import pytest

from affectline.datasets.music.thresholds import high_or_low, thresholds


def labels(*pairs):
    return high_or_low(["ann"] * len(pairs), pairs)


def test_the_worked_example():
    points = [(0.125, 0.25), (0.25, 0.25), (0.75, 0.875), (0.875, 0.625)]
    assert thresholds(np.array(points)).tolist() == [0.5, 0.5]
    assert labels(*points) == [("low", "low")] * 2 + [("high", "high")] * 2


def test_the_threshold_decides_and_not_the_cluster():
    assert labels((0, 0.4), (0, 0.6), (1, 0.4), (1, 0.7)) == list(product(("low", "high"), repeat=2))


def test_a_rating_at_the_threshold_is_low():
    # The valence threshold is (0.1 + 0.7) / 2, which rounding puts just under 0.4.
    points = [(-9, -0.2), (-9, 0.4), (9, 0.7)]
    assert [valence for _, valence in labels(*points)] == ["low", "low", "high"]


def test_of_equal_clusterings_the_lowest_thresholds_win_in_any_order():
    points = np.array([(0, 0), (0.5, 0.5), (1, 1)])
    for order in ([0, 1, 2], [2, 1, 0], [1, 2, 0]):
        assert thresholds(points[order]).tolist() == [0.375, 0.375]


def test_listeners_who_never_vary_have_no_label_there():
    assert labels((0.5, 0.5)) == [(None, None)]
    assert labels((0.5, 0.5), (0.5, 0.5)) == [(None, None)] * 2
    assert labels((0.5, 0), (0.5, 1)) == [(None, "low"), (None, "high")]


def test_half_a_rating_is_labelled_but_not_clustered():
    assert labels((0, 0), (1, 1), (100, None), (0.6, None))[2:] == [("high", None)] * 2


def test_each_listener_has_thresholds_of_their_own():
    ratings = [(0, 0), (0.4, 0.4), (0.4, 0.4), (1, 1)]
    assert [pair[0] for pair in high_or_low("aabb", ratings)] == ["low", "high", "low", "high"]


@pytest.mark.parametrize("seed", [0, 3, 7])
def test_the_clustering_is_the_best_that_scikit_learn_finds_from_any_pair(seed):
    from sklearn.cluster import KMeans

    points = np.random.default_rng(seed).uniform(size=(12, 2))
    repeated = np.r_[points, points[:3]]
    fits = [KMeans(2, init=np.array(pair), tol=0).fit(repeated) for pair in combinations(points, 2)]
    best = min(fits, key=lambda fit: fit.inertia_)
    np.testing.assert_allclose(thresholds(repeated), best.cluster_centers_.mean(0))
