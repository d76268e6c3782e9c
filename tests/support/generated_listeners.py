"""Invented listeners, in the layout of PMEmo's 2018 release or with a planted effect."""

import csv

import numpy as np
import tomli_w

RATE_HZ = 50
TRIAL_RATE_HZ = 4
TRIAL_S = 45
RESPONSES = {"low": (1, 3), "high": (7, 11)}


def conductance(random, seconds, rate_hz=RATE_HZ):
    """Microsiemens: a drifting level, about six responses a minute, and a converter's noise and steps."""
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    onsets_s = random.uniform(-5, seconds, 1 + random.poisson(seconds / 10))
    since_s = np.maximum(time_s[:, None] - onsets_s, 0)
    responses = (np.exp(-since_s / 3) - np.exp(-since_s / 0.9)) @ random.lognormal(-1.2, 0.8, len(onsets_s))
    level = random.uniform(2, 15) + random.normal(0, 0.3) * np.cos(time_s / 20 + random.uniform(0, 6))
    return np.round((level + responses + random.normal(0, 0.003, len(time_s))) / 0.001526) * 0.001526


def write_table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (",".join(f"{cell:.6g}" for cell in row) for row in rows)
    path.write_text("\r\n".join([header, *lines, ""]), newline="")


def write_2018(folder, listeners_of, seconds_of, columns=4, seed=0):
    """`listeners_of` and `seconds_of` map each song to who heard it, and to its length."""
    random = np.random.default_rng(seed)
    for song, listeners in listeners_of.items():
        for dimension in ("Arousal", "Valence"):
            dynamic = max(round(2 * seconds_of[song]) - 30, 2)
            rows = [[who, random.integers(9) / 8, *random.uniform(-0.1, 1.1, dynamic)] for who in listeners]
            name = f"Annotations/{dimension}/{song}-{dimension[0]}.csv"
            write_table(folder / name, "subjectId,static,dynamic", rows)
            for who in listeners:
                signal = conductance(random, seconds_of[song])
                rows = np.c_[np.arange(len(signal)) / RATE_HZ, signal].tolist()
                name = f"EDA/{dimension}/{song}_{who}_{dimension[0]}.csv"
                write_table(folder / name, "time(s),EDA(microsiemens)", rows)
    header = ",".join(["musicId", *(f"descriptor{at}" for at in range(columns))])
    rows = [[song, *random.lognormal(0, 3, columns)] for song in listeners_of]
    write_table(folder / "static_features.csv", header, rows)


def trial(random, label, level, gain):
    """Of a listener who responds more often to the songs that they rate high."""
    time_s = np.arange(TRIAL_S * TRIAL_RATE_HZ) / TRIAL_RATE_HZ
    signal = level + random.normal(0, 0.004) * time_s + random.normal(0, 0.003, len(time_s))
    for onset_s in random.uniform(0, TRIAL_S - 4, random.integers(*RESPONSES[label], endpoint=True)):
        since_s = (time_s - onset_s).clip(0)
        signal += gain * random.uniform(0.5, 1) * (np.exp(-since_s / 2) - np.exp(-since_s / 0.7))
    return signal


def write_listeners(root, listeners, songs, **task):
    """A project with the tasks `planted` and `shuffled`."""
    random = np.random.default_rng(0)
    rows = []
    for listener in range(listeners):
        level, gain = random.uniform(2, 10), random.uniform(0.3, 1.5)
        for song in range(songs):
            label = "high" if random.random() < 0.58 else "low"
            name = f"{listener}_{song}.csv"
            lines = (
                f"{at / TRIAL_RATE_HZ},{value:.4f}\n"
                for at, value in enumerate(trial(random, label, level, gain))
            )
            (root / name).write_text("time_s,eda\n" + "".join(lines))
            rows.append([name, label, f"listener{listener}"])
    shuffled = random.permutation([row[1] for row in rows])
    with (root / "trials.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["eda", "label", "group", "shuffled"],
                *([*row, own] for row, own in zip(rows, shuffled, strict=True)),
            ]
        )
    common = {"datasets": ["listeners"], "model": "signal_image", **task}
    settings = {
        "datasets": {"listeners": {"path": "trials.csv"}},
        "tasks": {"planted": common, "shuffled": common | {"label": "shuffled"}},
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
