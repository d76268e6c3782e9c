"""`fusion` with Conv-Attention: a classifier on the fusion module of Emotion-LLaMAv2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

from affectline.features.contract import Extractor
from affectline.models import views
from affectline.models.contract import Shapes
from affectline.models.network import DEFAULT_WIDTH, NetworkModel

if TYPE_CHECKING:
    from torch import Tensor, nn

    from affectline.models.training.examples import Batch


class ConvAttention(NetworkModel):
    name = "fusion"
    selecting_settings: ClassVar = {"fusion": "conv_attention"}
    description = "a classifier on the Conv-Attention module of Emotion-LLaMAv2 {emotion_llama}"

    fusion: Literal["conv_attention"]

    def view(self, extractor: Extractor) -> views.View:
        return views.tokens(extractor, others=views.layered)

    def module_ablations(self, shapes: Shapes) -> Sequence[str]:
        return ("no attention", "no convolution")

    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        from affectline.models.training.layers import Output, TokenFusion

        width = self.width or DEFAULT_WIDTH

        class Network(TokenFusion):
            def __init__(self) -> None:
                super().__init__(shapes, width)
                self.output = Output(width, outputs)

            def forward(self, batch: Batch) -> Tensor:
                branches = self.branches(batch, ablation != "no attention", ablation != "no convolution")
                return self.output(sum(branch.mean(dim=1) for branch in branches))

        return Network()
