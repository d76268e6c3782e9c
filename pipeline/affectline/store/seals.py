"""Checksums of a model's weights, since safetensors has none."""

import hashlib

from affectline.store.layout import ModelFiles
from affectline.store.parts import publish


def seal_folder(model: ModelFiles) -> None:
    publish(model.checksum, lambda temporary: temporary.write_bytes(_sums(model)))


def is_seal_broken(model: ModelFiles) -> bool:
    """False for a folder that has not been sealed yet."""
    return model.checksum.exists() and model.checksum.read_bytes() != _sums(model)


def _sums(model: ModelFiles) -> bytes:
    """Returns them in the format of the `sha256sum` program."""
    lines = []
    for path in sorted(model.folder.glob("[!.]*.safetensors")):
        with path.open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")
    return "".join(lines).encode()
