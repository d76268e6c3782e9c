"""Reads the dicts of labels that `numpy.savez` pickles, without running anything that the file names.

Not even NumPy's own constructors get the file's arguments: each is replaced by a stand-in that holds data.
"""

import pickle
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from affectline.errors import did_you_mean
from affectline.formats.tables.rows import TableError, check_size


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    """An array of one element."""

    def __init__(self, *_: object) -> None:
        self.item: object = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, kind, _, content = state
        if isinstance(content, list):
            (self.item,) = content
        else:
            self.item = _scalar(kind, content)


def _scalar(kind: _Type, content: bytes) -> object:
    if kind.code[0] not in "biufU" or not kind.code[1:].isdecimal():
        raise pickle.UnpicklingError("it holds a value that is neither a number nor text")
    return np.frombuffer(content, kind.byte_order + kind.code).item() if content else ""


def _bytes(text: str = "", _: object = None) -> bytes:
    """Returns bytes as protocol 2 spells them."""
    return str.encode(text, "latin1")


_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Type,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "_codecs.encode": _bytes,
    "collections.OrderedDict": dict,
}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (stand_in := _STAND_INS.get(f"{module.replace('._core', '.core')}.{name}")) is None:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was not run")
        # A pickle can set attributes on what it names, so it gets a wrapper of its own.
        return lambda *arguments: stand_in(*arguments)


def read_npz_labels(path: Path, keys: Iterable[str], field: str) -> dict[str, dict[str, str]]:
    """Returns for each key of the .npz file: clip name -> its `field`, as text."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, size_bytes=sum(member.file_size for member in archive.infolist()))
            stored = [name.removesuffix(".npy") for name in archive.namelist()]
            corpora = {}
            for key in keys:
                if key not in stored:
                    raise TableError(path, f"there is no '{key}'. Check `set`. {did_you_mean(key, stored)}")
                with archive.open(f"{key}.npy") as file:
                    corpora[key] = _labels(_unpickle(file), field)
            return corpora
    except TableError:
        raise
    # A damaged pickle can raise nearly anything.
    except Exception as error:
        raise TableError(path, f"not a readable label file ({error}). Download it again.") from error


def _unpickle(file: IO[bytes]) -> object:
    np.lib.format.read_magic(file)
    if not np.lib.format.read_array_header_1_0(file)[2].hasobject:
        raise ValueError("it holds a plain array, and no dict of clips")
    return _DataOnly(file).load()


def _labels(corpus: object, field: str) -> dict[str, str]:
    if not isinstance(clips := _item(corpus), dict):
        raise ValueError("it holds no dict of clips")
    labels = {}
    for name, entry in clips.items():
        if not isinstance(name, str):
            raise ValueError("a clip's name is not text")
        value = _item(entry.get(field)) if isinstance(entry, dict) else None
        if not isinstance(value, str | int | float):
            raise ValueError(f"'{name}' has no `{field}`")
        labels[name] = str(value)
    return labels


def _item(value: object) -> object:
    return value.item if isinstance(value, _Array) else value
