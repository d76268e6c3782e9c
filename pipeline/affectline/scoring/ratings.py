"""Ratings: reading them from cells, holding a sample's in one label, and the metrics of a regression."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from affectline.formats.tables.numbers import parse_optional_numbers
from affectline.settings import RatingMetric

RATING_METRICS: tuple[RatingMetric, ...] = get_args(RatingMetric)
# They are in the ratings' own units, and lower is better.
ERROR_METRICS: tuple[RatingMetric, ...] = ("rmse", "mae")
# How R, pandas and spreadsheets write an empty cell.
EMPTY_SPELLINGS = frozenset({"na", "n/a", "#n/a", "nan", "<na>"})
# A variance this small beside the mean square is the rounding of floats.
_ROUNDING = 1e-12


def parse_ratings(cells: Sequence[str | None], lines: Sequence[int], path: Path) -> list[float | None]:
    """Returns a column's ratings, with None for a missing one. Raises TableError for any other text."""
    filled = ["" if not cell or cell.lower() in EMPTY_SPELLINGS else cell for cell in cells]
    return parse_optional_numbers(filled, lines, path)


def rating_label(ratings: Sequence[float | None]) -> str | None:
    """Returns a sample's rating of each target as one label, such as "0.5, nan", or None if it has none."""
    if all(rating is None for rating in ratings):
        return None
    return ", ".join(repr(math.nan if rating is None else rating) for rating in ratings)


def target_label(label: str | None, target: int) -> str | None:
    """Returns the part of a `rating_label` for the target with this number, or None if that is missing."""
    return None if label is None or (part := label.split(", ")[target]) == "nan" else part


def rating_array(labels: Iterable[str | None], targets: int) -> np.ndarray:
    """Returns the ratings [N, targets] in these `rating_label`s, with NaN for the missing ones."""
    rows = [label.split(", ") if label else ["nan"] * targets for label in labels]
    return np.array(rows, float).reshape(-1, targets)


def rating_scorer(metric: str, gold: ArrayLike, predicted: ArrayLike) -> Callable[[np.ndarray], np.ndarray]:
    """Returns one target's metric [R] as a function of sample weights [R, N]. It is NaN where undefined."""
    truths, answers = np.array(gold, float), np.array(predicted, float)
    if metric in ERROR_METRICS:
        return partial(_error, np.abs(answers - truths), 2 if metric == "rmse" else 1)
    # Moments about the means keep their precision on a scale that lies far from zero.
    x, y = truths - truths.mean(), answers - answers.mean()
    terms = np.column_stack([x, y, x * x, y * y, x * y, answers - truths])
    return partial(_correlation, terms, concordance=metric == "ccc")


def _means(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the weighted means [K, R] of terms [N, K]."""
    with np.errstate(invalid="ignore"):
        return np.asarray((weights @ terms).T / weights.sum(axis=1))


def _error(distances: np.ndarray, power: int, weights: np.ndarray) -> np.ndarray:
    return np.asarray(_means(distances[:, None] ** power, weights)[0] ** (1 / power))


def _correlation(terms: np.ndarray, weights: np.ndarray, *, concordance: bool) -> np.ndarray:
    """Returns Lin's concordance correlation, or Pearson's, which a constant does not have."""
    x, y, xx, yy, xy, offset = _means(terms, weights)
    x_variance, y_variance = (
        np.where(square - mean**2 > _ROUNDING * square, square - mean**2, 0)
        for mean, square in ((x, xx), (y, yy))
    )
    covariance = np.where((x_variance > 0) & (y_variance > 0), xy - x * y, 0)
    scale = (x_variance + y_variance + offset**2) / 2 if concordance else np.sqrt(x_variance * y_variance)
    return np.divide(covariance, scale, out=np.full(len(scale), np.nan), where=scale > 0).clip(-1, 1)
