"""The gate with which `fusion` joins its features' predicted ratings."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from affectline.models.training.examples import Batch


class RatingGate(nn.Module):
    """Weighs M linear models' departures from the mean, for each target and by which features are present."""

    def __init__(self, experts: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.experts = nn.ModuleDict(experts)
        self.gate = nn.Linear(len(experts), len(experts) * len(self._mean))
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)

    @property
    def _mean(self) -> Tensor:
        return next(iter(self.experts.values())).get_buffer("prior")

    def forward(self, batch: Batch) -> Tensor:
        present = torch.cat([batch.present[name][:, 0] for name in self.experts], dim=1)
        return self.combine([expert(batch) for expert in self.experts.values()], present, batch.class_mask)

    def combine(self, outputs: list[Tensor], present: Tensor, class_mask: Tensor) -> Tensor:
        """Returns ratings [B, C] from each expert's [B, C], and bool [B, M] for which had an input."""
        departures = (torch.stack(outputs, dim=1) - self._mean) * present[:, :, None]
        weights = softplus(self.gate(present.float())).view_as(departures)
        return self._mean + (weights * departures).sum(dim=1)
