"""The folds on which a task is fitted, and what each system answers in one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from affectline.scoring.splits import Fold, Rows, fold_sides, grouped_folds, own_split, split_sides
from affectline.tasks.plan import Plan

if TYPE_CHECKING:
    from torch import Tensor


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
class HeldOut:
    """A system's outputs for some of a fold's training rows, from fits that did not see them."""

    rows: Rows
    # [rows, C]
    outputs: "Tensor"
    # Where they are written.
    labels: Sequence[str] | None = None


@dataclass(frozen=True)
class Answers:
    """One system's, for a round's rows."""

    system: str
    seed: int
    # [rows, C]
    outputs: "Tensor"
    # What validation chose.
    choices: Mapping[str, float] = field(default_factory=dict)
    # Only of the task's own model.
    weights: Mapping[str, "Tensor"] = field(default_factory=dict)
    # Where they are written, and do not follow from the outputs.
    labels: Sequence[str] | None = None
    explanations: Sequence[str | None] | None = None
    # Only with folds, which have no dev split.
    held_out: HeldOut | None = None


def rounds_of(plan: Plan) -> Iterator[Round]:
    task, labelled = plan.task, _labelled(plan)
    if not task.folds:
        fold = own_split(splits := _splits(plan), _units(plan, ""), labelled, task.seed)
        yield Round("", 0, fold, np.flatnonzero((splits == "test") | (splits == "dev")))
        return
    for column in plan.protocols:
        for number, fold in enumerate(grouped_folds(_units(plan, column), labelled, task.folds, task.seed)):
            yield Round(column, number, fold, fold.test)


def divisions_of(plan: Plan, fold_by: str) -> list[tuple[Rows, Rows]]:
    """The training and the test rows of each of a protocol's rounds."""
    if plan.task.folds:
        return fold_sides(_units(plan, fold_by), _labelled(plan), plan.task.folds, plan.task.seed)
    train, _, test = split_sides(_splits(plan), _labelled(plan))
    return [(train, test)]


def _labelled(plan: Plan) -> np.ndarray:
    return np.array([label is not None for label in plan.learnable_labels], bool)


def _splits(plan: Plan) -> np.ndarray:
    return np.array([row.split or "" for row in plan.rows], str)


def _units(plan: Plan, fold_by: str) -> np.ndarray:
    at = plan.protocols.index(fold_by)
    return np.array([row.fold_units[at] if fold_by else row.unit for row in plan.rows])
