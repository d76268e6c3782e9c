"""Lines that one dataset tests on and another trains on, as MELD and EmoryNLP do with Friends."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from affectline.models.task_data import TaskSample
from affectline.samples import Sample

# Shorter lines recur by chance.
MIN_WORDS = 5


@dataclass(frozen=True)
class SharedLines:
    """The test samples whose line another dataset trains on, and those training samples."""

    # (dataset, id)
    tested: set[tuple[str, str]] = field(default_factory=set)
    trained: set[tuple[str, str]] = field(default_factory=set)


def find_shared_lines(rows: Sequence[TaskSample], samples: Mapping[str, Sequence[Sample]]) -> SharedLines:
    """Finds the test and training lines of one `episode` where the letters of one contain the other's."""
    shared = SharedLines()
    if len(samples) < 2:
        return shared
    training = defaultdict(list)
    for row, episode, letters in _lines(rows, samples, "train"):
        training[episode].append((row, letters))
    for row, episode, letters in _lines(rows, samples, "test"):
        for other, theirs in training[episode]:
            if other.dataset != row.dataset and (letters in theirs or theirs in letters):
                shared.tested.add((row.dataset, row.id))
                shared.trained.add((other.dataset, other.id))
    return shared


def has_episode_column(samples: Sequence[Sample]) -> bool:
    return any(sample.extras.get("episode") for sample in samples)


def _lines(
    rows: Sequence[TaskSample], samples: Mapping[str, Sequence[Sample]], split: str
) -> Iterator[tuple[TaskSample, str, str]]:
    everyone = (sample for listed in samples.values() for sample in listed)
    for row, sample in zip(rows, everyone, strict=True):
        # Whether a test line has a label must not decide what is trained on.
        if (
            row.split == split
            and (row.label or split == "test")
            and (episode := sample.extras.get("episode"))
        ):
            words = re.sub(r"[^\w\s]|[\d_]", "", (sample.text or "").lower()).split()
            if len(words) >= MIN_WORDS:
                yield row, episode, "".join(words)
