"""`dialogue`: a turn attends to the turns around it, knowing how far away each is and whose it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from affectline.models import context_windows
from affectline.models.contract import Shapes
from affectline.models.network import DEFAULT_WIDTH, NetworkModel
from affectline.models.task_data import TaskData
from affectline.samples import Sample

if TYPE_CHECKING:
    from torch import Tensor, nn

    from affectline.models.training.examples import Batch

DROPOUT = 0.2
INPUT_NOISE = 1.0
# A turn's neighbours identify it, and would let its label be memorised.
TURN_DROPOUT = 0.3


class Dialogue(NetworkModel):
    name = "dialogue"
    description = "a network in which a turn attends to the turns around it"
    reads_dialogues = True
    batch_rows = 64

    past_turns: int = Field(default=8, ge=0, le=200)
    future_turns: int = Field(default=0, ge=0, le=200)

    @property
    def turns_ahead(self) -> int:
        return self.future_turns

    def why_dataset_unusable(self, samples: Sequence[Sample]) -> str | None:
        if any(sample.dialogue for sample in samples):
            return None
        return "has no `dialogue`. Map that role, or change `model`."

    def windows(self, task_data: TaskData) -> tuple[np.ndarray, int]:
        return context_windows.turns(task_data.dialogues, self.past_turns, self.future_turns), self.past_turns

    def module_ablations(self, shapes: Shapes) -> Sequence[str]:
        return ("no context", "no speakers") if self.past_turns + self.future_turns else ()

    def build(self, shapes: Shapes, outputs: int, ablation: str | None = None) -> nn.Module:
        import torch
        from torch import nn

        from affectline.models.training import layers

        width, turn_count = self.width or DEFAULT_WIDTH, 1 + self.past_turns + self.future_turns

        class Network(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.intake = layers.InputProjection(shapes, width, DROPOUT, INPUT_NOISE)
                self.distances = layers.learnt_embeddings(turn_count, width)
                self.voices = layers.learnt_embeddings(context_windows.SPEAKER_CODES, width)
                self.norm = nn.LayerNorm(width)
                self.attention = nn.MultiheadAttention(width, layers.ATTENTION_HEADS, batch_first=True)
                self.mix = nn.Sequential(
                    nn.Linear(2 * width, width), nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(width, width)
                )
                self.output = layers.Output(width, outputs)

            def forward(self, batch: Batch) -> Tensor:
                turns = torch.stack([tokens[:, :, 0] for tokens in self.intake(batch).values()]).sum(dim=0)
                hidden = ~torch.cat(list(batch.present.values()), dim=2).any(dim=2)
                if ablation == "no context":
                    hidden[:] = True
                elif self.training:
                    hidden |= torch.rand(hidden.shape, device=hidden.device) < TURN_DROPOUT
                hidden[:, 0] = False
                tokens = turns + self.distances
                if ablation != "no speakers":
                    tokens = tokens + layers.look_up(self.voices, batch.speaker_codes)
                tokens = self.norm(tokens)
                context, _ = self.attention(
                    tokens[:, :1], tokens, tokens, key_padding_mask=hidden, need_weights=False
                )
                this_turn = turns[:, 0]
                return self.output(this_turn + self.mix(torch.cat([this_turn, context[:, 0]], dim=1)))

        return Network()
