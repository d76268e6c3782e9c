"""An encoder's upper layers, run on tokens that are packed end to end.

transformers would pad each line to its batch's longest, which nearly triples the work on dialogue. Here only
attention sees padding, and the last layer computes only the tokens that are read.

Shapes: P packed tokens, R of them read, S windows of at most T tokens, H heads, and the width D.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from affectline.features.encoders.loading import load_transformers
from affectline.features.layer_settings import number_layers
from affectline.features.weights import Weights
from affectline.models.finetune.families import FAMILIES

# LoRA's alpha over its rank, as in the defaults of `language`.
LORA_SCALE = 2.0


@dataclass(frozen=True)
class PackedTokens:
    """The tokens of some samples, window after window."""

    # [P, D]
    states: Tensor
    # [P]: the number of each token's window, and of its sample
    windows: Tensor
    samples: Tensor
    # bool [P]: whether its last state counts towards its sample's vector
    is_read: Tensor


@dataclass(frozen=True)
class _Grid:
    """Where packed tokens lie once each window has a row of its own."""

    # bool [S, T]
    filled: Tensor

    @classmethod
    def of(cls, windows: Tensor) -> "_Grid":
        lengths = torch.bincount(windows)
        return cls(torch.arange(int(lengths.max()), device=windows.device) < lengths[:, None])

    def pad(self, packed: Tensor) -> Tensor:
        """[P, ...] -> [S, T, ...]"""
        return packed.new_zeros(*self.filled.shape, *packed.shape[1:]).index_put_((self.filled,), packed)


class LoraLinear(nn.Module):
    """A frozen linear layer plus a learnt one of low rank. Only the latter is in its state."""

    weight: Tensor
    bias: Tensor

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.register_buffer("weight", frozen.weight.detach(), persistent=False)
        self.register_buffer("bias", frozen.bias.detach(), persistent=False)
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Parameter(torch.zeros(rank, frozen.out_features))

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows, self.weight, self.bias).addmm_(self.down(rows), self.up, alpha=LORA_SCALE)


class _Layer(nn.Module):
    def __init__(self, pretrained: nn.Module, config: Any, lora_rank: int | None) -> None:
        from transformers.activations import get_activation

        super().__init__()
        family = FAMILIES[config.model_type]
        linears: list[Any] = list(map(pretrained.get_submodule, family.linears))
        self.query, self.key, self.value, self.merge, self.expand, self.contract = (
            LoraLinear(linear, lora_rank) if lora_rank else copy.deepcopy(linear) for linear in linears
        )
        self.norms = nn.ModuleList(copy.deepcopy(pretrained.get_submodule(name)) for name in family.norms)
        self.activation = get_activation(getattr(config, family.activation))
        self.dropout = nn.Dropout(getattr(config, family.dropout))
        self.heads = config.num_attention_heads

    def forward(
        self, states: Tensor, grid: _Grid, asking: Tensor, asking_grid: _Grid, bias: Tensor
    ) -> Tensor:
        """Returns the next states [R, D] of the tokens `asking` [R, D], which attend to `states` [P, D]."""

        def by_head(packed: Tensor, places: _Grid) -> Tensor:
            return places.pad(packed).unflatten(2, (self.heads, -1)).transpose(1, 2)

        attended = F.scaled_dot_product_attention(
            by_head(self.query(asking), asking_grid),
            by_head(self.key(states), grid),
            by_head(self.value(states), grid),
            bias,
        )
        attended = attended.transpose(1, 2)[asking_grid.filled].flatten(1)
        asking = self.norms[0](asking + self.dropout(self.merge(attended)))
        return self.norms[1](asking + self.dropout(self.contract(self.activation(self.expand(asking)))))


@dataclass(frozen=True)
class PretrainedLayers:
    """An encoder's layers above the frozen ones, as they were published."""

    config: Any
    layers: Sequence[nn.Module]
    # [H, 2 T - 1], MPNet's only: what attention adds for a key from T - 1 before its query to T - 1 after.
    distance_bias: Tensor | None

    @classmethod
    def load(cls, weights: Weights, layer: int | None) -> "PretrainedLayers":
        """Loads the layers above the hidden state `layer`."""
        model, bias = load_transformers(weights), None
        layers = model.get_submodule(FAMILIES[model.config.model_type].layers)
        if model.config.model_type == "mpnet":
            longest = torch.zeros(1, model.config.max_position_embeddings)
            (square,) = model.encoder.compute_position_bias(longest).detach()
            bias = torch.cat([square[:, 1:, 0].flip(1), square[:, 0]], dim=1)
        return cls(model.config, list(layers[number_layers(layer, None, len(layers))[0] :]), bias)


class TunedLayers(nn.Module):
    """A trainable copy of the layers. With `lora_rank`, only its adapters and its norms are trained."""

    distance_bias: Tensor | None

    def __init__(self, pretrained: PretrainedLayers, lora_rank: int | None) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _Layer(layer, pretrained.config, lora_rank) for layer in pretrained.layers
        )
        self.register_buffer("distance_bias", pretrained.distance_bias, persistent=False)

    def forward(self, tokens: PackedTokens, sample_count: int) -> Tensor:
        """Returns each sample's mean [B, D] of its read tokens' last states, or zero if it has none."""
        states, sums = tokens.states, tokens.states.new_zeros(sample_count, tokens.states.shape[1])
        if not len(states):
            return sums
        *lower, last = self.layers
        grid, read_grid = _Grid.of(tokens.windows), _Grid.of(tokens.windows[tokens.is_read])
        positions = grid.filled.nonzero()[:, 1]
        bias = self._attention_bias(grid, grid.pad(positions))
        for layer in lower:
            states = layer(states, grid, states, grid, bias)
        bias = self._attention_bias(grid, read_grid.pad(positions[tokens.is_read]))
        states = last(states, grid, states[tokens.is_read], read_grid, bias)
        # A product, since adding by index gives other bits each time on a GPU.
        shares = F.one_hot(tokens.samples[tokens.is_read], sample_count).T.float()
        return F.normalize(shares, p=1, dim=1) @ states

    def _attention_bias(self, grid: _Grid, query_positions: Tensor) -> Tensor:
        """Returns what hides the padding, and tells MPNet the distances, as broadcasts to [S, H, Q, T]."""
        padding = torch.where(grid.filled, 0.0, -torch.inf)[:, None, None]
        if self.distance_bias is None:
            return padding
        distances = torch.arange(grid.filled.shape[1], device=padding.device) - query_positions[:, :, None]
        return padding + self.distance_bias[:, distances + self.distance_bias.shape[1] // 2].transpose(0, 1)
