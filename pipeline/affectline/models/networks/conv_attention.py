"""Conv-Attention: streams are weighed token by token in one branch, and convolved along time in the other."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from affectline.models.examples import Batch
from affectline.models.networks.contract import Blueprint, Network
from affectline.models.networks.layers import Output, Standardise
from affectline.models.views import tokens

WIDTH = 128
BLOCKS = 4
DROPOUT = 0.1


class TokenFusion(nn.Module):
    """The module without a head, as a language model reads it."""

    def __init__(self, shapes: Mapping[str, Sequence[int]], width: int) -> None:
        nn.Module.__init__(self)
        self.streams = nn.ModuleDict(
            {
                name: nn.Sequential(Standardise(name, shape[1]), _mlp(shape[1], width))
                for name, shape in shapes.items()
            }
        )
        self.weigh = nn.Sequential(_mlp(len(shapes) * width, width), nn.Linear(width, len(shapes)))
        self.narrow = nn.Linear(len(shapes) * width, width)
        self.blocks = nn.ModuleList(nn.Conv1d(width, width, 3, padding=1) for _ in range(BLOCKS))

    def branches(self, batch: Batch, ablation: str | None = None) -> Iterator[Tensor]:
        """Each [B, T, D]"""
        own = [(mlp(batch) * batch.present[name][..., None])[:, 0] for name, mlp in self.streams.items()]
        # A stream of one step, such as the middle frame or the text, stands beside every token.
        streams = torch.stack(torch.broadcast_tensors(*own), dim=2)
        joined = streams.flatten(2)
        if ablation != "no attention":
            yield (self.weigh(joined)[..., None] * streams).sum(dim=2)
        if ablation != "no convolution":
            channels = self.narrow(joined).transpose(1, 2)
            for block in self.blocks:
                channels = channels + nn.functional.silu(block(channels))
            yield channels.transpose(1, 2)


class ConvAttention(TokenFusion, Network):
    view = tokens

    def __init__(self, blueprint: Blueprint) -> None:
        width = blueprint.task.width or WIDTH
        super().__init__(blueprint.shapes, width)
        self.ablation = blueprint.ablation
        self.output = Output(width, blueprint.outputs)

    @staticmethod
    def ablations(blueprint: Blueprint) -> tuple[str, ...]:
        return ("no attention", "no convolution")

    def forward(self, batch: Batch) -> Tensor:
        return self.output(sum(branch.mean(dim=1) for branch in self.branches(batch, self.ablation)))


def _mlp(inputs: int, width: int) -> nn.Module:
    sizes = [(inputs, 4 * width), (4 * width, width)]
    return nn.Sequential(
        *(part for size in sizes for part in (nn.Linear(*size), nn.ReLU(), nn.Dropout(DROPOUT)))
    )
