"""`signal_image`: a Res-SIN-style residual network over EDA images, joined with any other features."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal, get_args

from pydantic import Field

from affectline.features.contract import Extractor
from affectline.models import views
from affectline.models.contract import Shapes
from affectline.models.network import NetworkModel

if TYPE_CHECKING:
    from torch import Tensor, nn

    from affectline.models.training.examples import Batch

Signal = Literal["mixed", "phasic", "tonic"]

DEFAULT_WIDTH = 32
# Unless often hidden in training, the images are memorised before other features are learnt.
IMAGE_DROPOUT = 0.5


class SignalImage(NetworkModel):
    name = "signal_image"
    description = "a Res-SIN-style network {res_sin} over images of our own recipe"
    learning_rate = 2e-3

    signals: tuple[Signal, ...] = Field(default=get_args(Signal), min_length=1)

    def view(self, extractor: Extractor) -> views.View:
        """Reads EDA as three steps, each the pixels of one signal's image."""
        if extractor.kind == "eda":
            return views.sequences({"eda": "image"})
        return views.layered(extractor)

    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        import torch
        from torch import nn

        from affectline.models.training import layers

        width = self.width or DEFAULT_WIDTH
        channels = [at for at, name in enumerate(get_args(Signal)) if name in self.signals]
        images = [name for name, shape in shapes.items() if shape[0] > 1]

        def convolution(before: int, after: int, kernel: int, stride: int) -> nn.Module:
            # Batch normalisation would let the blank images of masked samples shift the others.
            return nn.Sequential(
                nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.GroupNorm(1, after)
            )

        class Residual(nn.Module):
            """A block that halves the height and the width."""

            def __init__(self, before: int, after: int) -> None:
                super().__init__()
                self.long = nn.Sequential(
                    convolution(before, after, 3, 2), nn.ReLU(), convolution(after, after, 3, 1)
                )
                self.short = convolution(before, after, 1, 2)

            def forward(self, pixels: Tensor) -> Tensor:
                return (self.long(pixels) + self.short(pixels)).relu()

        class Network(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                if images:
                    self.residual = nn.Sequential(
                        convolution(len(channels), width // 4, 5, 2),
                        nn.ReLU(),
                        Residual(width // 4, width // 2),
                        Residual(width // 2, width),
                        Residual(width, width),
                    )
                others = {name: shape for name, shape in shapes.items() if name not in images}
                self.intake = layers.InputProjection(others, width, dropout=0.3)
                self.output = layers.Output(width, outputs, branches=len(shapes))

            def forward(self, batch: Batch) -> Tensor:
                vectors = [steps[:, 0, 0] for steps in self.intake(batch).values()]
                for name in images:
                    pixels = batch.values[name][:, 0, channels]
                    pixels = pixels.unflatten(2, (math.isqrt(pixels.shape[2]), -1))
                    shown = batch.present[name][:, 0, :1]
                    if self.training and len(shapes) > len(images):
                        shown = shown & (torch.rand(shown.shape, device=shown.device) > IMAGE_DROPOUT)
                    vectors.append(self.residual(pixels - 0.5).mean(dim=(2, 3)) * shown)
                return self.output(torch.cat(vectors, dim=1))

        return Network()
