"""A metric's value over seeds and folds, and how far it can be trusted."""

from collections.abc import Iterator, Sequence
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
    by_seed = seed_values(seeds, folds, np.ones((1, len(clusters))))[:, 0]
    if np.isnan(by_seed).any():
        return MetricEstimate(None)
    value, spread = float(by_seed.mean()), float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
    distinct, cluster_index = np.unique(clusters, return_inverse=True)
    if len(distinct) < 2:
        return MetricEstimate(value, spread)
    resampled = [
        seed_values(seeds, folds, counts[:, cluster_index]) for counts in resample_counts(len(distinct), seed)
    ]
    low, high = np.nanpercentile(np.hstack(resampled).mean(axis=0), INTERVAL_PERCENTILES)
    return MetricEstimate(value, spread, float(low), float(high))


def seed_values(seeds: Sequence[Scorer], folds: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    """Returns the metric [seeds, R] for sample weights [R, N]. With `folds` [N], it is their mean."""
    masks = [True] if folds is None else [folds == fold for fold in np.unique(folds)]
    each = np.array([[scorer(weights * mask) for mask in masks] for scorer in seeds])
    return np.ma.masked_invalid(each).mean(axis=1).filled(np.nan)


def resample_counts(clusters: int, seed: int, resamples: int = RESAMPLES) -> Iterator[np.ndarray]:
    """Yields how often each resample draws each cluster, in batches [RESAMPLES_AT_ONCE, clusters]."""
    random, chances = np.random.default_rng(seed), np.full(clusters, 1 / clusters)
    for _ in range(resamples // RESAMPLES_AT_ONCE):
        yield random.multinomial(clusters, chances, RESAMPLES_AT_ONCE).astype(float)
