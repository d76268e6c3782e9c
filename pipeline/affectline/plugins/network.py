"""The base class of a user's torch network, and the adapter that hands it to the shared trainer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from affectline.errors import ProjectError
from affectline.features.contract import Extractor
from affectline.models import views
from affectline.models.contract import Advance, Predictions, Shapes, StateDict
from affectline.models.network import NetworkModel
from affectline.models.task_data import TaskData, TaskFold
from affectline.models.vector_model import rows_with_input
from affectline.plugins.model_adapter import ModelAdapter, NamedModel, check_names

if TYPE_CHECKING:
    from torch import nn

    from affectline.models.training.examples import Examples
    from affectline.models.training.heads import Head
    from affectline.models.training.trainer import TrainingData

# A kind of feature -> its column that changes over a sample's time.
_SEQUENCE_COLUMNS = {"frames": "embedding", "audio": "tokens"}


class Network(NamedModel, ABC):
    """A torch network of one's own, used by a [tasks.*] table with `model = NAME`.

    Annotated attributes of a subclass are its keys in that table, beside the trainer's below.
    """

    # Whether the module is called with sequences and their masks, in place of one vector for each feature.
    sequences: ClassVar[bool] = False

    # How many networks are trained, from the task's `seed` upwards.
    seeds: int = Field(default=1, ge=1, le=100)
    # At most. None is the trainer's own.
    epochs: int | None = Field(default=None, ge=1)
    # The learning rate, and the samples of a step.
    rate: float = Field(default=NetworkModel.learning_rate, gt=0)
    batch: int = Field(default=NetworkModel.batch_rows, ge=1)

    @abstractmethod
    def build(self, shapes: Mapping[str, tuple[int, ...]], outputs: int, /) -> nn.Module:
        """Returns the untrained module, which gives logits, or values, [B, outputs].

        `shapes` maps each feature's name to (W,), or with `sequences` to (T, W). The module is called with
        feature -> standardised values [B, *shape], which are zero where the feature is absent. With
        `sequences` it is also given feature -> bool [B, T], which is true where a step is present.
        """


def check_network(place: str, kind: type[Network]) -> None:
    """Raises ProjectError, starting with `place`, if a user's class declares something impossible."""
    check_names(place, kind)
    if not isinstance(kind.sequences, bool):
        raise ProjectError(f"{place}.sequences must be True or False.")
    for name, changes in kind.ablations.items():
        if "seeds" in changes:
            raise ProjectError(f"{place}.ablations['{name}'] cannot change `seeds`. Remove that.")


class PluginNetwork(ModelAdapter, NetworkModel):
    """A user's Network with the settings of one task. Each ablation is trained as a copy under its name."""

    # A user's module may need every feature, so none is tried alone.
    ablations: bool = False
    # While fitting: the outputs for a sample without any feature. It is stored with the weights.
    prior: tuple[float, ...] | None = None

    @property
    def learning_rate(self) -> float:  # type: ignore[override]
        return self._network.rate

    @property
    def batch_rows(self) -> int:  # type: ignore[override]
        return self._network.batch

    @property
    def _network(self) -> Network:
        return self.new_object(self.name)

    def view(self, extractor: Extractor) -> views.View:
        if self._network.sequences and (column := _SEQUENCE_COLUMNS.get(extractor.kind)):
            view = views.sequences({extractor.kind: column})
            return views.of_usual_count(view) if extractor.kind == "frames" else view
        return super().view(extractor)

    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        import torch

        from affectline.plugins.network_module import UserModule

        return UserModule(self._network, shapes, torch.tensor(self.prior or [0.0] * outputs))

    def count_steps(self, task_data: TaskData, training_data: TrainingData, fold: TaskFold) -> int:
        return self.seeds * len(self.tables)

    def fit(
        self, task_data: TaskData, training_data: TrainingData, fold: TaskFold, advance: Advance
    ) -> Iterator[Predictions]:
        fit_rows, validation_rows = fold.single_validation
        prior = tuple(training_data.head.prior(training_data.targets[fit_rows]).tolist())
        fit_rows = rows_with_input(training_data.examples, fit_rows)
        fold = replace(fold, single_validation=(fit_rows, validation_rows))
        for system in self.tables:
            epochs = self.new_object(system).epochs
            copy = self.model_copy(update={"plugin_name": system, "epochs": epochs, "prior": prior})
            with self.code.explaining_errors():
                yield from NetworkModel.fit(copy, task_data, training_data, fold, advance)

    def predict(
        self, task_data: TaskData, head: Head, examples: Examples, states: Sequence[StateDict]
    ) -> Predictions:
        with self.code.explaining_errors():
            return super().predict(task_data, head, examples, states)
