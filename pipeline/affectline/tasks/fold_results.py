"""Turning the systems' outputs on one fold into labels."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from torch import Tensor

from affectline.errors import ProjectError
from affectline.models.contract import Predictions, ValidationPredictions
from affectline.models.task_data import TaskFold
from affectline.models.training.trainer import TrainingData
from affectline.scoring.labels import polarity
from affectline.scoring.splits import RowIndices
from affectline.store.arrays import to_column
from affectline.tasks.majority import class_priors, majority_baselines
from affectline.tasks.plan import Plan

VALIDATION_COLUMNS = ("dataset", "system", "fold_by", "seed", "gold", "label", "count")


@dataclass(frozen=True)
class FoldResults:
    """The systems' predictions on one fold, as the tables and counts that are stored."""

    plan: Plan
    training_data: TrainingData
    fold: TaskFold
    # system -> a table for each of its seeds
    tables: dict[str, list[pa.Table]] = field(default_factory=dict)
    # The values of VALIDATION_COLUMNS -> how many validation rows have them
    validation: Counter[tuple[Any, ...]] = field(default_factory=Counter)

    def add(self, predictions: Predictions) -> None:
        task, train = self.plan.task, self.fold.train
        balance = task.balance if predictions.has_class_prior else 0.0
        self._add_table(
            predictions, balance * class_priors(self.plan, self.training_data, train, self.fold.predicted)
        )
        if task.folds and (validated := predictions.validation):
            validated = replace(
                validated,
                outputs=validated.outputs
                - balance * class_priors(self.plan, self.training_data, train, validated.rows),
            )
            self._count(predictions.system, predictions.seed, validated)

    def add_majorities(self) -> None:
        task = self.plan.task
        for baseline, outputs in majority_baselines(
            self.plan, self.training_data, self.fold.train, self.fold.predicted
        ):
            if baseline in self.tables:
                raise ProjectError(f"'{baseline}' is a baseline's name. Rename the plug-in or its ablation.")
            self._add_table(Predictions(baseline, task.seed, outputs), 0.0)
        for train, rows in self.fold.validation if task.folds else ():
            for baseline, outputs in majority_baselines(self.plan, self.training_data, train, rows):
                self._count(baseline, task.seed, ValidationPredictions(rows, outputs))

    def _labels(self, rows: RowIndices, outputs: Tensor) -> list[str]:
        """Returns the labels that outputs [rows, C] stand for, as each row's own dataset spells them."""
        dataset_names = {
            dataset: self.plan.task_data.inverse_class_map(dataset) for dataset in self.plan.datasets
        }
        decided = self.training_data.head.decide(outputs, self.training_data.examples.class_mask[rows])
        return [
            ", ".join(dataset_names[self.plan.rows[at].dataset].get(name, name) for name in names)
            for at, names in zip(rows.tolist(), decided, strict=True)
        ]

    def _count(self, system: str, seed: int, validated: ValidationPredictions) -> None:
        labels = validated.labels or self._labels(validated.rows, validated.outputs)
        for at, label in zip(validated.rows.tolist(), labels, strict=True):
            row = self.plan.rows[at]
            # Only the sign is scored, and each number would take a row of its own.
            gold = polarity(row.label or "") if self.plan.head == "sentiment" else row.label
            self.validation[row.dataset, system, self.fold.fold_by, seed, gold, label] += 1

    def _add_table(self, predictions: Predictions, shift: Tensor | float) -> None:
        fold, head = self.fold, self.training_data.head
        rows, class_mask = (
            [self.plan.rows[at] for at in fold.predicted],
            self.training_data.examples.class_mask[fold.predicted],
        )
        constants = {
            "system": predictions.system,
            "fold_by": fold.fold_by,
            "fold": fold.number,
            "seed": predictions.seed,
        }
        columns = {
            "dataset": [row.dataset for row in rows],
            "id": [row.id for row in rows],
            "split": [row.split or "test" for row in rows],
            **{name: [value] * len(rows) for name, value in constants.items()},
            "label": predictions.labels or self._labels(fold.predicted, predictions.outputs - shift),
            head.column: to_column(list(head.predict(predictions.outputs, class_mask).numpy())),
        }
        if self.plan.task.model.explanation_column:
            columns["explanation"] = pa.array(predictions.explanations or [None] * len(rows), pa.string())
        self.tables.setdefault(predictions.system, []).append(pa.table(columns))
