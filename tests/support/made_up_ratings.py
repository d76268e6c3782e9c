"""Corpora whose ratings are linear in their made-up feature."""

import numpy as np

BOTH = {"head": "regression", "label": ["valence", "arousal"]}


def rated(listeners=6, songs=12, *, noise=0.1, seed=0):
    """Rows for `project_of_corpora`. Valence is on a scale of about 0 to 1, and arousal of about 1 to 100."""
    random, rows = np.random.default_rng(seed), []
    for listener in range(listeners):
        for song in range(songs):
            vector, errors = random.normal(size=8), random.normal(0, noise, 2)
            valence, arousal = vector[0] - vector[7] + errors[0], vector[1] + vector[6] + errors[1]
            ratings = {"valence": round(0.5 + 0.1 * valence, 4), "arousal": round(50 + 10 * arousal, 2)}
            rows.append({"group": f"{listener:02}", "song": song, "vector": vector, **ratings})
    return rows


def with_splits(rows):
    return [row | {"split": {"00": "test", "01": "dev"}.get(row["group"], "train")} for row in rows]
