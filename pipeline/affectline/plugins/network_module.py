"""The torch module that stands between the trainer's batches and a user's own module."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from affectline.errors import ProjectError
from affectline.models.contract import Shapes
from affectline.models.training.examples import Batch
from affectline.models.training.layers import Standardise


class UserModule(nn.Module):
    """Standardises the inputs for what a user's Network builds. A sample without any is given the prior."""

    prior: Tensor

    def __init__(self, network: Any, shapes: Shapes, prior: Tensor) -> None:
        super().__init__()
        self.register_buffer("prior", prior)
        self.sequences, self.class_name = network.sequences, type(network).__name__
        # A stream is called by its feature, or by "feature/kind".
        features = {name.partition("/")[0]: (name, tuple(shape)) for name, shape in shapes.items()}
        self.streams = {feature: name for feature, (name, _) in features.items()}
        self.inputs = nn.ModuleList(Standardise(name, shape[1]) for name, shape in features.values())
        self.module = network.build(
            {feature: shape if self.sequences else shape[1:] for feature, (_, shape) in features.items()},
            len(prior),
        )
        if not isinstance(self.module, nn.Module):
            raise ProjectError(f"{self.class_name}.build must return a torch.nn.Module.")
        # A first call gives lazy layers their sizes, which copying and loading the weights need.
        values = {feature: torch.zeros(2, *shape) for feature, (_, shape) in features.items()}
        present = {feature: torch.ones(own.shape[:2], dtype=torch.bool) for feature, own in values.items()}
        self.module.eval()
        with torch.no_grad():
            self._call_module(values, present)
        if not any(weight.requires_grad for weight in self.module.parameters()):
            raise ProjectError(
                f"{self.class_name}'s module has no weights to train. Keep its layers in attributes, or in "
                "an nn.ModuleDict or nn.ModuleList."
            )

    def forward(self, batch: Batch) -> Tensor:
        """Returns the outputs [B, C]."""
        values, present = {}, {}
        for (feature, stream), standardise in zip(self.streams.items(), self.inputs, strict=True):
            values[feature] = standardise(batch)[:, 0]
            present[feature] = batch.present[stream][:, 0]
        seen = torch.cat(list(present.values()), dim=1).any(dim=1)
        if seen.all():
            return self._call_module(values, present)
        # Attention over steps that are all masked would give NaN.
        outputs = self.prior.repeat(len(seen), 1)
        if seen.any():
            kept = ({feature: own[seen] for feature, own in part.items()} for part in (values, present))
            outputs[seen] = self._call_module(*kept)
        return outputs

    def _call_module(self, values: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        shape = (len(next(iter(values.values()))), len(self.prior))
        if self.sequences:
            outputs = self.module(values, present)
        else:
            outputs = self.module({feature: own[:, 0] for feature, own in values.items()})
        if not isinstance(outputs, Tensor) or outputs.shape != shape:
            found = f"the shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else "no tensor"
            raise ProjectError(
                f"{self.class_name}'s module returned {found}, and the shape {shape} is needed: a row for "
                "each sample, and a column for each of the `outputs`."
            )
        return outputs.float()
