"""Score `search` on shuffled labels, beside choosing the candidate with the best test score.

    python benchmarks/search_calibration.py RAVDESS_TABLE WORK_FOLDER [--shuffles 30]

The table needs the columns `file`, `actor` and `emotion`. The emotions are shuffled within each actor, and an
SVC on `prosody` is scored in 4 folds by actor: once with a search over 20 candidates, and once for each
candidate alone.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

import affectline

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from without_dagster import update

GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.001, 0.01, 0.1, 1]}
TASK = {"datasets": ["shuffled"], "model": "estimator", "estimator": "SVC", "folds": 4, "ablations": False}


def write_project(folder: Path, table: pd.DataFrame) -> list[str]:
    """Returns the names of the tasks that have one candidate each."""
    alone = {
        f"candidate{at}": TASK | {"parameters": dict(zip(GRID, values, strict=True))}
        for at, values in enumerate(product(*GRID.values()))
    }
    dataset = {"path": "labels.csv", "features": ["prosody"]}
    dataset["columns"] = {"media": "file", "group": "actor", "label": "emotion"}
    tasks = alone | {"search": TASK | {"search": {"parameters": GRID}}}
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / "labels.csv", index=False)
    (folder / "affectline.toml").write_text(
        tomlkit.dumps({"datasets": {"shuffled": dataset}, "tasks": tasks})
    )
    return list(alone)


def accuracy(folder: Path, task: str) -> float:
    scores = affectline.open(folder).scores(task).to_pandas()
    return scores.query("system == 'estimator' and metric == 'accuracy'")["value"].item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shuffles", type=int, default=30)
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.table)[["file", "actor", "emotion"]]
    table["file"] = [arguments.table.parent.resolve() / name for name in table["file"]]
    chance, searched, best = 100 / table["emotion"].nunique(), [], []
    for seed in range(arguments.shuffles):
        emotions = table.groupby("actor")["emotion"].transform(np.random.default_rng(seed).permutation)
        alone = write_project(arguments.folder, table.assign(emotion=emotions))
        update(arguments.folder)
        searched.append(accuracy(arguments.folder, "search"))
        best.append(max(accuracy(arguments.folder, task) for task in alone))
        print(f"shuffle {seed}: search {searched[-1]:.1f}, best by test score {best[-1]:.1f}", flush=True)
    print(f"chance: {chance:.1f}")
    for name, values in (("search", searched), ("best by test score", best)):
        error = np.std(values, ddof=1) / np.sqrt(len(values))
        print(f"{name}: {np.mean(values):.1f}, with a standard error of {error:.1f}")


if __name__ == "__main__":
    main()
