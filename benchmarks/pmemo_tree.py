"""From files to features on a generated tree as large as PMEmo's 2018 release, against a NeuroKit2 loop.

    python benchmarks/pmemo_tree.py FOLDER [--loop-files 400]

Writes the tree (0.5 GB) into FOLDER once. Times `affectline run` on an empty store, and then the loop on a
seeded choice of the files, scaled to all of them by their number of samples. Needs the `dev` extra.
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from side_by_side import measure

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from generated_listeners import RATE_HZ, write_2018

SONGS, TRIALS, LISTENERS, MUSIC_COLUMNS = 794, 7962, 457, 6373
PROJECT = '[datasets.pmemo]\nkind = "pmemo"\npath = "../PMEmo"\n'


def plan() -> tuple[dict[int, list[int]], dict[int, int]]:
    """Who heard each song, and its seconds: 11 to 88 and 38 on average, as in the release."""
    random = np.random.default_rng(0)
    songs = sorted(random.choice(np.arange(1, 1001), SONGS, replace=False).tolist())
    turns = np.array_split(100_000 + np.arange(TRIALS) % LISTENERS, SONGS)
    seconds = np.clip(11 + random.gamma(3.5, 27 / 3.5, SONGS), 11, 88).astype(int)
    return dict(zip(songs, map(list, turns), strict=True)), dict(zip(songs, seconds.tolist(), strict=True))


def run_loop(paths: list[Path]) -> tuple[float, int]:
    """Seconds and samples. It makes no images, reads no ratings or music, and saves nothing."""
    import neurokit2
    import pandas

    def analyse(path: Path) -> int:
        signal = pandas.read_csv(path).iloc[:, 1].to_numpy()
        parts = neurokit2.eda_phasic(neurokit2.standardize(signal), sampling_rate=RATE_HZ, method="cvxeda")
        # It fails on some signals with few responses.
        with suppress(ValueError, IndexError):
            neurokit2.eda_peaks(parts["EDA_Phasic"].to_numpy(), sampling_rate=RATE_HZ)
        return len(signal)

    analyse(paths[0])
    start = time.perf_counter()
    samples = sum(map(analyse, paths))
    return time.perf_counter() - start, samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--loop-files", type=int, default=400)
    arguments = parser.parse_args()
    tree, project = arguments.folder / "PMEmo", arguments.folder / "pmemo-tree-project"
    listeners_of, seconds_of = plan()
    # The table of music features is written last.
    if not (tree / "static_features.csv").exists():
        write_2018(tree, listeners_of, seconds_of, MUSIC_COLUMNS)
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    (project / "affectline.toml").write_text(PROJECT)

    command = [sys.executable, "-m", "affectline_cli"]
    our_s, peak_gb = measure([*command, "run", "-p", project])
    print(f"affectline run: {our_s:.1f} s, peak memory {peak_gb:.2f} GB")
    print(f"unchanged rerun: {measure([*command, 'run', '-p', project])[0]:.1f} s", flush=True)
    subprocess.run([*command, "status", "-p", project], check=True)

    paths = sorted(tree.glob("EDA/*/*.csv"))
    chosen = np.random.default_rng(0).permutation(len(paths))[: arguments.loop_files]
    loop_s, samples = run_loop([paths[at] for at in chosen])
    all_samples = sum(2 * len(listeners_of[song]) * seconds * RATE_HZ for song, seconds in seconds_of.items())
    scaled_s = loop_s * all_samples / samples
    print(f"NeuroKit2 loop: {loop_s:.1f} s for {len(chosen)} of {len(paths):,} files, so {scaled_s:.0f} s")
    print(f"ratio {scaled_s / our_s:.1f}")


if __name__ == "__main__":
    main()
