"""The score by layer: a linear probe on each of a feature's layers alone.

They share the penalty that validation chose for the layers' weighted sum, so each takes one fit.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch

from affectline.models.contract import Advance, Predictions
from affectline.models.layer_names import layer_system
from affectline.models.task_data import TaskData, TaskFold
from affectline.models.training.examples import Examples
from affectline.models.training.layer_mix import Mix, MixedData, mixed_examples
from affectline.models.training.linear import choose_penalty, fit_linear
from affectline.models.training.trainer import TrainingData, infer


def choose_layer_penalty(mixed: MixedData, fold: TaskFold, feature: str) -> float:
    """Returns the penalty for a network's layer probes, chosen on the rows that the network validates on."""
    alone = replace(mixed, examples=_without_context(mixed.examples.only(feature)))
    return choose_penalty(alone, replace(fold, validation=[fold.single_validation]))[0]


def layer_probes(
    task_data: TaskData,
    training_data: TrainingData,
    fold: TaskFold,
    mix: Mix,
    penalty: float,
    advance: Advance,
) -> Iterator[Predictions]:
    """Yields the predictions of a probe on each layer of the mix's stream. The data is not yet mixed."""
    feature = training_data.examples.streams[mix.stream].feature
    examples = _without_context(training_data.examples.only(feature))
    for layer, weights in zip(
        mix.layer_numbers(task_data.feature_layers[feature]), torch.eye(len(mix.weights)), strict=True
    ):
        with mixed_examples(examples, [replace(mix, weights=weights)]) as alone:
            (linear,) = fit_linear(replace(training_data, examples=alone), fold.train, [penalty])
            outputs = infer(linear, alone, fold.predicted)
        yield Predictions(layer_system(feature, layer), task_data.seed, outputs, {"penalty": penalty})
        advance(1)


def _without_context(examples: Examples) -> Examples:
    return replace(examples, windows=examples.windows[:, :1], speaker_codes=examples.speaker_codes[:, :1])
