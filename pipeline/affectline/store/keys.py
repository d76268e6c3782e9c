"""The digest from which all keys are made. Changing it orphans every existing store."""

import hashlib
import json
from typing import Any

# 128 bits: a collision is out of reach, and a key still fits in a table cell.
KEY_LENGTH = 32


def digest(value: Any) -> str:
    """Returns the key of anything that JSON can hold."""
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:KEY_LENGTH]
