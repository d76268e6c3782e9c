"""The base of the models that learn from NumPy arrays, with one vector for each feature and sample."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from affectline.errors import ProjectError
from affectline.models.contract import Advance, Model, Predictions, StateDict, ValidationPredictions
from affectline.models.task_data import TaskData, TaskFold
from affectline.scoring.splits import RowIndices
from affectline.settings import LabelKind

if TYPE_CHECKING:
    from torch import Tensor

    from affectline.models.training.examples import Examples
    from affectline.models.training.trainer import TrainingData

# The other heads' targets are numbers.
CLASS_HEADS: tuple[LabelKind, ...] = ("single", "multi")
# Probabilities are kept this far from 0 and 1, so that their logits can be averaged.
MIN_PROBABILITY = 1e-7

# feature -> float32 [N, W], with NaN where it is absent
Vectors = Mapping[str, np.ndarray]
# Returns the logits, or the values, [N, C] of samples that have some feature.
Predictor = Callable[[Vectors], np.ndarray]


@dataclass(frozen=True)
class VectorFit:
    """One fit's predictor, and the weights from which it can be made again."""

    predictor: Predictor
    weights: StateDict


class VectorModel(Model):
    """A model that never sees a sample without features. Such a sample is given the training rows' prior."""

    @abstractmethod
    def systems(self, examples: Examples) -> Mapping[str, Examples]:
        """Returns system -> the features that it reads. The model itself is first."""

    @abstractmethod
    def fit_vectors(
        self, system: str, head: LabelKind, training_data: TrainingData, rows: RowIndices, seed: int
    ) -> VectorFit:
        """Fits one system on these rows, each of which has some feature."""

    def count_steps(self, task_data: TaskData, training_data: TrainingData, fold: TaskFold) -> int:
        return self.seed_count * len(self.systems(training_data.examples))

    def fit(
        self, task_data: TaskData, training_data: TrainingData, fold: TaskFold, advance: Advance
    ) -> Iterator[Predictions]:
        for system, examples in self.systems(training_data.examples).items():
            reduced = replace(training_data, examples=examples)
            for seed in range(task_data.seed, task_data.seed + self.seed_count):
                fitted, validation = self._fit(system, task_data.head, reduced, fold.train, seed), None
                if task_data.cross_validated:
                    fit_rows, rows = fold.single_validation
                    inner = self._fit(system, task_data.head, reduced, fit_rows, seed)
                    validation = ValidationPredictions(rows, _outputs(inner, examples, rows))
                outputs = _outputs(fitted, examples, fold.predicted)
                yield Predictions(system, seed, outputs, weights=fitted.weights, validation=validation)
                advance(1)

    def mean_predictions(
        self, task_data: TaskData, examples: Examples, fits: Iterable[VectorFit]
    ) -> Predictions:
        """Returns the mean of the fits' outputs for all of `task_data.rows`."""
        import torch

        outputs = [_outputs(fitted, examples, np.arange(len(task_data.rows))) for fitted in fits]
        return Predictions(self.name, task_data.seed, torch.stack(outputs).mean(dim=0))

    def _fit(
        self, system: str, head: LabelKind, training_data: TrainingData, rows: RowIndices, seed: int
    ) -> VectorFit:
        prior = training_data.head.prior(training_data.targets[rows])
        if system == self.name or training_data.examples.has_input(rows).any():
            rows = rows_with_input(training_data.examples, rows)
            fitted = self.fit_vectors(system, head, training_data, rows, seed)
            return replace(fitted, weights={"prior": prior, **fitted.weights})
        # A feature that no training sample has tells nothing alone, which is no reason to stop the task.
        return VectorFit(lambda vectors: prior.numpy(), {"prior": prior})


def rows_with_input(examples: Examples, rows: RowIndices) -> RowIndices:
    """Returns the training rows that have some feature. Raises ProjectError if there is none."""
    if not len(rows := rows[examples.has_input(rows)]):
        raise ProjectError("No training sample of a fold has any feature. `affectline status` says why.")
    return rows


def read_vectors(examples: Examples, rows: RowIndices) -> dict[str, np.ndarray]:
    """Returns feature -> [rows, W], with NaN where it is absent."""
    vectors = {}
    for stream in examples.streams.values():
        present = stream.present[rows, 0]
        vectors[stream.feature] = np.where(present[:, None], stream.array.read(rows, present)[:, 0], np.nan)
    return vectors


def to_logits(probabilities: np.ndarray, head: LabelKind) -> np.ndarray:
    """Returns finite logits [N, C] from which one of CLASS_HEADS gets these probabilities back."""
    clipped = probabilities.astype(np.float64).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(clipped if head == "single" else clipped / (1 - clipped))


def _outputs(fitted: VectorFit, examples: Examples, rows: RowIndices) -> Tensor:
    """Returns logits, or values, [rows, C]."""
    import torch

    outputs, seen = fitted.weights["prior"].repeat(len(rows), 1), examples.has_input(rows)
    if seen.any():
        values = fitted.predictor(read_vectors(examples, rows[seen]))
        outputs[torch.from_numpy(seen)] = torch.from_numpy(values).float()
    return outputs
