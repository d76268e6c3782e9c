"""The tuned layers with a linear head."""

import numpy as np
import torch
from torch import Tensor, nn

from affectline.models.finetune.examples import TokenBatch, TokenExamples
from affectline.models.finetune.layers import PretrainedLayers, TunedLayers
from affectline.models.training.layers import Output
from affectline.scoring.splits import RowIndices

# Enough training samples to standardise the layers' output by.
MOMENT_ROWS = 256


class TunedNetwork(nn.Module):
    """Turns the layers' vector of each sample into outputs [B, C]. A sample without text gets the prior."""

    centre: Tensor
    spread: Tensor

    def __init__(self, pretrained: PretrainedLayers, lora_rank: int | None, outputs: int) -> None:
        super().__init__()
        width = pretrained.config.hidden_size
        self.encoder, self.output = TunedLayers(pretrained, lora_rank), Output(width, outputs)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    @torch.no_grad()
    def standardise_by(self, examples: TokenExamples, rows: RowIndices) -> None:
        """Measures the untuned output on some of the rows. Most of it is the same for every line."""
        self.eval()
        drawn = np.sort(rows[torch.randperm(len(rows))[:MOMENT_ROWS].numpy()])
        vectors = torch.cat([self._vectors(examples.batch(chunk)) for chunk in examples.chunks(drawn)])
        spread = vectors.std(dim=0, correction=0)
        self.centre, self.spread = vectors.mean(dim=0), torch.where(spread > 1e-4, spread, 1.0)

    def forward(self, batch: TokenBatch) -> Tensor:
        outputs = self.output((self._vectors(batch) - self.centre) / self.spread)
        has_text = torch.bincount(batch.tokens.samples, minlength=len(outputs)) > 0
        return torch.where(has_text[:, None], outputs, self.output.prior)

    def _vectors(self, batch: TokenBatch) -> Tensor:
        return self.encoder(batch.tokens, len(batch.class_mask))
