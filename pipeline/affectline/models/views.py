"""How a feature's stored rows become a model's input streams."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from affectline.features.contract import Extractor
from affectline.features.frame_resampling import with_usual_count
from affectline.features.layer_settings import layers_in
from affectline.models.layer_names import STREAM_SUFFIX
from affectline.store.arrays import to_numpy

# `people` has this many steps. Other sequences are pooled to it, so that equal steps are the same moment.
TIMELINE_STEPS = 8

# stream -> values [rows, T, W], and bool [rows, T] for where they are present
Sequences = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class View:
    """The stored columns of a feature that a model reads, and how they become streams."""

    columns: tuple[str, ...]
    read: Callable[[pa.Table], Sequences]


def stream_name(extractor: Extractor, stream: str) -> str:
    """Returns what a model calls one of a view's streams. Two features of one kind have the same view."""
    return stream if extractor.name == extractor.kind else f"{extractor.name}/{stream}"


def pooled(extractor: Extractor) -> View:
    """Returns the view with one vector for each sample."""

    def read(rows: pa.Table) -> Sequences:
        return {
            extractor.kind: (
                extractor.pooled_vectors(rows)[:, None],
                extractor.has_pooled_vector(rows)[:, None],
            )
        }

    return View(extractor.pooled_columns, read)


def layered(extractor: Extractor) -> View:
    """Returns the view with a vector for each of a feature's `layers`, or else `pooled`.

    A layer's vector is its mean and its deviation. `training/layer_mix.py` makes one vector of them.
    """
    if not layers_in(extractor.recipe(None)):
        return pooled(extractor)
    columns = ("layer_means", "layer_stds")

    def read(rows: pa.Table) -> Sequences:
        values = np.concatenate([to_numpy(rows[column]) for column in columns], axis=2)
        return {extractor.kind + STREAM_SUFFIX: (values, np.ones(values.shape[:2], bool))}

    return View(columns, read)


def timeline(extractor: Extractor) -> View:
    """Returns the view of picture, people and sound as they change over a sample."""
    views = {
        "frames": of_usual_count(sequences({"frames": "embedding"}, TIMELINE_STEPS)),
        "audio": sequences({"audio": "tokens"}, TIMELINE_STEPS),
        "people": View(("face", "body", "boxes", "present", "geometry"), _people),
    }
    return views.get(extractor.kind) or layered(extractor)


def tokens(
    extractor: Extractor, steps: int | None = None, others: Callable[[Extractor], View] = pooled
) -> View:
    """Returns the view of picture and sound as 64 tokens, or `steps` averages, with the middle frame."""
    views = {
        "frames": of_usual_count(sequences({"frames": "tokens", "middle": "middle"}, steps)),
        "audio": sequences({"audio": "tokens"}, steps),
    }
    return views.get(extractor.kind) or others(extractor)


def sequences(columns: dict[str, str], steps: int | None = None) -> View:
    """Returns a view from stream -> column. A column with more than `steps` steps is averaged down."""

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


def of_usual_count(view: View) -> View:
    """Returns the view of `frames` as if it had 16 frames, so that its steps match other features'."""
    return View(view.columns, lambda rows: view.read(with_usual_count(rows)))


def _people(rows: pa.Table) -> Sequences:
    present = to_numpy(rows["present"])
    streams = {
        f"{column}{person}": (values[:, person], present[:, person])
        for column in ("face", "body", "boxes")
        for values in [to_numpy(rows[column])]
        for person in (0, 1)
    }
    return streams | {"geometry": (to_numpy(rows["geometry"]), present[:, 0] & present[:, 1])}
