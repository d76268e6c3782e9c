"""Whether two systems differ on the same samples, by a paired bootstrap over clusters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affectline.scoring.intervals import INTERVAL_PERCENTILES, resample_counts
from affectline.scoring.metrics import Scorer

# Five clusters all favour the same one of two equal systems in 1 study of 16, which is more than 5%.
MIN_CLUSTERS = 6
RESAMPLES = 2000
# A difference or a standard error below this is the rounding of floats.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Difference:
    """One system's metric less another's, with its 95% interval and its two-sided p-value."""

    # None where the metric is undefined.
    value: float | None
    # How many clusters of equal size would tell as much as these do.
    effective_clusters: float
    # None where there are too few clusters.
    low: float | None = None
    high: float | None = None
    p: float | None = None


def paired_difference(first: Scorer, second: Scorer, clusters: np.ndarray, seed: int) -> Difference:
    """Returns `first` less `second`, tested by resampling whole clusters [N] for both at once.

    The resamples' percentiles would be too narrow for few clusters: their variance lacks the factor
    G / (G - 1), and is itself uncertain. So the resamples give only the standard error, which gets that
    factor, and the difference is referred to Student's t with G - 1 degrees of freedom. G is Kish's effective
    number of clusters, because a few large ones outweigh the rest. For accuracy in clusters of one size,
    this is the paired t-test of the clusters' accuracies.
    """
    from scipy.special import stdtr, stdtrit

    def difference(weights: np.ndarray) -> np.ndarray:
        return first(weights) - second(weights)

    _, cluster_index, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    effective = float(sizes.sum() ** 2 / (sizes**2).sum())
    if math.isnan(value := float(difference(np.ones((1, len(clusters))))[0])):
        return Difference(None, effective)
    if round(effective) < MIN_CLUSTERS:
        return Difference(value, effective)
    resampled = [
        difference(counts[:, cluster_index]) for counts in resample_counts(len(sizes), seed, RESAMPLES)
    ]
    freedom = effective - 1
    error = float(np.nanstd(np.concatenate(resampled), ddof=1)) * math.sqrt(effective / freedom)
    if error < _ROUNDING:
        # Every cluster shows the same difference, so t is undefined. This is the sign test's p-value.
        return Difference(value, effective, value, value, 1.0 if abs(value) < _ROUNDING else 0.5**freedom)
    low, high = value + error * stdtrit(freedom, np.array(INTERVAL_PERCENTILES) / 100)
    p = 2 * stdtr(freedom, -abs(value) / error)
    return Difference(value, effective, float(low), float(high), float(p))


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values, in their order, corrected for their number by Holm's method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in corrected]


def joined_clusters(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the smallest clusters [N] that split no cluster of either clustering [N]."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(first)
    ours, theirs = (np.unique(clusters, return_inverse=True)[1] for clusters in (first, second))
    links = coo_array((np.ones(count), (ours, count + theirs)), shape=(2 * count, 2 * count))
    return np.asarray(connected_components(links, directed=False)[1][ours])
