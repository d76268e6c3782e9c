"""High and low labels from each listener's own ratings, as Res-SIN defines them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

# Ratings lie on a grid, so exact ties are common, and rounding must not decide them.
_TIE = 1e-9
# Few enough that two distinct points are never a tie.
_DECIMALS = 4
_MAX_STEPS = 100

Pair = tuple[float | None, float | None]


def thresholds(points: np.ndarray) -> np.ndarray:
    """Returns the midpoint [2] between the two k-means centres of points [n, 2], not all equal.

    Every pair of distinct points is a start, and the least inertia wins. Of equally good clusterings,
    that with the lowest first threshold wins, then the lowest second. The points' order has no effect.
    """
    distinct, counts = np.unique(points, axis=0, return_counts=True)
    weighted = distinct * counts[:, None]
    first, second = (distinct[index] for index in np.triu_indices(len(distinct), 1))
    # [starts, points]. A point midway between the centres stays with the first.
    members = None
    for _ in range(_MAX_STEPS):
        midway = ((second**2).sum(1) - (first**2).sum(1))[:, None] / 2
        before, members = members, (second - first) @ distinct.T > midway + _TIE
        if before is not None and np.array_equal(before, members):
            break
        sizes = (~members @ counts)[:, None], (members @ counts)[:, None]
        first, second = ~members @ weighted / sizes[0], members @ weighted / sizes[1]
    # The inertia is a constant less this.
    explained = (sizes[0] * first**2 + sizes[1] * second**2).sum(1)
    best = ((first + second) / 2)[explained >= explained.max() - _TIE]
    return best[np.lexsort(best.round(9).T[::-1])[0]]


def high_or_low(listeners: Sequence[str], ratings: Sequence[Pair]) -> list[tuple[str | None, ...]]:
    """Returns each trial's (arousal, valence) labels from its ratings. High is strictly above.

    Only trials with both ratings are clustered. A listener has no labels in a dimension in which those
    trials all have one rating, since nothing there is higher or lower.
    """
    points = defaultdict(list)
    for listener, pair in zip(listeners, ratings, strict=True):
        if None not in pair:
            points[listener].append(pair)
    limits: dict[str, Pair] = defaultdict(lambda: (None, None))
    for listener, pairs in points.items():
        rounded = np.array(pairs, float).round(_DECIMALS)
        varied = np.ptp(rounded, axis=0) > 0
        if varied.any():
            arousal, valence = thresholds(rounded)
            limits[listener] = (arousal if varied[0] else None, valence if varied[1] else None)
    return [
        tuple(map(_label, pair, limits[listener])) for listener, pair in zip(listeners, ratings, strict=True)
    ]


def _label(rating: float | None, threshold: float | None) -> str | None:
    if rating is None or threshold is None:
        return None
    return "high" if round(rating, _DECIMALS) > threshold + _TIE else "low"
