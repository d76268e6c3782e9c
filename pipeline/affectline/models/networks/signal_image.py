"""`signal_image`: a Res-SIN-style residual network over EDA images, joined with any other features."""

import math
from typing import get_args

import torch
from torch import Tensor, nn

from affectline.config.task import Signal
from affectline.models.examples import Batch
from affectline.models.networks.contract import Blueprint, Network
from affectline.models.networks.layers import Intake, Output
from affectline.models.trainer import Schedule
from affectline.models.views import images

# Unless often hidden in training, the images are memorised before other features are learnt.
IMAGE_DROPOUT = 0.5


class Residual(nn.Module):
    """Halves the height and the width."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.long = nn.Sequential(
            _convolution(inputs, outputs, 3, 2), nn.ReLU(), _convolution(outputs, outputs, 3, 1)
        )
        self.short = _convolution(inputs, outputs, 1, 2)

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.long(pixels) + self.short(pixels)).relu()


class SignalImage(Network):
    usual_width = 32
    view = images
    schedule = Schedule(rate=2e-3)

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        width = self.width
        self.channels = [at for at, name in enumerate(get_args(Signal)) if name in blueprint.task.signals]
        self.residual = None
        if "eda" in blueprint.shapes:
            self.residual = nn.Sequential(
                _convolution(len(self.channels), width // 4, 5, 2),
                nn.ReLU(),
                Residual(width // 4, width // 2),
                Residual(width // 2, width),
                Residual(width, width),
            )
        others = {name: shape for name, shape in blueprint.shapes.items() if name != "eda"}
        self.intake = Intake(others, width, dropout=0.3)
        self.output = Output(width, blueprint.outputs, branches=len(blueprint.shapes))

    def forward(self, batch: Batch) -> Tensor:
        vectors = [steps[:, 0, 0] for steps in self.intake(batch).values()]
        if self.residual:
            pixels = batch.values["eda"][:, 0, self.channels]
            pixels = pixels.unflatten(2, (math.isqrt(pixels.shape[2]), -1))
            shown = batch.present["eda"][:, 0, :1]
            if self.training and vectors:
                shown = shown & (torch.rand(shown.shape, device=shown.device) > IMAGE_DROPOUT)
            vectors.append(self.residual(pixels - 0.5).mean(dim=(2, 3)) * shown)
        return self.output(torch.cat(vectors, dim=1))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    # Batch normalisation would let the blank images of masked samples shift the others.
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.GroupNorm(1, outputs)
    )
