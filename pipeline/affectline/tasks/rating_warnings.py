"""Warnings and notes about a regression's ratings."""

from collections.abc import Iterator

import numpy as np

from affectline.errors import ProjectError
from affectline.scoring.label_checks import rating_warnings
from affectline.scoring.ratings import rating_array
from affectline.tasks.plan import Plan

# Two datasets' ranges that share no more than this of their union are taken to be different scales.
_SHARED_RANGE = 0.5


def require_varied_ratings(plan: Plan) -> None:
    """Raises ProjectError unless each target has two different ratings to learn from."""
    learnable = rating_array(plan.learnable_labels, len(plan.targets))
    for target, ratings in zip(plan.targets, learnable.T, strict=True):
        if len(np.unique(ratings[~np.isnan(ratings)])) < 2:
            raise ProjectError(
                f"'{target}' has no two different ratings to train on. Add some, or take it out of `label`."
            )


def target_remarks(plan: Plan, dataset: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yields the warnings and the notes of each target that has ratings among the dataset's test samples."""
    ratings = rating_array((row.label if row.is_target else None for row in plan.rows), len(plan.targets))
    owners = np.array([row.dataset for row in plan.rows])
    tested = (owners == dataset) & np.array(
        [bool(plan.task.folds) or row.split == "test" for row in plan.rows]
    )
    for target, column in zip(plan.targets, ratings.T, strict=True):
        rated = ~np.isnan(column)
        if not len(gold := column[tested & rated]):
            continue
        by_owner = {owner: column[rated & (owners == owner)] for owner in (dataset, *plan.trained_on)}
        ranges = {owner: (own.min(), own.max()) for owner, own in by_owner.items() if len(own)}
        # A code for a missing rating does as much harm among the training samples.
        checked = gold if np.ptp(gold) == 0 else column[rated & np.isin(owners, list(ranges))]
        warnings, notes = [f"{target}: {warning}" for warning in rating_warnings(checked.tolist())], []
        if lacking := int((tested & ~rated & ~np.isnan(ratings).all(axis=1)).sum()):
            notes.append(
                f"Without a rating in '{target}', {lacking:,} of the tested samples are not scored on it."
            )
        if len(ranges) > 1:
            spans = ", ".join(f"{low:g} to {high:g} in '{owner}'" for owner, (low, high) in ranges.items())
            lows, highs = zip(*ranges.values(), strict=True)
            if min(highs) - max(lows) <= _SHARED_RANGE * (max(highs) - min(lows)):
                warnings.append(f"'{target}' seems to be on different scales: {spans}. Convert them to one.")
            else:
                notes.append(f"'{target}' is taken to be on one scale: {spans}.")
        yield warnings, notes
