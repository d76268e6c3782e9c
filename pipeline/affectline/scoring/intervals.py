"""A metric's value over seeds and folds, and how far it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affectline.scoring.metrics import Scorer

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 100
INTERVAL_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class MetricEstimate:
    """A metric's value, its spread over seeds, and its bootstrap interval."""

    # The mean over seeds. None where the metric is undefined, as WAF is for neutral samples alone.
    value: float | None
    # The standard deviation over seeds, if there are several.
    spread: float | None = None
    # None where there is only one cluster to resample.
    low: float | None = None
    high: float | None = None


def estimate(
    seeds: Sequence[Scorer], clusters: np.ndarray, folds: np.ndarray | None, seed: int
) -> MetricEstimate:
    """Returns a metric with its 95% bootstrap interval. With `folds` [N], it is the mean over the folds.

    Whole clusters [N] are resampled, since the samples of one actor or dialogue are not independent.
    """
    masks = [np.ones(len(clusters), bool)] if folds is None else [folds == fold for fold in np.unique(folds)]

    def values(weights: np.ndarray) -> np.ndarray:
        """Returns the metric [seeds, R] for sample weights [R, N]."""
        each = np.array([[scorer(weights * mask) for mask in masks] for scorer in seeds])
        return np.ma.masked_invalid(each).mean(axis=1).filled(np.nan)

    by_seed = values(np.ones((1, len(clusters))))[:, 0]
    if np.isnan(by_seed).any():
        return MetricEstimate(None)
    value, spread = float(by_seed.mean()), float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
    distinct, cluster_index = np.unique(clusters, return_inverse=True)
    if len(distinct) < 2:
        return MetricEstimate(value, spread)
    random, chances = np.random.default_rng(seed), np.full(len(distinct), 1 / len(distinct))
    resampled = [
        values(random.multinomial(len(distinct), chances, RESAMPLES_AT_ONCE)[:, cluster_index].astype(float))
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE)
    ]
    low, high = np.nanpercentile(np.hstack(resampled).mean(axis=0), INTERVAL_PERCENTILES)
    return MetricEstimate(value, spread, float(low), float(high))
