"""Random edits to a project between runs. The test and benchmarks/edit_soak.py share these."""

import random
import shutil

import numpy as np

from generated_media import truncate, write_clip
from sandbox import FEATURES, Sandbox, computed, write_eda
from seeded_models import save_text, save_vision, save_whisper

SAVERS = {"frames": save_vision, "audio": save_whisper, "text": save_text}
EDITS_PER_ROUND = 3


class Editor:
    def __init__(self, sandbox, seed):
        self.sandbox = sandbox
        self.random = random.Random(seed)
        self.weight_seeds = dict.fromkeys(SAVERS, 0)
        self.spoilt = set()
        self.next_number = 100
        self.kinds_left = []

    def edit(self):
        """Makes each kind of edit once, in random order, before it repeats any."""
        if not self.kinds_left:
            self.kinds_left = [name for name in dir(self) if name.startswith("edit_")]
            self.random.shuffle(self.kinds_left)
        name = self.kinds_left.pop()
        self.next_number += 1
        row = self.random.choice(self.sandbox.rows)
        getattr(self, name)(row, self.sandbox.root / row["media"])

    def edit_clip(self, row, path):
        # Few seeds, so that old content comes back and samples come to share it.
        write_clip(path, seed=self.random.randrange(12), seconds=1.5)

    def edit_by_spoiling(self, row, path):
        if path.exists():
            self.spoilt.add(truncate(path).read_bytes())

    def edit_by_deleting(self, row, path):
        path.unlink(missing_ok=True)

    def edit_by_moving(self, row, path):
        if path.exists():
            row["media"] = path.rename(path.with_name(f"{self.next_number}.mp4")).name

    def edit_by_swapping_files(self, row, path):
        other = self.sandbox.root / self.random.choice(self.sandbox.rows)["media"]
        if path.exists() and other.exists():
            ours, theirs = path.read_bytes(), other.read_bytes()
            path.write_bytes(theirs)
            other.write_bytes(ours)

    def edit_span(self, row, path):
        row["end_s"] = self.random.choice(["", "1.2", "1.4"])

    def edit_text(self, row, path):
        row["text"] = self.random.choice(["", "line 0", "line 1", f"new {self.next_number}"])

    def edit_eda(self, row, path):
        write_eda(self.sandbox.root / row["eda"], self.random.randrange(12))

    def edit_label(self, row, path):
        row["label"] = self.random.choice("abc")

    def edit_rows(self, row, path):
        self.sandbox.rows.remove(row)
        self.sandbox.rows.append(self.sandbox.new_row(self.next_number))
        self.random.shuffle(self.sandbox.rows)

    def edit_setting(self, row, path):
        feature, key, values = self.random.choice(
            [("audio", "window", ["padded", "trimmed"]), ("text", "layer", [1, 2])]
            + [(feature, "precision", ["fp32", "bf16", "int8"]) for feature in SAVERS]
        )
        self.sandbox.settings["features"][feature][key] = self.random.choice(values)

    def edit_weights(self, row, path):
        feature = self.random.choice(list(SAVERS))
        self.weight_seeds[feature] = 1 - self.weight_seeds[feature]
        SAVERS[feature](self.sandbox.settings["features"][feature]["model"], self.weight_seeds[feature])

    def needs(self, feature):
        """Every distinct computation that the project now calls for, worked out without the store."""
        defaults = {"precision": "fp32", "window": "trimmed"}
        settings = str(sorted((defaults | self.sandbox.settings["features"].get(feature, {})).items()))
        inputs = set()
        for row in self.sandbox.rows:
            path = self.sandbox.root / row["eda" if feature == "eda" else "media"]
            if feature == "text":
                inputs |= {row["text"]} - {""}
            elif path.exists() and path.read_bytes() not in self.spoilt:
                inputs.add((path.read_bytes(), row["end_s"]))
        return {(feature, settings, self.weight_seeds.get(feature), entry) for entry in inputs}


def check_random_edits(folder, models, *, seed, rounds):
    """Asserts that each run computes only what is new, and that the store ends equal to a cold build."""
    sandbox = Sandbox(folder / "project", shutil.copytree(models, folder / "models"))
    editor, done = Editor(sandbox, seed), set()
    for _ in range(rounds):
        new = {feature: editor.needs(feature) - done for feature in FEATURES}
        assert computed(sandbox.update()) == {feature: len(needs) for feature, needs in new.items() if needs}
        done.update(*new.values())
        for _ in range(EDITS_PER_ROUND):
            editor.edit()

    def contents():
        sandbox.update()
        project = sandbox.open()
        features = {feature: project.features("clips", feature).to_pydict() for feature in FEATURES}
        return (
            features,
            project.failures("clips"),
            project.predictions("mood")["label"],
            project.scores("mood"),
        )

    warm, *warm_rest = contents()
    sandbox.settings["store"] = "cold-store"
    cold, *cold_rest = contents()
    assert warm_rest == cold_rest
    for feature in FEATURES:
        assert warm[feature].pop("id") == cold[feature].pop("id")
        for column, values in cold[feature].items():
            for ours, theirs in zip(warm[feature][column], values, strict=True):
                np.testing.assert_allclose(ours, theirs, atol=1e-5)
