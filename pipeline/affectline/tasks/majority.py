"""The baselines that answer with the training rows' commonest class, or their mean rating."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import torch
from torch import Tensor

from affectline.models.training.trainer import TrainingData
from affectline.scoring.splits import RowIndices
from affectline.tasks.plan import Plan


def majority_baselines(
    plan: Plan, training_data: TrainingData, train: RowIndices, rows: RowIndices
) -> Iterator[tuple[str, Tensor]]:
    """Yields the name and outputs [rows, C] of "majority" or "mean", and of that by each `fold_by` column."""
    priors = class_priors(plan, training_data, train, rows)
    yield plan.baseline, priors
    for at, column in enumerate(plan.protocols):
        if len(plan.protocols) > 1 and column.casefold() != "id":
            groups = [(row.dataset, row.fold_clusters[at]) for row in plan.rows]
            by_group = _priors_by(groups, training_data, train, rows, priors)
            # Ties go to the class that is commoner overall.
            yield f"{plan.baseline} by {column}", by_group if plan.targets else by_group + 1e-4 * priors


def class_priors(plan: Plan, training_data: TrainingData, train: RowIndices, rows: RowIndices) -> Tensor:
    """Returns the prior [rows, C] of each row's own dataset, or of all if that has no training rows."""
    overall = training_data.head.prior(training_data.targets[train]).expand(len(rows), -1)
    return _priors_by([row.dataset for row in plan.rows], training_data, train, rows, overall)


def _priors_by(
    groups: Sequence[Hashable],
    training_data: TrainingData,
    train: RowIndices,
    rows: RowIndices,
    otherwise: Tensor,
) -> Tensor:
    """Returns the prior [rows, C] among the training rows of each row's group."""
    members = defaultdict(list)
    for row in train.tolist():
        members[groups[row]].append(row)
    priors = {
        group: training_data.head.prior(training_data.targets[alike]) for group, alike in members.items()
    }
    return torch.stack([priors.get(groups[row], otherwise[at]) for at, row in enumerate(rows.tolist())])
