"""Parts that several networks share."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from affectline.models.training.examples import Batch

ATTENTION_HEADS = 4
# In deviations. Descriptors such as openSMILE's have outliers that would drown all else.
CLAMP = 8.0


class Standardise(nn.Module):
    """Standardises one stream. `trainer.init_statistics` gives it the training rows' mean and deviation.

    `noise`, in deviations, is added in training. It does for a network what the L2 penalty does for a probe.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, stream: str, width: int, noise: float = 0.0) -> None:
        super().__init__()
        self.stream, self.noise = stream, noise
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def forward(self, batch: Batch) -> Tensor:
        """Returns the values [B, K, T, W], with zeros where the stream is not present."""
        values = ((batch.values[self.stream] - self.centre) / self.spread).clamp(-CLAMP, CLAMP)
        if self.training and self.noise:
            values = values + self.noise * torch.randn_like(values)
        return torch.where(batch.present[self.stream][..., None], values, 0.0)


class InputProjection(nn.Module):
    """Standardises every stream and projects it to one width."""

    def __init__(
        self, shapes: Mapping[str, Sequence[int]], width: int, dropout: float, noise: float = 0.0
    ) -> None:
        super().__init__()
        self.streams = nn.ModuleDict(
            {
                name: nn.Sequential(
                    Standardise(name, shape[1], noise),
                    nn.Linear(shape[1], width),
                    nn.GELU(),
                    nn.Dropout(dropout),
                )
                for name, shape in shapes.items()
            }
        )

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Returns stream -> [B, K, T, D], with zeros where it is not present."""
        return {
            name: project(batch) * batch.present[name][..., None] for name, project in self.streams.items()
        }


class AttentionPooling(nn.Module):
    """Transformer layers over a set of tokens, read out through one more token that is always there."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.readout = nn.Parameter(torch.zeros(width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, ATTENTION_HEADS, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        """Returns one vector [B, D] for the tokens [B, L, D] that are present [B, L]."""
        # Starting from the mean, the layers need only learn what it misses.
        readout = self.readout + masked_mean(tokens, present)
        tokens = torch.cat([readout[:, None], tokens], dim=1)
        hidden = nn.functional.pad(~present, (1, 0), value=False)
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=hidden)
        return tokens[:, 0]


def masked_mean(tokens: Tensor, present: Tensor) -> Tensor:
    """Returns the mean [..., D] of the tokens [..., L, D] that are present [..., L], or zero if none is."""
    return (tokens * present[..., None]).sum(dim=-2) / present.sum(dim=-1, keepdim=True).clamp_min(1)


def learnt_embeddings(count: int, width: int) -> nn.Parameter:
    """Returns vectors [count, D] to be learnt, which mark a token's position, stream or speaker."""
    return nn.Parameter(0.3 * torch.randn(count, width))


def look_up(embeddings: Tensor, codes: Tensor) -> Tensor:
    """Returns the rows [..., D] of the embeddings [count, D] that the codes [...] name."""
    return nn.functional.one_hot(codes, len(embeddings)).float() @ embeddings


class Output(nn.Module):
    """The last layer. Until trained it gives the prior, so features that tell nothing leave the majority."""

    prior: Tensor

    def __init__(self, width: int, outputs: int, branches: int = 1) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(branches, branches * width)
        self.dropout = nn.Dropout(0.1)
        self.linear = nn.Linear(branches * width, outputs)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        self.register_buffer("prior", torch.zeros(outputs))

    def forward(self, vectors: Tensor) -> Tensor:
        """Returns the outputs [B, C] for vectors [B, branches * D]."""
        return self.prior + self.linear(self.dropout(self.norm(vectors)))


class TokenFusion(nn.Module):
    """Conv-Attention: one branch weighs the streams token by token, and the other convolves along time."""

    def __init__(self, shapes: Mapping[str, Sequence[int]], width: int) -> None:
        super().__init__()
        self.streams = nn.ModuleDict(
            {
                name: nn.Sequential(Standardise(name, shape[1]), _mlp(shape[1], width))
                for name, shape in shapes.items()
            }
        )
        self.weigh = nn.Sequential(_mlp(len(shapes) * width, width), nn.Linear(width, len(shapes)))
        self.narrow = nn.Linear(len(shapes) * width, width)
        self.blocks = nn.ModuleList(nn.Conv1d(width, width, 3, padding=1) for _ in range(4))

    def branches(self, batch: Batch, attention: bool = True, convolution: bool = True) -> Iterator[Tensor]:
        """Yields the tokens [B, T, D] of each branch that is asked for."""
        projected = [
            (mlp(batch) * batch.present[name][..., None])[:, 0] for name, mlp in self.streams.items()
        ]
        # A stream of one step, such as the middle frame or the text, stands beside every token.
        streams = torch.stack(torch.broadcast_tensors(*projected), dim=2)
        joined = streams.flatten(2)
        if attention:
            yield (self.weigh(joined)[..., None] * streams).sum(dim=2)
        if convolution:
            channels = self.narrow(joined).transpose(1, 2)
            for block in self.blocks:
                channels = channels + nn.functional.silu(block(channels))
            yield channels.transpose(1, 2)


def _mlp(inputs: int, width: int) -> nn.Module:
    sizes = [(inputs, 4 * width), (4 * width, width)]
    return nn.Sequential(*(part for size in sizes for part in (nn.Linear(*size), nn.ReLU(), nn.Dropout(0.1))))
