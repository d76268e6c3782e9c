"""`pair`: SMTA-style attention over modality and time, for the relationship of a pair of characters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from affectline.features.contract import Extractor
from affectline.models import views
from affectline.models.contract import Shapes
from affectline.models.network import DEFAULT_WIDTH, NetworkModel

if TYPE_CHECKING:
    from torch import Tensor, nn

    from affectline.models.training.examples import Batch


class Pair(NetworkModel):
    name = "pair"
    description = "an SMTA-style network {erato}, which follows that paper's idea and not its equations"
    feature_ablations: ClassVar = {"no characters": "people"}

    def view(self, extractor: Extractor) -> views.View:
        return views.timeline(extractor)

    def module_ablations(self, shapes: Shapes) -> Sequence[str]:
        return ("no temporal context",) if any(shape[0] > 1 for shape in shapes.values()) else ()

    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        import torch
        from torch import nn

        from affectline.models.training import layers

        width = self.width or DEFAULT_WIDTH

        class Network(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.intake = layers.InputProjection(shapes, width, dropout=0.2)
                self.streams = layers.learnt_embeddings(len(shapes), width)
                self.times = layers.learnt_embeddings(views.TIMELINE_STEPS, width)
                self.attention = layers.AttentionPooling(width, layers=2)
                self.output = layers.Output(width, outputs)

            def forward(self, batch: Batch) -> Tensor:
                tokens, present = [], []
                for (name, steps), stream in zip(self.intake(batch).items(), self.streams, strict=True):
                    steps, seen = steps[:, 0], batch.present[name][:, 0]
                    if ablation == "no temporal context":
                        steps, seen = layers.masked_mean(steps, seen)[:, None], seen.any(dim=1, keepdim=True)
                    tokens.append(steps + stream + (self.times if steps.shape[1] > 1 else 0))
                    present.append(seen)
                return self.output(self.attention(torch.cat(tokens, dim=1), torch.cat(present, dim=1)))

        return Network()
