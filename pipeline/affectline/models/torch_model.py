"""The base of the models that are one torch module, which maps a Batch to outputs [B, C]."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from affectline.models.contract import Model, Predictions, Shapes, State
from affectline.models.task_data import TaskData

if TYPE_CHECKING:
    from torch import nn

    from affectline.models.training.examples import Examples
    from affectline.models.training.heads import Head


class TorchModel(Model):
    @abstractmethod
    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        """Returns the untrained module. `ablation` is one of the model's own, or None for all of it."""

    def predict(self, task: TaskData, head: Head, examples: Examples, states: Sequence[State]) -> Predictions:
        import torch

        from affectline.models.training.trainer import infer

        module, outputs = self.build(examples.shapes, len(head.classes)), []
        for state in states:
            module.load_state_dict(state)
            outputs.append(infer(module.to(examples.device), examples, np.arange(len(task.rows))))
        return Predictions(self.name, task.seed, torch.stack(outputs).mean(dim=0))
