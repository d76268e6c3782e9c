"""Fitting a task's model and its baselines on every fold, and storing what they predict."""

import copy
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from safetensors.torch import save
from torch import Tensor

from affectline.config.project_file import ProjectFile
from affectline.models.contract import Predictions, ValidationPredictions
from affectline.models.task_data import TaskFold
from affectline.models.training.heads import HEADS, Head
from affectline.models.training.trainer import TrainingData
from affectline.progress import Progress
from affectline.scoring.labels import MAX_TRAINED_CLASSES, polarity
from affectline.scoring.splits import RowIndices
from affectline.store.arrays import to_column
from affectline.store.files import write_atomically
from affectline.store.parts import FORMAT_VERSION, write_part
from affectline.store.weights_checksum import write_weights_checksum
from affectline.tasks.examples import open_examples, require_inputs
from affectline.tasks.folds import folds_of
from affectline.tasks.majority import class_priors, majority_baselines
from affectline.tasks.normalising import normalise_by_speaker
from affectline.tasks.plan import MODEL_VERSION, Plan

_VALIDATION_COLUMNS = ("dataset", "system", "fold_by", "seed", "gold", "label", "count")


def fit_task(name: str, plan: Plan, file: ProjectFile, checkpoints: Path, progress: Progress) -> None:
    """Fits the task's model on every fold, and stores its weights and every system's predictions.

    A fixed test split's labels reach neither `prepare` nor `fit`. With folds, `prepare` runs once and has all
    labels, and `fit` is given none of its fold's test labels, unless `prepare` kept them.
    """
    test_split = (at for at, row in enumerate(plan.rows) if row.split == "test")
    model, task_data = (
        plan.task.model,
        replace(plan.task_data.without_labels(test_split), checkpoints=checkpoints),
    )
    folds, head = list(folds_of(plan)), head_of(plan)
    tensors: dict[str, Tensor] = {}
    tables, choices, validation = (
        list[pa.Table](),
        defaultdict[str, list[Any]](list),
        Counter[tuple[Any, ...]](),
    )
    with open_examples(model, task_data, plan.indexes, file, head) as examples:
        require_inputs(task_data, examples)
        if plan.task.normalise:
            normalise_by_speaker(examples, plan.rows)
        examples = model.prepare(task_data, head, examples)

        def training_data_of(fold: TaskFold) -> TrainingData:
            masked = copy.copy(head)
            masked.targets = head.targets.index_fill(0, torch.tensor(fold.test), torch.nan)
            return TrainingData(examples, masked, masked.targets)

        steps = sum(model.count_steps(task_data, training_data_of(fold), fold) for fold in folds)
        with progress(f"{name}/model", steps) as advance:
            for fold in folds:
                results = _FoldResults(plan, training_data_of(fold), fold, tables, validation)
                fold_task_data = task_data.without_labels(fold.test)
                for predictions in model.fit(fold_task_data, results.training_data, fold, advance):
                    results.add(predictions)
                    choices[predictions.system].append(predictions.choices)
                    if predictions.system == model.name:
                        prefix = fold.prefix(predictions.seed)
                        tensors |= {prefix + key: tensor for key, tensor in predictions.weights.items()}
                results.add_majorities()

    provenance = {
        "version": MODEL_VERSION,
        "task": plan.task.all_settings(),
        "head": plan.head,
        "classes": head.classes,
        "shapes": examples.shapes,
        "recipes": {feature: index.cache.recipe for (_, feature), index in plan.indexes.items()},
        "choices": choices,
    }
    if model.pretrained_setting and plan.pretrained:
        provenance[model.pretrained_setting] = plan.pretrained.digest
    content = save(tensors, {"affectline": json.dumps({**provenance, "format": FORMAT_VERSION})})
    write_atomically(plan.model_files.weights, content)
    write_weights_checksum(plan.model_files)
    if validation:
        tallies = [
            dict(zip(_VALIDATION_COLUMNS, (*key, count), strict=True)) for key, count in validation.items()
        ]
        write_part(plan.model_files.validation, pa.Table.from_pylist(tallies), {"version": MODEL_VERSION})
    # Last, since their presence marks the model as complete.
    write_part(plan.model_files.predictions, pa.concat_tables(tables), provenance)


def head_of(plan: Plan) -> Head:
    """Returns the task's head, with the classes and targets of its training labels."""
    kind = HEADS[plan.head]
    parsed = [
        None if label is None else [names.get(name, name) for name in kind.parse(label)]
        for row, label in zip(plan.rows, plan.learnable_labels, strict=True)
        for names in [plan.class_map(row.dataset)]
    ]
    if plan.writes_lists:
        # It writes any words. The head, which serves the baselines, takes the commonest.
        common = dict(
            Counter(word for classes in parsed for word in classes or ()).most_common(MAX_TRAINED_CLASSES)
        )
        parsed = [classes and [word for word in classes if word in common] for classes in parsed]
    return kind(parsed)


@dataclass(frozen=True)
class _FoldResults:
    """Turns the systems' outputs on one fold into labels, and adds them to the task's tables and counts."""

    plan: Plan
    training_data: TrainingData
    fold: TaskFold
    tables: list[pa.Table]
    # The values of _VALIDATION_COLUMNS -> how many validation rows have them
    validation: Counter[tuple[Any, ...]]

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
        self.tables.append(pa.table(columns))
