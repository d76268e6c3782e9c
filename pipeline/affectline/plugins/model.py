"""The base class of a user's NumPy model, and the adapter that gives it the built-in models' contract."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from affectline.errors import ProjectError
from affectline.models.contract import Predictions, StateDict
from affectline.models.task_data import TaskData
from affectline.models.vector_model import (
    CLASS_HEADS,
    VectorFit,
    VectorModel,
    Vectors,
    read_vectors,
    to_logits,
)
from affectline.plugins.model_adapter import ModelAdapter, NamedModel, check_names
from affectline.scoring.splits import RowIndices
from affectline.settings import LabelKind

if TYPE_CHECKING:
    from affectline.models.training.examples import Examples
    from affectline.models.training.heads import Head
    from affectline.models.training.trainer import TrainingData

# What the stored names of the plug-in's own arrays start with.
_WEIGHTS_PREFIX = "weights/"


class Model(NamedModel, ABC):
    """A model of one's own, used by a [tasks.*] table with `model = NAME`.

    Annotated attributes of a subclass are its keys in that table. `features` maps each feature's name to one
    float32 vector for each sample, [N, W]. A vector is NaN where the sample lacks that feature, and samples
    that lack all features are never passed.
    """

    # What a label is: "single" for one class, "multi" for several, or numbers: "sentiment" or "regression".
    head: ClassVar[LabelKind] = "single"

    @abstractmethod
    def fit(
        self, features: Mapping[str, np.ndarray], targets: np.ndarray, seed: int, /
    ) -> Mapping[str, ArrayLike]:
        """Returns all that was learnt, as named arrays of numbers.

        `targets` [N, C] are 1 for each sample's classes and 0 for the others, or its sentiment [N, 1].
        For a regression they are standardised on these samples, and NaN where one is not known.
        """

    @abstractmethod
    def predict(self, weights: Mapping[str, np.ndarray], features: Mapping[str, np.ndarray], /) -> ArrayLike:
        """Returns the classes' probabilities [N, C], or the targets' values, from what `fit` returned."""


def check_model(place: str, kind: type[Model]) -> None:
    """Raises ProjectError, starting with `place`, if a user's class declares something impossible."""
    check_names(place, kind)
    if kind.head not in get_args(LabelKind):
        raise ProjectError(f"{place}.head must be one of {', '.join(map(repr, get_args(LabelKind)))}.")


class PluginModel(ModelAdapter, VectorModel):
    """A user's Model with the settings of one task."""

    dagster_kind = "python"

    head: LabelKind

    def why_unusable(self, head: LabelKind, balance: float) -> str | None:
        if head == self.head:
            return None
        return f'{self.class_name} has the head "{self.head}", and the task "{head}". Set `head` in one.'

    def systems(self, examples: Examples) -> Mapping[str, Examples]:
        return dict.fromkeys(self.tables, examples)

    def fit_vectors(
        self, system: str, head: LabelKind, training_data: TrainingData, rows: RowIndices, seed: int
    ) -> VectorFit:
        import torch

        model, features = self.new_object(system), read_vectors(training_data.examples, rows)
        with self.code.explaining_errors():
            weights = model.fit(features, training_data.targets[rows].numpy(), seed)
        if not isinstance(weights, Mapping) or not all(isinstance(name, str) for name in weights):
            raise ProjectError(f"{self.class_name}.fit must return a dict of named arrays of numbers.")
        state = {}
        for name, values in weights.items():
            try:
                state[_WEIGHTS_PREFIX + name] = torch.from_numpy(_numbers(values))
            except (TypeError, ValueError, RuntimeError) as error:
                raise ProjectError(
                    f"{self.class_name}.fit must give an array of numbers for '{name}' ({error}). "
                    "Nothing is pickled, so return an estimator's parameters and not the estimator."
                ) from error
        return VectorFit(partial(self._outputs, system, state, training_data.targets.shape[1]), state)

    def predict(
        self, task_data: TaskData, head: Head, examples: Examples, states: Sequence[StateDict]
    ) -> Predictions:
        fits = (
            VectorFit(partial(self._outputs, self.name, state, len(state["prior"])), state)
            for state in states
        )
        return self.mean_predictions(task_data, examples, fits)

    def _outputs(self, system: str, state: StateDict, columns: int, features: Vectors) -> np.ndarray:
        """Returns logits, or values, [N, columns]."""
        weights = {
            name.removeprefix(_WEIGHTS_PREFIX): tensor.numpy().copy()
            for name, tensor in state.items()
            if name.startswith(_WEIGHTS_PREFIX)
        }
        model, shape = self.new_object(system), (len(next(iter(features.values()))), columns)
        with self.code.explaining_errors():
            returned = model.predict(weights, features)
        values = self._checked(returned, shape)
        return to_logits(values, self.head) if self.head in CLASS_HEADS else values

    def _checked(self, returned: Any, shape: tuple[int, int]) -> np.ndarray:
        method = f"{self.class_name}.predict"
        try:
            values = _numbers(returned).astype(np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ProjectError(f"{method} must return an array of numbers ({error}).") from error
        if values.shape != shape:
            raise ProjectError(
                f"{method} returned the shape {values.shape}, and {shape} is needed: a row for each sample, "
                "and a column for each column of the targets."
            )
        if not np.isfinite(values).all():
            raise ProjectError(f"{method}'s output is not finite. Note that an absent feature is NaN.")
        # The margins allow for rounding.
        if self.head in CLASS_HEADS and (values.min() < -1e-4 or values.max() > 1 + 1e-4):
            raise ProjectError(f"{method} must return probabilities, which lie between 0 and 1.")
        if self.head == "single" and not np.allclose(values.sum(axis=1), 1, atol=0.01):
            raise ProjectError(f"{method} must return probabilities that add up to 1 for each sample.")
        return values


def _numbers(values: Any) -> np.ndarray:
    """Returns a copy as an array, since the plug-in may fill the same one again."""
    if (array := np.asarray(values).copy()).dtype.kind not in "biuf":
        raise TypeError(f"it has the type {type(values).__name__}, with {array.dtype} values")
    return array
