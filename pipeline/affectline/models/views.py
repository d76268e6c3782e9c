"""How a feature's stored rows become a model's input streams."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from affectline.features.contract import Extractor
from affectline.store.arrays import to_numpy

# `people` has this many steps. Other sequences are pooled to it, so that equal steps are the same moment.
TIMELINE_STEPS = 8

# stream -> values [rows, T, W], and bool [rows, T] for where they are present
Sequences = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class View:
    columns: tuple[str, ...]
    read: Callable[[pa.Table], Sequences]


def summary(extractor: Extractor) -> View:
    """One vector for each sample."""

    def read(rows: pa.Table) -> Sequences:
        return {extractor.name: (extractor.summarise(rows)[:, None], extractor.has_summary(rows)[:, None])}

    return View(extractor.summary_columns, read)


def timeline(extractor: Extractor) -> View:
    """Picture, people and sound as they change over a sample."""
    views = {
        "frames": sequences({"frames": "embedding"}, TIMELINE_STEPS),
        "audio": sequences({"audio": "tokens"}, TIMELINE_STEPS),
        "people": View(("face", "body", "boxes", "present", "geometry"), _people),
    }
    return views.get(extractor.name) or summary(extractor)


def tokens(extractor: Extractor, steps: int | None = None) -> View:
    """The 64 tokens of picture and sound, or `steps` averages of them, and the middle frame."""
    views = {
        "frames": sequences({"frames": "tokens", "middle": "middle"}, steps),
        "audio": sequences({"audio": "tokens"}, steps),
    }
    return views.get(extractor.name) or summary(extractor)


def sequences(columns: dict[str, str], steps: int | None = None) -> View:
    """Each stream is one column, averaged down to `steps` if it has more."""

    def read(rows: pa.Table) -> Sequences:
        streams = {}
        for name, column in columns.items():
            values = to_numpy(rows[column])
            values = values.reshape(len(rows), values.shape[1] if values.ndim > 2 else 1, -1)
            if steps and values.shape[1] > steps:
                values = values.reshape(len(rows), steps, -1, values.shape[2]).mean(axis=2)
            streams[name] = values, np.ones(values.shape[:2], bool)
        return streams

    return View(tuple(columns.values()), read)


def _people(rows: pa.Table) -> Sequences:
    present = to_numpy(rows["present"])
    streams = {
        f"{column}{person}": (values[:, person], present[:, person])
        for column in ("face", "body", "boxes")
        for values in [to_numpy(rows[column])]
        for person in (0, 1)
    }
    return streams | {"geometry": (to_numpy(rows["geometry"]), present[:, 0] & present[:, 1])}
