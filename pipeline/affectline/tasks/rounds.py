"""The folds on which a task is fitted, and what each system answers in one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from affectline.scoring.splits import Fold, Rows, grouped_folds, own_split
from affectline.tasks.plan import Plan


@dataclass(frozen=True)
class Round:
    """One fold of one protocol."""

    fold_by: str
    number: int
    fold: Fold
    # Those to predict: the test rows, and a fixed split's dev rows.
    rows: Rows

    def prefix(self, seed: int) -> str:
        """Of the names of its weights."""
        return f"{self.fold_by}/fold{self.number}/seed{seed}/".lstrip("/")


@dataclass(frozen=True)
class Answers:
    """One system's, for a round's rows."""

    system: str
    seed: int
    # [rows, C]
    outputs: Tensor
    # What validation chose.
    choices: Mapping[str, float] = field(default_factory=dict)
    # Only of the task's own model.
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    # Where they are written, and do not follow from the outputs.
    labels: Sequence[str] | None = None
    explanations: Sequence[str | None] | None = None


def rounds_of(plan: Plan) -> Iterator[Round]:
    task, units = plan.task, np.array([row.unit for row in plan.rows])
    labelled = np.array([label is not None for label in plan.learnable_labels])
    if not task.folds:
        splits = np.array([row.split or "" for row in plan.rows])
        fold = own_split(splits, units, labelled, task.seed)
        yield Round("", 0, fold, np.flatnonzero((splits == "test") | (splits == "dev")))
        return
    for at, column in enumerate(plan.protocols):
        own = np.array([row.fold_units[at] for row in plan.rows]) if column else units
        for number, fold in enumerate(grouped_folds(own, labelled, task.folds, task.seed)):
            yield Round(column, number, fold, fold.test)
