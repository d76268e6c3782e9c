"""Removes the repeats of rolling captions, in which a row stays while the next ones are added under it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from affectline.formats.subtitles.captions import Caption

# YouTube shows the finished row alone for 10 ms, which is too brief to be speech.
_FLASH_MS = 50
# A few frames.
_ADJOINING_MS = 150
_MAX_PAUSE_MS = 1000
_MAX_ROWS = 15
# Dialogue repeats a row by chance, so captions roll only if this share of them does, or this many in a row.
_MIN_SHARE = 0.3
_MIN_RUN = 3
_WORD_TIME = re.compile(r"<[\d:]+\.\d+>")


@dataclass(frozen=True, slots=True)
class _Screen:
    """The cues of one span. Some converters write a cue for each row."""

    captions: list[Caption]
    rows: list[str]
    start_ms: int
    end_ms: int

    @property
    def is_flash(self) -> bool:
        return self.end_ms - self.start_ms <= _FLASH_MS


class _Step(NamedTuple):
    """How a screen follows the one before."""

    # "scroll" adds rows, "growth" adds words to the last row, "flash" and "hold" add nothing, "" starts anew.
    kind: str = ""
    # How many of its first rows were there already.
    carried: int = 0
    pause_ms: int = 0


def unroll_captions(captions: Sequence[Caption]) -> list[Caption]:
    """Returns the captions with each row only where it first shows. Those that do not roll are kept."""
    screens = []
    for span, group in groupby(captions, lambda caption: (caption.cue.start_ms, caption.cue.end_ms)):
        simultaneous = list(group)
        screens.append(
            _Screen(simultaneous, [row for caption in simultaneous for row in caption.rows], *span)
        )
    steps = [_Step(), *(_step(*pair, may_grow=True) for pair in pairwise(screens))]
    shown = sum(bool(screen.rows) and not screen.is_flash for screen in screens)
    needed = max(2, min(_MIN_RUN, shown - 1), _MIN_SHARE * shown)
    if sum(step.kind == "growth" for step in steps) < needed:
        steps = [_Step(), *(_step(*pair, may_grow=False) for pair in pairwise(screens))]
    counts = Counter(step.kind for step in steps if step.pause_ms <= _MAX_PAUSE_MS)
    if 2 * counts["flash"] + counts["scroll"] + counts["growth"] < needed:
        steps = _only_in_runs(steps)
    kept: list[Caption] = []
    for screen, step in zip(screens, steps, strict=False):
        if step.kind == "growth" and kept:
            grown = kept[-1].with_rows([*kept[-1].rows[:-1], screen.rows[step.carried - 1]])
            kept[-1] = replace(grown, cue=replace(grown.cue, end_ms=screen.end_ms))
        rows = iter([""] * step.carried + screen.rows[step.carried :])
        for caption in screen.captions:
            if not step.carried:
                kept.append(caption)
            elif (new := caption.with_rows(islice(rows, len(caption.rows)))).rows:
                kept.append(new)
    return kept


def _step(before: _Screen, screen: _Screen, *, may_grow: bool) -> _Step:
    old, new = before.rows, screen.rows
    pause_ms = screen.start_ms - before.end_ms
    if not old or not new or len(new) > _MAX_ROWS or screen.start_ms == before.start_ms:
        return _Step()
    adjoins = abs(pause_ms) <= _ADJOINING_MS
    adds_nothing = adjoins and old[-len(new) :] == new
    if adds_nothing and screen.is_flash:
        return _Step("flash", len(new))
    for count in range(min(len(old), len(new)), 0, -1):
        if count < len(new) and old[-count:] == new[:count]:
            return _Step("scroll", count, pause_ms)
        is_longer = new[count - 1] != old[-1] and new[count - 1].startswith(old[-1])
        if may_grow and adjoins and is_longer and old[-count:-1] == new[: count - 1]:
            return _Step("growth", count)
    # One row that follows itself, or whose words are timed anew, is said again.
    is_said_again = (len(old) == 1 and not before.is_flash) or (
        len(new) == 1 and _WORD_TIME.search(screen.captions[0].cue.text)
    )
    return _Step("hold", len(new)) if adds_nothing and not is_said_again else _Step()


def _only_in_runs(steps: list[_Step]) -> list[_Step]:
    """Keeps only the steps in long runs, for a broadcast that rolls only in its live parts."""
    kept = []
    for carries, group in groupby(steps, lambda step: step.carried > 0 and step.pause_ms <= _MAX_PAUSE_MS):
        run = list(group)
        rolls = carries and sum(step.kind != "hold" for step in run) >= _MIN_RUN
        kept += run if rolls else [_Step()] * len(run)
    return kept
