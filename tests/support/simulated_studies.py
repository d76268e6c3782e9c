"""Simulated studies of two classifiers, for measuring how often a comparison finds a difference."""

import numpy as np

from affectline.scoring.metrics import scorer

CLASS_SHARES = (0.35, 0.25, 0.15, 0.15, 0.1)
# Standard deviations, in log odds of a right answer. Both systems share the first two.
GROUP_EASE, SAMPLE_EASE, SYSTEM_IN_GROUP = 0.6, 1.0, 0.4
# Of the logarithm of unequal groups' sizes. The largest of 10 is then about 5 times the smallest.
SIZE_SPREAD = 0.5


def simulated_study(random, groups, group_size, *, metric="accuracy", unequal=False, advantage=0.0):
    """Returns two systems' scorers, and each sample's group. The first's `advantage` is in log odds."""
    sizes = np.ceil(group_size * random.lognormal(0, SIZE_SPREAD * unequal, groups)).astype(int)
    group = np.repeat(np.arange(groups), sizes)
    count, classes = len(group), len(CLASS_SHARES)
    gold = random.choice(classes, count, p=CLASS_SHARES)
    ease = 0.5 + random.normal(0, GROUP_EASE, groups)[group] + random.normal(0, SAMPLE_EASE, count)
    scorers = []
    for lead in (advantage, 0.0):
        log_odds = ease + lead + random.normal(0, SYSTEM_IN_GROUP, groups)[group]
        is_right = random.logistic(size=count) < log_odds
        answers = np.where(is_right, gold, (gold + random.integers(1, classes, count)) % classes)
        scorers.append(scorer(metric, list(map(str, gold)), list(map(str, answers))))
    return *scorers, group
