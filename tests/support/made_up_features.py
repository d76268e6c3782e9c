"""Projects whose features are made up and put straight into the store, for testing what learns from them."""

import csv

import numpy as np
import tomli_w
import torch

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.models.training.disk_array import DiskArray
from affectline.models.training.examples import Examples, Stream
from affectline.store.feature_cache import CacheWriter
from affectline.tasks.results import scores_as_json, update_scores
from affectline.tasks.training import update_model
from generated_suites import write_csv


def project_with_features(root, models, rows, features, /, feature_tables=None, **task):
    """`rows` are the table's. `features` is name -> function of a row's number -> its arrays, or None."""
    root.mkdir(parents=True, exist_ok=True)
    (root / "source.mp4").write_bytes(b"never decoded")
    (root / "source.csv").write_bytes(b"never read")
    with (root / "rows.csv").open("w", newline="") as file:
        # A span or a text of its own gives each sample keys of its own.
        inputs = {"media": "source.mp4", "eda": "source.csv"}
        filled = [
            {"id": f"s{at}", **inputs, "start_s": at, "end_s": at + 1, "text": f"line {at}", **row}
            for at, row in enumerate(rows)
        ]
        writer = csv.DictWriter(file, filled[0])
        writer.writeheader()
        writer.writerows(filled)
    settings = {
        "profile": "lite",
        "datasets": {"made": {"path": "rows.csv", "features": list(features)}},
        "features": {name: {"model": str(models / name)} for name in ("frames", "audio", "text")}
        | (feature_tables or {}),
        "tasks": {"task": {"datasets": ["made"], **task}},
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    store_features(root, "made", features)
    return root


def store_features(root, dataset, features):
    """Stores made-up features for a dataset of an existing project."""
    state = ProjectState.of(read_project_file(root), writable=True)
    for name, make in features.items():
        index = state.feature(dataset, name).index
        writer = CacheWriter(index.cache, {}, state.file.extractor(name).ragged)
        for at, (entry, outcome) in enumerate(zip(index.entries, index.states, strict=True)):
            if outcome == "pending" and (arrays := make(at)) is None:
                writer.mark_absent(entry.key, "left out")
            elif outcome == "pending":
                writer.store(entry.key, {column: _as_stored(values) for column, values in arrays.items()})
            writer.flush_if_due()
        writer.flush()


def _as_stored(values):
    return values.astype("float32") if values.dtype.kind == "f" else values


def examples_of(vectors, present, outputs):
    """With no project at all: name -> [N, W], and name -> bool [N]."""
    streams = {}
    for name, values in vectors.items():
        streams[name] = Stream(
            name, DiskArray(None, (1, values.shape[1])), np.array(present[name].tolist())[:, None]
        )
        streams[name].array.write(rows := np.arange(len(values)), np.array(values.tolist())[:, None])
    class_mask = torch.ones(len(rows), outputs, dtype=torch.bool)
    return Examples(streams, rows[:, None], np.zeros((len(rows), 1), int), class_mask, torch.device("cpu"))


def train(root):
    """The task's summaries, one for each protocol."""
    state = ProjectState.of(read_project_file(root), writable=True)
    update_model(state, "task")
    return scores_as_json("task", state.file.tasks["task"].model.name, update_scores(state, "task")[1])


def figures(summary, metric="accuracy"):
    """system -> its value"""
    systems = {summary["model"]: summary, **summary["baselines"]}
    return {name: own["metrics"][metric] for name, own in systems.items()}


def project_of_tables(root, models, tables, *, computed=True, **task):
    """Writes a project whose made-up feature tells each sample's true class, however its label is spelt.

    `tables` maps each dataset to rows of (true class as a number, label, split or group).
    """
    root.mkdir(parents=True, exist_ok=True)
    role = "group" if task.get("folds") else "split"
    for name, rows in tables.items():
        cells = [(f"{name} {at}", label, place) for at, (_, label, place) in enumerate(rows)]
        write_csv(root / f"{name}.csv", ["text", "label", role], cells)
    settings = {
        "profile": "lite",
        "datasets": {name: {"path": f"{name}.csv"} for name in tables},
        "features": {"text": {"model": str(models / "text")}},
        "tasks": {"task": {"datasets": list(tables), **task}},
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    for name, rows in tables.items() if computed else ():
        store_features(root, name, {"text": lambda at, rows=rows: {"embedding": np.eye(12)[rows[at][0]]}})
    return root


def rows_of(labels, *places, times=3):
    """Each label, as the class of its position, in each split or group."""
    return [(at, label, place) for place in places for at, label in enumerate(labels) if label] * times
