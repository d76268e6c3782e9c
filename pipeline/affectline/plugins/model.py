"""The base class of a user's model, and the adapter that gives it the built-in models' contract."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import SkipValidation, ValidationError

from affectline.errors import ProjectError
from affectline.models import contract
from affectline.models.contract import Advance, Predictions, StateDict, ValidationPredictions
from affectline.models.kinds import MODEL_NAMES
from affectline.models.task_data import TaskData, TaskFold
from affectline.plugins.code import Code
from affectline.plugins.values import settings_as_json
from affectline.scoring.splits import RowIndices
from affectline.settings import LabelKind, Settings

if TYPE_CHECKING:
    from torch import Tensor

    from affectline.models.training.examples import Examples
    from affectline.models.training.heads import Head
    from affectline.models.training.trainer import TrainingData

# Raise it whenever the same plug-in, features and labels give other predictions.
VERSION = 1
# Probabilities are kept this far from 0 and 1, so that their logits can be averaged.
MIN_PROBABILITY = 1e-7
# What the stored names of the plug-in's own arrays start with.
_WEIGHTS_PREFIX = "weights/"


class Model(Settings, ABC):
    """A model of one's own, used by a [tasks.*] table with `model = NAME`.

    Annotated attributes of a subclass are its keys in that table. `features` maps each feature's name to one
    float32 vector for each sample, [N, W]. A vector is NaN where the sample lacks that feature, and samples
    that lack all features are never passed.
    """

    name: ClassVar[str]
    # What a label is: "single" for one class, "multi" for several, or "sentiment" for a number.
    head: ClassVar[LabelKind] = "single"
    # name -> the settings that it changes. Each is fitted too, and scored beside the model.
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @abstractmethod
    def fit(
        self, features: Mapping[str, np.ndarray], targets: np.ndarray, seed: int, /
    ) -> Mapping[str, ArrayLike]:
        """Returns all that was learnt, as named arrays of numbers.

        `targets` [N, C] are 1 for each sample's classes and 0 for the others, or its sentiment [N, 1].
        """

    @abstractmethod
    def predict(self, weights: Mapping[str, np.ndarray], features: Mapping[str, np.ndarray], /) -> ArrayLike:
        """Returns the classes' probabilities [N, C], or the sentiments [N, 1], from what `fit` returned."""


def check_model(place: str, kind: type[Model]) -> None:
    """Raises ProjectError, starting with `place`, if a user's class declares something impossible."""
    if kind.name in (*MODEL_NAMES, "majority"):
        raise ProjectError(f"{place}: the name '{kind.name}' is taken. Give it another.")
    if kind.head not in get_args(LabelKind):
        raise ProjectError(f"{place}.head must be one of {', '.join(map(repr, get_args(LabelKind)))}.")
    if not isinstance(kind.ablations, dict) or not all(
        isinstance(name, str) and isinstance(changes, dict) for name, changes in kind.ablations.items()
    ):
        raise ProjectError(f'{place}.ablations must name changes of settings, as in {{"small": {{"k": 1}}}}.')
    for name in kind.ablations:
        if name == kind.name or name.startswith("majority"):
            raise ProjectError(f"{place}.ablations: the name '{name}' is taken. Choose another.")


class PluginModel(contract.Model):
    """A user's Model with the settings of one task."""

    dagster_kind = "python"

    code: SkipValidation[Code]
    class_name: str
    plugin_name: str
    head: LabelKind
    # system -> its settings as the project file would give them. The model itself is first.
    systems: dict[str, dict[str, Any]]
    json_settings: dict[str, Any]

    @classmethod
    def of(cls, code: Code, model: Model, table: dict[str, Any]) -> PluginModel:
        """Wraps the user's object, which was made from `table`."""
        kind, systems = type(model), {model.name: table}
        for name, changes in model.ablations.items():
            systems[name] = table | dict(changes)
            try:
                kind.model_validate(systems[name])
            except ValidationError as error:
                problem = error.errors()[0]
                cause = ": ".join(map(str, (*problem["loc"], problem["msg"])))
                raise ProjectError(f"{kind.__name__}.ablations['{name}'] is not valid ({cause}).") from None
        return cls(
            code=code,
            class_name=kind.__name__,
            plugin_name=model.name,
            head=model.head,
            systems=systems,
            json_settings=settings_as_json(model),
        )

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.plugin_name

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"the model “{self.name}” of a plug-in"

    def settings(self, *, changed_only: bool = False) -> dict[str, Any]:
        # A reader of the report does not know the defaults. No setting's name can have a space.
        return self.json_settings | ({} if changed_only else {"plug-in code": self.code.digest})

    def extra_hashed_content(self, task_data: TaskData) -> list[Any]:
        return [VERSION, self.code.digest]

    def why_unusable(self, head: LabelKind, balance: float) -> str | None:
        if head == self.head:
            return None
        return f'{self.class_name} has the head "{self.head}", and the task "{head}". Set `head` in one.'

    def count_steps(self, task_data: TaskData, training_data: TrainingData, fold: TaskFold) -> int:
        return len(self.systems)

    def fit(
        self, task_data: TaskData, training_data: TrainingData, fold: TaskFold, advance: Advance
    ) -> Iterator[Predictions]:
        for system in self.systems:
            state, validation = self._fit(system, training_data, fold.train, task_data.seed), None
            if task_data.cross_validated:
                fit_rows, rows = fold.single_validation
                inner = self._fit(system, training_data, fit_rows, task_data.seed)
                validation = ValidationPredictions(
                    rows, self._outputs(system, inner, training_data.examples, rows)
                )
            outputs = self._outputs(system, state, training_data.examples, fold.predicted)
            yield Predictions(system, task_data.seed, outputs, weights=state, validation=validation)
            advance(1)

    def predict(
        self, task_data: TaskData, head: Head, examples: Examples, states: Sequence[StateDict]
    ) -> Predictions:
        import torch

        outputs = [
            self._outputs(self.name, state, examples, np.arange(len(task_data.rows))) for state in states
        ]
        return Predictions(self.name, task_data.seed, torch.stack(outputs).mean(dim=0))

    def _new(self, system: str) -> Model:
        """Returns a new object of the user's class, so that `predict` can rely on the weights alone."""
        return getattr(self.code.load(), self.class_name).model_validate(self.systems[system])

    def _fit(
        self, system: str, training_data: TrainingData, rows: RowIndices, seed: int
    ) -> dict[str, Tensor]:
        """Returns the plug-in's weights, and the outputs for a sample that has no feature."""
        import torch

        state = {"prior": training_data.head.prior(training_data.targets[rows])}
        if not len(rows := rows[training_data.examples.has_input(rows)]):
            raise ProjectError("No training sample of a fold has any feature. `affectline status` says why.")
        model, features = self._new(system), _vectors(training_data.examples, rows)
        with self.code.explaining_errors():
            weights = model.fit(features, training_data.targets[rows].numpy(), seed)
        if not isinstance(weights, Mapping) or not all(isinstance(name, str) for name in weights):
            raise ProjectError(f"{self.class_name}.fit must return a dict of named arrays of numbers.")
        for name, values in weights.items():
            try:
                state[_WEIGHTS_PREFIX + name] = torch.from_numpy(_numbers(values))
            except (TypeError, ValueError, RuntimeError) as error:
                raise ProjectError(
                    f"{self.class_name}.fit must give an array of numbers for '{name}' ({error}). "
                    "Nothing is pickled, so return an estimator's parameters and not the estimator."
                ) from error
        return state

    def _outputs(self, system: str, state: StateDict, examples: Examples, rows: RowIndices) -> Tensor:
        """Returns logits, or sentiments, [rows, C]."""
        import torch

        outputs, seen = state["prior"].repeat(len(rows), 1), examples.has_input(rows)
        if not seen.any():
            return outputs
        weights = {
            name.removeprefix(_WEIGHTS_PREFIX): tensor.numpy().copy()
            for name, tensor in state.items()
            if name != "prior"
        }
        model, features = self._new(system), _vectors(examples, rows[seen])
        with self.code.explaining_errors():
            returned = model.predict(weights, features)
        values = torch.from_numpy(self._checked(returned, (int(seen.sum()), outputs.shape[1])))
        if self.head != "sentiment":
            values = values.clamp(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            values = values.log() if self.head == "single" else values.logit()
        outputs[torch.from_numpy(seen)] = values.float()
        return outputs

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
        if self.head != "sentiment" and (values.min() < -1e-4 or values.max() > 1 + 1e-4):
            raise ProjectError(f"{method} must return probabilities, which lie between 0 and 1.")
        if self.head == "single" and not np.allclose(values.sum(axis=1), 1, atol=0.01):
            raise ProjectError(f"{method} must return probabilities that add up to 1 for each sample.")
        return values


def _vectors(examples: Examples, rows: RowIndices) -> dict[str, np.ndarray]:
    """Returns feature -> [rows, W], with NaN where it is absent."""
    vectors = {}
    for stream in examples.streams.values():
        present = stream.present[rows, 0]
        vectors[stream.feature] = np.where(present[:, None], stream.array.read(rows, present)[:, 0], np.nan)
    return vectors


def _numbers(values: Any) -> np.ndarray:
    """Returns a copy as an array, since the plug-in may fill the same one again."""
    if (array := np.asarray(values).copy()).dtype.kind not in "biuf":
        raise TypeError(f"it has the type {type(values).__name__}, with {array.dtype} values")
    return array
