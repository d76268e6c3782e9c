"""A small project on generated data, and ways to edit and run it."""

import csv
import shutil

import numpy as np
import tomli_w

import affectline
from affectline.config.project_file import read_project_file
from affectline.store.arrays import to_numpy
from affectline_assets.launch import run_project
from generated_media import write_clip
from without_dagster import update

FEATURES = ("frames", "audio", "text", "eda")
# seed -> a clip's bytes, so that each is encoded once in a process
_CLIPS = {}


def write_eda(path, seed):
    signal = 2 + np.random.default_rng(seed).normal(0, 0.02, 80).cumsum()
    path.write_text("time_s,eda\n" + "".join(f"{at / 4},{value:.5f}\n" for at, value in enumerate(signal)))


class Sandbox:
    def __init__(self, root, models, count=8):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.rows = [self.new_row(number) for number in range(count)]
        self.settings = {
            "profile": "lite",
            "datasets": {"clips": {"kind": "table", "path": "labels.csv"}},
            "features": {name: {"model": str(models / name)} for name in ("frames", "audio", "text")},
            "tasks": {"mood": {"datasets": ["clips"], "model": "fusion", "folds": 2}},
        }
        self.save()

    def new_row(self, number):
        clip = self.root / f"{number}.mp4"
        if number not in _CLIPS:
            _CLIPS[number] = write_clip(clip, seed=number, seconds=1.5).read_bytes()
        clip.write_bytes(_CLIPS[number])
        write_eda(self.root / f"{number}.csv", number)
        return {
            "id": f"s{number}",
            "media": f"{number}.mp4",
            "end_s": "",
            "text": f"line {number}",
            "eda": f"{number}.csv",
            "label": "ab"[number % 2],
            "group": f"g{number // 2 % 4}",
        }

    def save(self):
        (self.root / "affectline.toml").write_text(tomli_w.dumps(self.settings))
        with (self.root / "labels.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, self.rows[0])
            writer.writeheader()
            writer.writerows(self.rows)

    def run(self, **options):
        """Saves the project and runs it through Dagster, as `affectline run` does."""
        self.save()
        outcome = run_project(read_project_file(self.root), **options)
        for error in outcome.errors:
            raise error
        return outcome

    def update(self):
        """Saves the project and updates it without Dagster, checks or a report, which is quicker."""
        self.save()
        return update(self.root)

    def open(self):
        return affectline.open(self.root)

    def array(self, feature, column):
        return to_numpy(self.open().features("clips", feature)[column])


def computed(outcome):
    """feature -> count, for those that computed anything."""
    return {report.feature: report.computed for report in outcome.features if report.computed}


def trained(outcome):
    return [report.task for report in outcome.models if report.newly_trained]


def clear_memo(root):
    """After patching Affectline's code, which the memo knows only by its files."""
    shutil.rmtree(root / ".affectline" / "receipts", ignore_errors=True)
