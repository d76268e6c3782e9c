"""The means over a suite's sets, which keep their published names only when no set is missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

MMEVERSE = "MMEVerse-Bench"
UNIBENCH = "MER-UniBench"

_NINE = ("MER2023", "MER2024", "MELD-e", "IEMOCAP", "MOSI", "MOSEI", "SIMS", "SIMS-v2", "OV-MERD+")
_EIGHTEEN = (*_NINE, "CAER", "E3", "DFEW", "MAFW", "MC-EIU", "MC-EIU-i", "MELD-s", "MAFW-m", "BOLD")

UNIBENCH_SOURCE = "AffectGPT's table of results (arXiv 2501.16566)"
UNIBENCH_DIFFERENCE = "a language model's free text, at the epoch that scored best on each test set"
_MMEVERSE_SOURCE = "a summary of Emotion-LLaMAv2 (arXiv 2601.16449)"
_MMEVERSE_DIFFERENCE = "one language model, trained on all the sets and answering in free text"


@dataclass(frozen=True)
class _Mean:
    suite: str
    name: str
    sets: tuple[str, ...]
    # System -> its figure.
    published: Mapping[str, float]
    source: str
    verified: bool
    difference: str


_MEANS = (
    _Mean(
        UNIBENCH,
        "Avg-9",
        tuple(name.removesuffix("-e") for name in _NINE),
        {"AffectGPT": 74.77, "Emotion-LLaMA": 64.17, "PandaGPT": 52.92},
        UNIBENCH_SOURCE,
        True,
        UNIBENCH_DIFFERENCE,
    ),
    _Mean(
        MMEVERSE, "Avg-9", _NINE, {"Emotion-LLaMAv2": 78.91}, _MMEVERSE_SOURCE, False, _MMEVERSE_DIFFERENCE
    ),
    _Mean(
        MMEVERSE,
        "Avg-18",
        _EIGHTEEN,
        {"Emotion-LLaMAv2": 66.63},
        _MMEVERSE_SOURCE,
        False,
        _MMEVERSE_DIFFERENCE,
    ),
)


def suite_means(scores: Mapping[tuple[str, str], float]) -> list[dict[str, Any]]:
    """Returns one JSON object for each mean that has any of its sets, from (suite, set) -> score.

    `published` is empty for a partial mean, which no published figure can be set against.
    """
    means = []
    for mean in _MEANS:
        present = [name for name in mean.sets if (mean.suite, name) in scores]
        missing = [name for name in mean.sets if name not in present]
        # Without a set of its own, a partial Avg-18 would only repeat the mean of the nine.
        if not present or (mean.sets == _EIGHTEEN and set(present) <= set(_NINE)):
            continue
        published = [
            {
                "system": system,
                "value": value,
                "source": mean.source,
                "verified": mean.verified,
                "comparable": False,
                "difference": mean.difference,
            }
            for system, value in mean.published.items()
        ]
        means.append(
            {
                "name": f"partial mean of {len(present)} of {len(mean.sets)} sets" if missing else mean.name,
                "suite": mean.suite,
                "value": fmean(scores[mean.suite, name] for name in present),
                "sets": present,
                "missing": missing,
                "published": [] if missing else published,
            }
        )
    return means
