"""Shuffled epochs through `torch_dataset`, side by side with one .npy file for each sample and feature.

    python benchmarks/shuffled_reading.py FOLDER [--repeats 3] [--sizes vectors lite paper]

FOLDER needs 8 GB of disk, and keeps the generated features for another run. Both sides use a DataLoader with
the same batches, and are checked to give the same values. "cold" drops the files from the page cache before
each epoch, on Linux. Exits with 1 if `torch_dataset` is the slower in any row. Needs the `dev` extra.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

import affectline
from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.outputs.export.dataset import export_dataset

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from made_up_features import project_with_features

BATCH = 32
# name -> the number of samples, and the shapes of a sample's two arrays
SIZES = {
    "vectors": (10_000, (768,), (768,)),
    "lite": (3_000, (64, 384), (64, 512)),
    "paper": (1_500, (64, 1408), (64, 1280)),
}
FOLDERS = {"frames.tokens": "EVA-ViT-G", "audio.tokens": "whisper-large-v3"}


class NpyFiles(Dataset):
    def __init__(self, folder, count):
        self.folders = {name: str(folder / "features" / own) for name, own in FOLDERS.items()}
        self.ids = [f"s{at}" for at in range(count)]

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, at):
        item = {"id": self.ids[at], "label": at % 7}
        for name, folder in self.folders.items():
            item[name] = torch.from_numpy(np.load(f"{folder}/{self.ids[at]}.npy")[0])
        return item


def generate(root, count, *shapes):
    from seeded_models import save_vision, save_whisper

    if not (models := root.parent / "models").exists():
        save_vision(models / "frames")
        save_whisper(models / "audio")
    random = np.random.default_rng(0)
    features = {
        name: lambda _, shape=shape: {"tokens": random.random(shape, np.float32)}
        for name, shape in zip(("frames", "audio"), shapes, strict=True)
    }
    project_with_features(
        root, models, [{"label": at % 7, "split": "train"} for at in range(count)], features
    )
    export_dataset(ProjectState.of(read_project_file(root)), "made", ["npy"], folder=root / "npy")
    os.sync()


def evict(paths):
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def loader(dataset, workers, seed):
    return DataLoader(
        dataset,
        BATCH,
        shuffle=True,
        num_workers=workers,
        collate_fn=getattr(dataset, "collate", None),
        generator=torch.Generator().manual_seed(seed),
    )


def epoch(dataset, workers, seed):
    """Its seconds, and its seconds of CPU time in all processes."""

    def clocks():
        return np.array([time.perf_counter(), sum(os.times()[:4])])

    started = clocks()
    assert sum(len(batch["label"]) for batch in loader(dataset, workers, seed)) == len(dataset)
    return clocks() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments = parser.parse_args()
    slower = False
    for size in arguments.sizes:
        root, count = arguments.folder.resolve() / size, SIZES[size][0]
        if not (root / "npy/export.json").exists():
            generate(root, *SIZES[size])
        started_s = time.perf_counter()
        ours = affectline.open(root).torch_dataset("made", list(FOLDERS), split="train")
        print(f"{size}: {count:,} samples, opened in {time.perf_counter() - started_s:.1f} s")
        sides = [
            (NpyFiles(root / "npy", count), list(root.glob("npy/features/*/*.npy"))),
            (ours, list(root.glob(".affectline/**/*.rows"))),
        ]
        for theirs, own in zip(*(loader(dataset, 0, 0) for dataset, _ in sides), strict=True):
            assert all(torch.equal(theirs[name], own[name]) for name in (*FOLDERS, "label"))
        for cache, workers in [("warm", 0), ("warm", 2), ("cold", 2)]:
            times = [[], []]
            for seed in range(arguments.repeats):
                for side in (seed % 2, 1 - seed % 2):
                    dataset, files = sides[side]
                    evict(files if cache == "cold" else [])
                    times[side].append(epoch(dataset, workers, seed))
            (files_s, files_cpu_s), (own_s, own_cpu_s) = np.median(times, axis=1)
            ratios = np.divide(*times)[:, 0]
            print(
                f"  {cache}, {workers} workers: .npy {count / files_s:,.0f}/s, "
                f"torch_dataset {count / own_s:,.0f}/s, ratio {files_s / own_s:.2f} "
                f"({ratios.min():.2f} to {ratios.max():.2f}), by CPU time {files_cpu_s / own_cpu_s:.2f}"
            )
            slower |= own_s > files_s
    sys.exit(int(slower))


if __name__ == "__main__":
    main()
