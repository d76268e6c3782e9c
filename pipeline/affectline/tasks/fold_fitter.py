"""Fitting a task's model on one fold at a time, without the labels that the fold tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from affectline.config.project_file import ProjectFile
from affectline.models.contract import Advance, Predictions
from affectline.models.task_data import TaskData, TaskFold
from affectline.models.training.examples import Examples
from affectline.models.training.heads import Head
from affectline.models.training.trainer import TrainingData
from affectline.scoring.splits import RowIndices
from affectline.store.keys import digest
from affectline.tasks.examples import open_examples, require_inputs
from affectline.tasks.kept_fits import read_fit, write_fit
from affectline.tasks.normalising import normalise_by_speaker
from affectline.tasks.plan import Plan


@dataclass(frozen=True)
class FoldFitter:
    """A task, or one candidate of its `search`, with the examples that all of its fits share."""

    plan: Plan
    task_data: TaskData
    examples: Examples
    head: Head

    def training_data(self, fold: TaskFold, inner: TaskFold | None = None) -> TrainingData:
        """Returns the examples and targets for a fit on the fold, or on a fold within it."""
        head = self.head.for_fold((inner or fold).train, _hidden_rows(fold, inner))
        return TrainingData(self.examples, head, head.targets)

    def count_steps(self, fold: TaskFold) -> int:
        """Returns how far `fit` advances the progress bar."""
        training_data = self.training_data(fold)
        return sum(
            model.count_steps(self.task_data, training_data, fold) for model in self.plan.task.model.by_seed()
        )

    def fit(self, fold: TaskFold, advance: Advance) -> Iterator[Predictions]:
        """Yields the predictions of every system and seed. Only the model's own have weights."""
        task_data, training_data = self.task_data.without_labels(fold.test), self.training_data(fold)
        for seed, model in enumerate(self.plan.task.model.by_seed(), task_data.seed):
            if (systems := read_fit(path := self._folder(fold, seed) / "fit")) is None:
                with _removing_checkpoints(task_data.checkpoints):
                    fitted = model.fit(replace(task_data, seed=seed), training_data, fold, advance)
                    systems = [
                        own if own.system == model.name else replace(own, weights={}) for own in fitted
                    ]
                    write_fit(path, systems)
            else:
                advance(model.count_steps(task_data, training_data, fold))
            yield from systems

    def try_out(self, fold: TaskFold, inner: TaskFold) -> Predictions:
        """Returns what the model predicts, with its first seed, on a fold within `fold`'s training rows."""
        folder = self._folder(fold, f"inner fold {inner.number}")
        if (systems := read_fit(folder / "fit")) is None:
            hidden, model = _hidden_rows(fold, inner), self.plan.task.model.by_seed()[0]
            task_data = replace(
                self.task_data.without_labels(hidden), cross_validated=False, checkpoints=folder
            )
            if "ablations" in type(model).model_fields:
                model = model.model_copy(update={"ablations": False})
            with _removing_checkpoints(folder):
                # Whatever the model would fit after its own system is never fitted.
                fitted = model.fit(task_data, self.training_data(fold, inner), inner, lambda steps: None)
                own = next(predictions for predictions in fitted if predictions.system == model.name)
                write_fit(folder / "fit", systems := [replace(own, weights={}, validation=None)])
        return systems[0]

    def _folder(self, fold: TaskFold, fit: int | str) -> Path:
        return self.task_data.checkpoints / digest([fold.fold_by, fold.number, fit])


def _hidden_rows(fold: TaskFold, inner: TaskFold | None) -> RowIndices:
    """Returns the rows whose labels a fit on the fold, or on a fold within it, must not be given."""
    return np.concatenate([fold.test, inner.test]) if inner else fold.test


@contextmanager
def _removing_checkpoints(folder: Path) -> Iterator[None]:
    """Deletes the checkpoints that a fit adds to the folder, once it has finished and is kept.

    With the optimiser's state, each is four times the size of the tuned weights.
    """
    others = set(folder.glob("*.safetensors"))
    yield
    for path in set(folder.glob("*.safetensors")) - others:
        path.unlink(missing_ok=True)


@contextmanager
def open_fitter(plan: Plan, head: Head, file: ProjectFile, checkpoints: Path) -> Iterator[FoldFitter]:
    """Reads the features that the plan's model needs. Finished fits are kept in the folder `checkpoints`.

    A fixed test split's labels reach neither `prepare` nor `fit`. With folds, `prepare` runs once and has all
    labels, and `fit` is given none of its fold's test labels, unless `prepare` kept them.
    """
    test_split = (at for at, row in enumerate(plan.rows) if row.split == "test")
    model = plan.task.model
    task_data = replace(plan.task_data.without_labels(test_split), checkpoints=checkpoints)
    with open_examples(model, task_data, plan.indexes, file, head) as examples:
        require_inputs(task_data, examples)
        if plan.task.normalise:
            normalise_by_speaker(examples, plan.rows)
        yield FoldFitter(plan, task_data, model.prepare(task_data, head, examples), head)
