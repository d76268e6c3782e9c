"""`fusion`: one probe for each modality, and a gate that decides per sample how much each one counts.

The gate learns from predictions on rows that the probes did not see. Trained together with them, it would
favour whichever modality memorises the training set best.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from affectline.models.examples import Batch
from affectline.models.heads import log_probabilities
from affectline.models.probe import ChosenProbe, Probe
from affectline.models.trainer import Lesson, minimise
from affectline.scoring.splits import Fold

# On the summed loss, so they fade as validation data grows: little data leaves the gate near a constant.
GATE_PENALTY = 4.0
LEVEL_PENALTY = 0.1


class Fusion(nn.Module):
    def __init__(self, experts: Mapping[str, Probe]) -> None:
        super().__init__()
        self.experts = nn.ModuleDict(experts)
        self.gate = nn.Linear(2 * len(experts), len(experts))
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)
        self.prior_level = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        """Logits [B, C]."""
        present = torch.cat([batch.present[name][:, 0] for name in self.experts], dim=1)
        return self.combine([expert(batch) for expert in self.experts.values()], present, batch.allowed)

    def combine(self, logits: list[Tensor], present: Tensor, allowed: Tensor) -> Tensor:
        """Each of the M experts' logits [B, C], and which of them saw anything [B, M] -> logits [B, C]."""
        opinions = torch.stack([log_probabilities(own, allowed) for own in logits], dim=1)
        present = present.float()
        entropy = -(opinions.exp() * opinions).sum(dim=2) / math.log(opinions.shape[2])
        weights = F.softplus(self.gate(torch.cat([present, present * (1 - entropy)], dim=1))) * present
        total = (weights[:, :, None] * opinions.masked_fill(~allowed[:, None], 0)).sum(dim=1)
        # Each opinion contains the class shares; they should count once, also when there is no opinion.
        surplus = present.sum(dim=1, keepdim=True) - 1
        prior = next(iter(self.experts.values())).get_buffer("prior")
        return total - F.softplus(self.prior_level) * surplus * prior


def fit_fusion(experts: Mapping[str, ChosenProbe], lesson: Lesson, fold: Fold) -> tuple[Fusion, Tensor]:
    """Also returns its logits for the fold's validation rows."""
    examples, rows = lesson.examples, fold.validation_rows
    fusion = Fusion({name: chosen.probe for name, chosen in experts.items()}).to(examples.device)
    logits = [chosen.held_out.to(examples.device) for chosen in experts.values()]
    present = torch.from_numpy(np.hstack([examples.streams[name].present[rows] for name in experts]))
    present, allowed = present.to(examples.device), examples.allowed[rows].to(examples.device)

    def terms() -> Iterator[Tensor]:
        levels = fusion.gate.bias.square().sum() + fusion.prior_level.square()
        yield (GATE_PENALTY * fusion.gate.weight.square().sum() + LEVEL_PENALTY * levels) / (2 * len(rows))
        yield lesson.loss(fusion.combine(logits, present, allowed), rows)

    minimise(fusion.parameters(), terms)
    return fusion.requires_grad_(False), fusion.combine(logits, present, allowed).cpu()
