"""Memoisation on disk: results that are slow to work out, kept with a digest of their inputs.

The memo only ever saves time. Without an entry, or with other inputs, the result is worked out again.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from affectline.store.files import write_atomically
from affectline.store.hashes import stamp_of
from affectline.store.keys import digest

_Value = TypeVar("_Value")

# Another release may read the same table differently.
_CODE = digest(sorted(map(stamp_of, Path(__file__).parents[1].rglob("[!.]*.py"))))


@dataclass(frozen=True)
class Memo:
    """Holds one value under each name. Inputs and values are whatever JSON can hold."""

    folder: Path
    writable: bool

    def get(self, name: str, inputs: Any) -> Any:
        """Returns the value that was put with these inputs, or None."""
        with suppress(OSError, ValueError):
            checksum, value = json.loads(self._path(name).read_bytes())
            if checksum == digest([_CODE, inputs, value]):
                return value
        return None

    def put(self, name: str, inputs: Any, value: Any) -> None:
        if self.writable:
            text = json.dumps([digest([_CODE, inputs, value]), value])
            write_atomically(self._path(name), text)

    def get_or_compute(self, name: str, inputs: Any, compute: Callable[[], _Value]) -> _Value:
        if (value := self.get(name, inputs)) is None:
            self.put(name, inputs, value := compute())
        return value

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"
