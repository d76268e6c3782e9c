"""The checksum of a model's weights, since safetensors has none of its own."""

import hashlib

from affectline.store.files import write_atomically
from affectline.store.layout import ModelFiles


def write_weights_checksum(model: ModelFiles) -> None:
    write_atomically(model.checksum, _checksum(model))


def weights_are_damaged(model: ModelFiles) -> bool:
    """Returns whether the weights differ from their checksum, or False if they have none yet."""
    return model.checksum.exists() and model.checksum.read_bytes() != _checksum(model)


def _checksum(model: ModelFiles) -> bytes:
    """Returns the weights' checksum, in the format of the `sha256sum` program."""
    if not model.weights.exists():
        return b""
    with model.weights.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {model.weights.name}\n".encode()
