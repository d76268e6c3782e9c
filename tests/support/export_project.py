"""A project with real clips and made-up features, to be read and exported."""

import csv

import numpy as np
import tomli_w

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.extraction.updater_setup import open_updater
from affectline.store.feature_cache import CacheWriter
from generated_media import write_clip

COUNT = 8
# The sample that has no sound, and the one whose file is missing.
SILENT, MISSING = 2, 5
SPLITS = ["train"] * 4 + ["dev", "train", "test", "test"]
LABELS = ["sad", "joy", "sad", "", "anger", "joy", "sad", "joy"]


def values(at, *shape):
    return np.random.default_rng([at, *shape]).random(shape, np.float32)


MADE = {
    "frames": lambda at: {"embedding": values(at, 16, 6), "tokens": values(at, 64, 1408)},
    "audio": lambda at: (
        None
        if at == SILENT
        else {"tokens": values(at, 64, 1280), "mean": values(at, 4), "duration_s": np.array(at + 0.5)}
    ),
    "eda": lambda at: {
        "phasic": values(at, at),
        "flags": np.array(["flat", "é\0"][: at % 3], object),
        "iterations": np.array(at, np.int32),
        "steady": np.array([at % 2, 1], bool),
        "label": np.array(f"note {at}"),
    },
}


def write_export_project(root, models, ids=None, **columns):
    """The dataset is `synthetic`, as in the demo. `columns` replace or add to its table's."""
    table = {
        "id": ids or [f"{at:03}" for at in range(COUNT)],
        "media": [f"media/{at}.mp4" for at in range(COUNT)],
        "eda": [f"media/{at}.csv" for at in range(COUNT)],
        "text": [f"line {at}" for at in range(COUNT)],
        "split": SPLITS,
        "label": LABELS,
        "Arousal": ["High", "low"] * (COUNT // 2),
    } | columns
    for at in range(COUNT):
        if at != MISSING:
            write_clip(root / f"media/{at}.mp4", seed=at, seconds=0.4, audio=at != SILENT)
        (root / f"media/{at}.csv").write_text(f"never read {at}")
    write_table(root, table)
    settings = {
        "profile": "lite",
        "datasets": {"synthetic": {"path": "rows.csv", "features": list(MADE)}},
        "features": {name: {"model": str(models / name)} for name in ("frames", "audio")},
        "tasks": {"emotion": {"datasets": ["synthetic"], "model": "probe", "features": ["audio"]}},
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    store_export_features(root)
    return root


def store_export_features(root, made=MADE):
    """Stores what is missing in two parts, the odd samples first, so that the store has its own order."""
    for parity in (1, 0):
        state = ProjectState.of(read_project_file(root), writable=True)
        for name, make in made.items():
            index = state.feature("synthetic", name).index
            writer = CacheWriter(index.cache, {}, state.file.extractor(name).ragged)
            for at, (entry, outcome) in enumerate(zip(index.entries, index.states, strict=True)):
                if outcome == "pending" and at % 2 == parity:
                    arrays = make(at)
                    writer.store(entry.key, arrays) if arrays else writer.mark_absent(entry.key, "silent")
            writer.flush()
    with open_updater(ProjectState.of(read_project_file(root), writable=True)) as updater:
        updater.update_samples("synthetic")
        for name in made:
            updater.update_features("synthetic", [name])


def write_table(root, columns):
    with (root / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
