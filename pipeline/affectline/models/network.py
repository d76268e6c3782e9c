"""The bases of the models that are torch modules. D is a network's width."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from affectline.models.contract import Advance, Model, Predictions, Shapes, StateDict, ValidationPredictions
from affectline.models.task_data import TaskData, TaskFold

if TYPE_CHECKING:
    from torch import nn

    from affectline.models.training.examples import Examples
    from affectline.models.training.heads import Head
    from affectline.models.training.trainer import TrainingData

DEFAULT_WIDTH = 128


class TorchModel(Model):
    """A model that is one torch module from a Batch to outputs [B, C]. It has `predict`, but no `fit`."""

    @abstractmethod
    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        """Returns the untrained module. `ablation` is one of the model's own, or None for all of it."""

    def predict(
        self, task_data: TaskData, head: Head, examples: Examples, states: Sequence[StateDict]
    ) -> Predictions:
        import torch

        from affectline.models.training.trainer import infer

        module, outputs = self.build(examples.shapes, len(head.classes)), []
        for state in states:
            module.load_state_dict(state)
            outputs.append(infer(module.to(examples.device), examples, np.arange(len(task_data.rows))))
        return Predictions(self.name, task_data.seed, torch.stack(outputs).mean(dim=0))


class NetworkSettings(Model):
    """The settings that all models trained by gradient descent take."""

    # How many networks are trained, from the task's `seed` upwards.
    seeds: int = Field(default=1, ge=1, le=100)
    # None is the model's own.
    epochs: int | None = Field(default=None, ge=1)
    width: int | None = Field(default=None, ge=8, le=4096, multiple_of=8)
    ablations: bool = True

    @property
    def seed_count(self) -> int:
        return self.seeds


class NetworkModel(NetworkSettings, TorchModel):
    """A TorchModel with a `fit` by gradient descent. A subclass needs `name`, `description` and `build`."""

    learning_rate: ClassVar[float] = 1e-3
    batch_rows: ClassVar[int] = 32
    # An ablation's name -> the kind of feature that it leaves out.
    feature_ablations: ClassVar[Mapping[str, str]] = {}

    def module_ablations(self, shapes: Shapes) -> Sequence[str]:
        """Returns the ablations that `build` takes. Each feature alone is tried as well."""
        return ()

    def count_steps(self, task_data: TaskData, training_data: TrainingData, fold: TaskFold) -> int:
        return self.seeds * len(self._systems(task_data, training_data.examples))

    def fit(
        self, task_data: TaskData, training_data: TrainingData, fold: TaskFold, advance: Advance
    ) -> Iterator[Predictions]:
        from affectline.models.training import trainer

        schedule = trainer.Schedule(self.epochs, self.learning_rate, self.batch_rows)
        fit_rows, validation_rows = fold.single_validation
        with trainer.threads_for(self.batch_rows * training_data.examples.row_bytes):
            for system, (examples, ablation) in self._systems(task_data, training_data.examples).items():
                reduced = replace(training_data, examples=examples)
                for seed in range(task_data.seed, task_data.seed + self.seeds):
                    with trainer.seeded(seed):
                        network = self.build(examples.shapes, len(training_data.head.classes), ablation)
                        trainer.init_statistics(network, reduced, fit_rows, seed)
                        network.to(examples.device)
                        epoch = trainer.train_network(network, reduced, fit_rows, validation_rows, schedule)
                    outputs, validation = trainer.infer(network, examples, fold.predicted), None
                    if task_data.cross_validated:
                        validation = ValidationPredictions(
                            validation_rows, trainer.infer(network, examples, validation_rows)
                        )
                    yield Predictions(
                        system, seed, outputs, {"epoch": epoch}, trainer.weights_of(network), validation
                    )
                    advance(1)

    def _systems(self, task_data: TaskData, examples: Examples) -> dict[str, tuple[Examples, str | None]]:
        """Returns system -> the streams that it reads, and its module's ablation."""
        systems: dict[str, tuple[Examples, str | None]] = {self.name: (examples, None)}
        if self.ablations:
            systems |= {name: (examples, name) for name in self.module_ablations(examples.shapes)}
        if self.ablations and len(features := examples.features) > 1:
            for name, kind in self.feature_ablations.items():
                kept = [feature for feature in features if task_data.feature_kinds[feature] != kind]
                if 0 < len(kept) < len(features):
                    systems[name] = examples.only(*kept), None
            systems |= {f"{feature} alone": (examples.only(feature), None) for feature in features}
        return systems
