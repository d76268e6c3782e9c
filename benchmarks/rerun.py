"""What a rerun costs at MMEVerse's size, and at a tenth of it.

    python benchmarks/rerun.py WORK_FOLDER

Each sample is a small file of its own and a line of text, with three plug-in features and one `probe` task.
The features are random numbers written straight to the store, 100 to a part, so nothing is decoded. The
folder is kept for the next time. Exits with 1 if an unchanged rerun takes over 3 times the listing and
`stat` of the files plus Dagster's start-up, needs 2 GB, or if a cost grows faster than the samples.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.store.feature_cache import CacheWriter

SIZES = (16_600, 166_000)
ROWS_PER_PART = 100
WIDTH = 4

PLUGINS = "from affectline.plugins import Feature\n" + "".join(
    f"""
class {name.title()}(Feature):
    name, reads, columns = "{name}", "{reads}", {{"values": ({WIDTH},)}}
    def compute(self, sample):
        raise NotImplementedError("the benchmark fills the store itself")
"""
    for name, reads in {"look": "frames", "voice": "sound", "words": "text"}.items()
)
PROJECT = """plugins = ["lab.py"]
[datasets.clips]
path = "labels.csv"
features = ["look", "voice", "words"]
[tasks.mood]
datasets = ["clips"]
"""
STAT = """
import os, sys
for folder in os.scandir(sys.argv[1]):
    for file in os.scandir(folder):
        file.stat()
"""
DAGSTER = """
import os, sys, dagster
os.makedirs(sys.argv[1], exist_ok=True)
instance = dagster.DagsterInstance.local_temp(sys.argv[1], overrides={"telemetry": {"enabled": False}})
dagster.materialize([dagster.asset(name="nothing")(lambda: None)], instance=instance)
"""


def make_project(root: Path, size: int) -> None:
    rows = ["media,text,label,split"]
    for number in range(size):
        path = root / "clips" / str(number // 10_000) / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(number))
        split = {0: "test", 1: "dev"}.get(number % 10, "train")
        rows.append(f"{path.relative_to(root)},This is line {number},{'abc'[number % 3]},{split}")
    (root / "labels.csv").write_text("\n".join(rows))
    (root / "lab.py").write_text(PLUGINS)
    (root / "affectline.toml").write_text(PROJECT)


def fill_store(root: Path) -> None:
    state, random = ProjectState.of(read_project_file(root), writable=True), np.random.default_rng(0)
    for feature in state.dataset("clips").features:
        index = state.feature("clips", feature).index
        writer = CacheWriter(index.cache, {})
        for count, key in enumerate(index.to_compute("pending"), 1):
            writer.store(key, {"values": random.normal(size=WIDTH).astype(np.float32)})
            if count % ROWS_PER_PART == 0:
                writer.flush()
        writer.flush()


def measure(*arguments: str | Path) -> tuple[float, float, bytes]:
    """Seconds, peak GB and output of a Python process."""
    started_s = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {process.args}")
    return time.perf_counter() - started_s, usage.ru_maxrss * 1024 / 1e9, output


def run(root: Path) -> tuple[float, float, bytes]:
    return measure("-m", "affectline_cli", "run", "-p", root, "--json")


def rerun(root: Path) -> tuple[float, float]:
    seconds, peak_gb, output = run(root)
    report = json.loads(output)
    if any(entry["computed"] for entry in report["features"]) or report["tasks"][0]["trained"]:
        sys.exit(f"The rerun of {root} computed something.")
    return seconds, peak_gb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="0 only prepares the projects")
    parser.add_argument("--fill", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fill:
        fill_store(arguments.folder)
        return 0
    roots = {size: arguments.folder / str(size) for size in SIZES}
    for size, root in roots.items():
        if not (root / "filled").exists():
            make_project(root, size)
            # In another process, because a child's peak memory starts from its parent's.
            measure(__file__, root, "--fill")
            (root / "filled").touch()
        run(root)
    if not arguments.repeats:
        return 0

    medians, peak_gb = {}, 0.0
    for size, root in roots.items():
        turns = [
            (measure("-c", STAT, root / "clips")[0], measure("-c", DAGSTER, root / "bare")[0], *rerun(root))
            for _ in range(arguments.repeats)
        ]
        stat_s, dagster_s, rerun_s, peak_gb = map(statistics.median, zip(*turns, strict=True))
        (root / "clips" / "0" / "0.mp4").touch()
        touched_s, touched_gb = rerun(root)
        medians[size] = rerun_s, touched_s
        ratio = rerun_s / (stat_s + dagster_s)
        print(
            f"{size:,} samples: stat {stat_s:.2f} s, Dagster {dagster_s:.2f} s; "
            f"unchanged rerun {rerun_s:.2f} s ({ratio:.2f}x their sum), {peak_gb:.2f} GB; "
            f"one file touched {touched_s:.1f} s, {touched_gb:.2f} GB"
        )
    growth = np.divide(*(medians[size] for size in reversed(SIZES)))
    print(f"Ten times the samples: {growth[0]:.1f}x the time unchanged, {growth[1]:.1f}x with a file touched")
    return int(ratio > 3 or peak_gb >= 2 or growth.max() > SIZES[1] / SIZES[0])


if __name__ == "__main__":
    sys.exit(main())
