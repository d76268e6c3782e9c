"""`pair`: SMTA-style attention over modality and time together."""

from typing import ClassVar

import torch
from torch import Tensor

from affectline.models.examples import Batch
from affectline.models.networks.contract import Blueprint, Network
from affectline.models.networks.layers import Attention, Intake, Output, marks, masked_mean
from affectline.models.views import TIMELINE_STEPS, timeline


class Pair(Network):
    view = timeline
    omissions: ClassVar = {"no characters": "people"}

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.intake = Intake(blueprint.shapes, self.width, dropout=0.2)
        self.streams = marks(len(blueprint.shapes), self.width)
        self.times = marks(TIMELINE_STEPS, self.width)
        self.attention = Attention(self.width, layers=2)
        self.output = Output(self.width, blueprint.outputs)

    @staticmethod
    def ablations(blueprint: Blueprint) -> tuple[str, ...]:
        return ("no temporal context",) if any(shape[0] > 1 for shape in blueprint.shapes.values()) else ()

    def forward(self, batch: Batch) -> Tensor:
        tokens, present = [], []
        for (name, steps), mark in zip(self.intake(batch).items(), self.streams, strict=True):
            steps, seen = steps[:, 0], batch.present[name][:, 0]
            if self.ablation == "no temporal context":
                steps, seen = masked_mean(steps, seen)[:, None], seen.any(dim=1, keepdim=True)
            tokens.append(steps + mark + (self.times if steps.shape[1] > 1 else 0))
            present.append(seen)
        return self.output(self.attention(torch.cat(tokens, dim=1), torch.cat(present, dim=1)))
