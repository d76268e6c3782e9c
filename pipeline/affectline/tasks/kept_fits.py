"""Keeping each finished fit in a file until the whole task is stored, so that a cancelled run carries on."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from affectline.models.contract import Predictions, ValidationPredictions
from affectline.store.files import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The tensor that holds, as JSON, all that is not a tensor.
_FIELDS = "fields"

logger = logging.getLogger(__name__)


def write_fit(path: Path, systems: Sequence[Predictions]) -> None:
    """Writes the predictions as safetensors, after their checksum."""
    tensors: dict[str, Tensor] = {}

    def as_json(value: Any) -> Any:
        if isinstance(value, Predictions | ValidationPredictions):
            return vars(value)
        tensors[name := str(len(tensors))] = torch.as_tensor(value).detach().contiguous().clone()
        return {"/tensor": name}

    fields = json.dumps(list(systems), default=as_json).encode()
    content = save(tensors | {_FIELDS: torch.frombuffer(bytearray(fields), dtype=torch.uint8)})
    write_atomically(path, hashlib.sha256(content).digest() + content)


def read_fit(path: Path) -> list[Predictions] | None:
    """Returns what `write_fit` wrote, or None if the file is missing or damaged."""
    if not path.exists():
        return None
    stored = path.read_bytes()
    if hashlib.sha256(content := stored[_CHECKSUM_BYTES:]).digest() != stored[:_CHECKSUM_BYTES]:
        logger.warning("%s is damaged, so that fit is made again.", path)
        return None
    tensors = load(content)
    systems = json.loads(
        tensors[_FIELDS].numpy().tobytes(),
        object_hook=lambda fields: tensors[fields["/tensor"]] if "/tensor" in fields else fields,
    )
    for fields in systems:
        if held_out := fields["validation"]:
            fields["validation"] = ValidationPredictions(**held_out | {"rows": held_out["rows"].numpy()})
    return [Predictions(**fields) for fields in systems]
