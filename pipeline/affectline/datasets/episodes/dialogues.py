"""Groups an episode's lines into dialogues, by their pauses and the changes of scene."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from affectline.samples import Sample

# A cut whose two sides differ by more than this opens a scene. See `formats.media.cuts`.
_MIN_NOVELTY = 0.06
# A subtitle may linger over a cut, or come up just before one.
_SLACK_S = 0.5


def pauses_s(lines: Sequence[Sample]) -> list[float]:
    """Returns the silence before each line, given lines sorted by their start. The first's is infinite."""
    pauses = []
    spoken_until_s = -math.inf
    for line in lines:
        pauses.append(round((line.start_s or 0) - spoken_until_s, 3))
        spoken_until_s = max(spoken_until_s, line.end_s or 0)
    return pauses


def with_dialogues(
    lines: Sequence[Sample], cuts: dict[str, Any] | None, gap_s: float, cut_gap_s: float
) -> list[Sample]:
    """Gives each line the id of its dialogue's first line. `cuts` is that extractor's row."""
    changes = zip(cuts["cut_s"], cuts["novelty"], strict=True) if cuts else ()
    scenes_s = [*(cut_s for cut_s, novelty in changes if novelty > _MIN_NOVELTY), math.inf]
    grouped = []
    dialogue = None
    for line, pause_s in zip(lines, pauses_s(lines), strict=True):
        start_s = line.start_s or 0
        new_scene = scenes_s[bisect_left(scenes_s, start_s - pause_s - _SLACK_S)] <= start_s + _SLACK_S
        if pause_s >= gap_s or (pause_s >= cut_gap_s and new_scene):
            dialogue = line.id
        grouped.append(replace(line, dialogue=dialogue))
    return grouped
