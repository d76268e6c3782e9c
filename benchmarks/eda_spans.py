"""How the time of the `eda` feature grows with a recording's length and its number of spans.

    python benchmarks/eda_spans.py

Simulated recordings at 50 Hz, of one hour and of ten, have a span every 10 s. Each goes from its file to
the store. Exits with 1 if ten hours cost over 12 times as much as one.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.extraction.updater import Updater
from affectline.extraction.updater_setup import open_runner
from affectline.runners.contract import Runner

RATE_HZ = 50
SPAN_S = 10
LIMIT = 12
REPEATS = 3
PROJECT = '[datasets.lab]\nkind = "table"\npath = "spans.csv"\nfeatures = ["eda"]\n'


def write_project(folder: Path, hours: float, seed: int) -> Path:
    random, count = np.random.default_rng(seed), round(hours * 3600 * RATE_HZ)
    time_s = np.arange(count) / RATE_HZ
    bursts = random.exponential(0.5, count) * (random.random(count) < 0.1 / RATE_HZ)
    response = np.exp(-time_s[: 20 * RATE_HZ] / 2) - np.exp(-time_s[: 20 * RATE_HZ] / 0.7)
    signal = 5 + np.sin(time_s / 300) + fftconvolve(bursts, response)[:count] + random.normal(0, 0.005, count)
    folder.mkdir()
    np.savetxt(folder / "eda.csv", np.c_[time_s, signal], "%.4f", ",", header="time_s,eda", comments="")
    starts_s = range(0, count // RATE_HZ, SPAN_S)
    rows = "".join(f"{start_s},eda.csv,{start_s},{start_s + SPAN_S}\n" for start_s in starts_s)
    (folder / "spans.csv").write_text("id,eda,start_s,end_s\n" + rows)
    (folder / "affectline.toml").write_text(PROJECT)
    return folder


def seconds(folder: Path, runner: Runner) -> float:
    started_s = time.perf_counter()
    updater = Updater(ProjectState.of(read_project_file(folder), writable=True), runner)
    updater.update_samples("lab")
    (report,) = updater.update_features("lab", ["eda"])
    if report.failed or report.cached:
        sys.exit(f"Not every span was computed: {report.counts()}")
    return time.perf_counter() - started_s


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        warm_up = write_project(Path(scratch, "warm-up"), 0.2, 0)
        with closing(open_runner(read_project_file(warm_up))) as runner:
            # Starting the decoders and loading the solver would flatter the ratio.
            seconds(warm_up, runner)
            times_s: dict[int, list[float]] = {1: [], 10: []}
            for seed in range(1, REPEATS + 1):
                for hours, own_s in times_s.items():
                    own_s.append(
                        seconds(write_project(Path(scratch, f"{hours}-{seed}"), hours, seed), runner)
                    )
    medians_s = {hours: statistics.median(own_s) for hours, own_s in times_s.items()}
    for hours, taken_s in medians_s.items():
        spans = hours * 3600 // SPAN_S
        print(f"{hours} h, {spans:,} spans: {taken_s:.2f} s, {1e3 * taken_s / spans:.1f} ms a span")
    print(f"Ten times the hours and spans cost {medians_s[10] / medians_s[1]:.1f} times as much.")
    return int(medians_s[10] > LIMIT * medians_s[1])


if __name__ == "__main__":
    sys.exit(main())
