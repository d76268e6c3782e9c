"""Caches open_clip's table of architectures and releases on disk, since importing it imports torch."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from affectline.store.files import write_atomically


def catalogue_path() -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE) / "affectline" / f"open_clip-{version('open_clip_torch')}.json"


@cache
def open_clip_catalogue() -> dict[str, dict[str, dict[str, Any]]]:
    """Returns architecture -> tag -> open_clip's description of that release."""
    path = catalogue_path()
    if not path.exists():
        import open_clip

        catalogue = {
            architecture: {
                tag: open_clip.get_pretrained_cfg(architecture, tag)
                for tag in open_clip.list_pretrained_tags_by_model(architecture)
            }
            for architecture in open_clip.list_models()
        }
        write_atomically(path, json.dumps(catalogue))
    return json.loads(path.read_bytes())
