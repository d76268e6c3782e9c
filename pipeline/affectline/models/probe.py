"""`probe`: a linear model on all features' standardised summaries, side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from affectline.models.contract import Advance, Predictions, Shapes, ValidationPredictions
from affectline.models.network import TorchModel
from affectline.models.task_data import TaskData, TaskFold

if TYPE_CHECKING:
    from torch import nn

    from affectline.models.training.linear import Fitted
    from affectline.models.training.trainer import TrainingData


class Probe(TorchModel):
    """Fits a linear model on each feature alone, as baselines, and then one on all features."""

    name = "probe"
    description = "an L2-penalised linear model"
    dagster_kind = "scikitlearn"

    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        from affectline.models.training.linear import Linear

        return Linear(shapes, outputs)

    def count_steps(self, task_data: TaskData, training_data: TrainingData, fold: TaskFold) -> int:
        return 1 + len(training_data.examples.features)

    def fit(
        self, task_data: TaskData, training_data: TrainingData, fold: TaskFold, advance: Advance
    ) -> Iterator[Predictions]:
        from affectline.models.training.linear import choose_linear
        from affectline.models.training.trainer import infer, threads_for, weights_of

        def predictions(system: str, fitted: Fitted) -> Predictions:
            outputs = infer(fitted.module, fitted.examples, fold.predicted)
            validation = ValidationPredictions(fold.validation_rows, fitted.validation_outputs)
            advance(1)
            return Predictions(
                system, task_data.seed, outputs, fitted.choices, weights_of(fitted.module), validation
            )

        # A linear fit divides its passes between threads itself, so torch keeps to one.
        with threads_for(0) as threads:
            training_data, alone = replace(training_data, threads=threads), {}
            for feature in training_data.examples.features:
                alone[feature] = choose_linear(
                    replace(training_data, examples=training_data.examples.only(feature)), fold
                )
                yield predictions(f"{feature} alone", alone[feature])
            yield predictions(self.name, self.fit_joint(alone, training_data, fold))

    def fit_joint(self, alone: Mapping[str, Fitted], training_data: TrainingData, fold: TaskFold) -> Fitted:
        """Fits the model of all features, given the linear model of each one alone."""
        from affectline.models.training.linear import choose_linear

        return choose_linear(training_data, fold) if len(alone) > 1 else next(iter(alone.values()))
