"""Which other samples a model sees with each one, and who speaks in them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

# A turn's code says whose it is, and whether it is the nearest, the next or a further one of theirs.
RANKS = 3
CURRENT, UNKNOWN, SAME, OTHER = 0, 1, 2, 2 + RANKS
SPEAKER_CODES = OTHER + RANKS


def turns(dialogues: Sequence[Hashable | None], past: int, future: int) -> np.ndarray:
    """Returns [N, 1 + past + future]: each sample, earlier turns nearest first, later ones; -1 for none."""
    windows = np.full((len(dialogues), 1 + past + future), -1)
    windows[:, 0] = np.arange(len(dialogues))
    members = defaultdict(list)
    for row, dialogue in enumerate(dialogues):
        if dialogue is not None:
            members[dialogue].append(row)
    for rows in members.values():
        for at, row in enumerate(rows):
            earlier, later = rows[max(at - past, 0) : at][::-1], rows[at + 1 : at + 1 + future]
            windows[row, 1 : 1 + len(earlier)] = earlier
            windows[row, 1 + past : 1 + past + len(later)] = later
    return windows


def speaker_codes(windows: np.ndarray, speakers: Sequence[str | None], past: int) -> np.ndarray:
    """Returns [N, K]: each turn's speaker, relative to its window's first. Names never reach a model."""
    codes = np.full(windows.shape, CURRENT)
    for row, (first, *others) in enumerate(windows.tolist()):
        seen = Counter[tuple[int, bool]]()
        for slot, turn in enumerate(others, 1):
            if turn < 0 or speakers[turn] is None or speakers[first] is None:
                codes[row, slot] = UNKNOWN
                continue
            side = (SAME if speakers[turn] == speakers[first] else OTHER, slot > past)
            codes[row, slot] = side[0] + min(seen[side], RANKS - 1)
            seen[side] += 1
    return codes
