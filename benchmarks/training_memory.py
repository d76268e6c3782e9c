"""Train on generated features that are larger than the memory which the process is allowed.

    python benchmarks/training_memory.py FOLDER [--samples 130000] [--limit-gb 4]

FOLDER needs 11 GB of disk, and keeps the features for another run. The limit is enforced with RLIMIT_DATA, on
Linux. Exits with 1 if the peak is over it. Needs the `dev` extra.
"""

import argparse
import resource
import shutil
import sys
from pathlib import Path

import numpy as np

import affectline
from side_by_side import measure

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from made_up_features import project_with_features
from seeded_models import save_text, save_whisper

CLASSES = 7
TOKENS = (64, 144)
TEXT_WIDTH = 768


def generate(folder, count):
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=count)
    splits = random.choice(["train", "dev", "test"], count, p=[0.9, 0.02, 0.08])

    def made(at, shape):
        values = random.random(shape, np.float32)
        values[..., labels[at]] += 0.1
        return values

    if not (models := folder / "models").exists():
        save_whisper(models / "audio")
        save_text(models / "text")
    rows = [{"label": f"class{label}", "split": split} for label, split in zip(labels, splits, strict=True)]
    features = {
        "audio": lambda at: {"tokens": made(at, TOKENS)},
        "text": lambda at: {"embedding": made(at, TEXT_WIDTH)},
    }
    task = {"model": "fusion", "fusion": "conv_attention", "width": 16, "epochs": 1, "ablations": False}
    project_with_features(folder, models, rows, features, **task)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=130_000)
    parser.add_argument("--limit-gb", type=float, default=4)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    generate(folder, arguments.samples)
    shutil.rmtree(folder / "store" / "models", ignore_errors=True)
    stored_gb = sum(path.stat().st_size for path in (folder / "store" / "features").rglob("*.parquet")) / 1e9

    resource.setrlimit(resource.RLIMIT_DATA, (int(arguments.limit_gb * 1e9), resource.RLIM_INFINITY))
    _, peak_gb = measure([sys.executable, "-m", "affectline_cli", "run", "-p", folder])
    resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))

    print(f"{arguments.samples:,} samples, {stored_gb:.2f} GB of features, peak {peak_gb:.2f} GB")
    for row in affectline.open(folder).scores("task").to_pylist():
        if row["metric"] == "accuracy":
            print(f"Accuracy on the planted signal, {row['system']}: {row['value']:.1f}")
    sys.exit(int(peak_gb > arguments.limit_gb))


if __name__ == "__main__":
    main()
