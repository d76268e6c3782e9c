"""Train on generated features with torch's default threads and with one, and compare CPU and wall time.

    python benchmarks/training_threads.py [--samples 20000] [--models probe fusion dialogue conv_attention]

Exits with 1 if the default burns over 1.5 times the CPU of one thread. Needs the `dev` extra.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from affectline.tasks.training import update_model

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from made_up_features import project_with_features
from seeded_models import save_text
from without_dagster import state_of

CLASSES, WIDTH = 7, 384
MAX_CPU_RATIO = 1.5
NETWORK = {"epochs": 1, "ablations": False}
TASKS = {
    "probe": {"model": "probe"},
    "fusion": {"model": "fusion"},
    "dialogue": {"model": "dialogue", **NETWORK},
    "conv_attention": {"model": "fusion", "fusion": "conv_attention", **NETWORK},
}


def generate(folder, count, task):
    """Correlated embeddings, as an encoder's are, with a weak signal."""
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=count)
    values = random.normal(size=(count, WIDTH)) / np.sqrt(np.arange(1, WIDTH + 1))
    values[np.arange(count), labels] += 0.5
    values = values @ random.normal(size=(WIDTH, WIDTH))
    rows = [
        {"label": f"class{label}", "dialogue": f"d{at // 10}", "split": "train" if at // 10 % 10 else "test"}
        for at, label in enumerate(labels)
    ]
    project_with_features(
        folder, folder / "models", rows, {"text": lambda at: {"embedding": values[at]}}, **task
    )


def train(folder, threads):
    """CPU and wall seconds, without the planning."""
    shutil.rmtree(folder / "store" / "models", ignore_errors=True)
    torch.set_num_threads(threads)
    started_s = []
    update_model(state_of(folder), "task", unload_encoders=lambda: started_s.extend(clocks_s()))
    return np.subtract(clocks_s(), started_s)


def clocks_s():
    return time.process_time(), time.perf_counter()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--models", nargs="+", choices=TASKS, default=["probe", "dialogue"])
    arguments, threads, ratios = parser.parse_args(), torch.get_num_threads(), []
    print(f"{arguments.samples:,} samples of {WIDTH} values; {threads} threads by default")
    with tempfile.TemporaryDirectory() as name:
        save_text((folder := Path(name)) / "models" / "text")
        for model in arguments.models:
            generate(folder, arguments.samples, TASKS[model])
            one, default = train(folder, 1), train(folder, threads)
            ratios.append(default[0] / one[0])
            cells = (
                f"{clock} {many:.1f} s against {single:.1f} s ({many / single:.2f}x)"
                for clock, many, single in zip(("CPU", "wall"), default, one, strict=True)
            )
            print(f"{model}, default against one thread: {', '.join(cells)}", flush=True)
    sys.exit(int(max(ratios) > MAX_CPU_RATIO))


if __name__ == "__main__":
    main()
