"""Measure how often `affectline compare` finds a difference between two simulated systems.

    python benchmarks/compare_calibration.py [--studies 1000] [--metric accuracy] [--advantage 0]

Groups differ in difficulty, and each system suits some groups better than others. With no advantage the two
are equally good, and the script exits with 1 unless every rate of p < 0.05 is from 3 to 7%.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from affectline.scoring.differences import paired_difference
from affectline.scoring.intervals import estimate

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from simulated_studies import simulated_study

# The number of groups -> the samples in each
DESIGNS = {10: 60, 24: 60, 100: 20}
LEVEL, LOWEST_PERCENT, HIGHEST_PERCENT = 0.05, 3, 7


def one_study(random, groups: int, **design) -> tuple[float, float | None, bool]:
    """Returns the difference, its p-value, and whether the plain percentile interval leaves out 0."""
    first, second, group = simulated_study(random, groups, DESIGNS[groups], **design)
    difference = paired_difference(first, second, group, 0)
    plain = estimate([lambda weights: first(weights) - second(weights)], group, None, 0)
    return difference.value, difference.p, not plain.low <= 0 <= plain.high


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument(
        "--metric", default="accuracy", choices=["accuracy", "uar", "weighted_f1", "macro_f1"]
    )
    parser.add_argument("--advantage", type=float, default=0.0, help="the first system's, in log odds")
    arguments = parser.parse_args()
    design = {"metric": arguments.metric, "advantage": arguments.advantage}
    print("groups  sizes    mean difference  no p-value  p < 0.05  plain percentiles")
    rates = []
    for groups in DESIGNS:
        for unequal in (False, True):
            random = np.random.default_rng([groups, unequal])
            studies = [one_study(random, groups, unequal=unequal, **design) for _ in range(arguments.studies)]
            values, p_values, plain = zip(*studies, strict=True)
            rates.append(100 * np.mean([p < LEVEL for p in p_values if p is not None]))
            print(
                f"{groups:6}  {'unequal' if unequal else 'equal':7}  {np.mean(values):15.2f}  "
                f"{p_values.count(None):10}  {rates[-1]:7.1f}%  {100 * np.mean(plain):16.1f}%",
                flush=True,
            )
    return int(not arguments.advantage and not LOWEST_PERCENT <= min(rates) <= max(rates) <= HIGHEST_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
