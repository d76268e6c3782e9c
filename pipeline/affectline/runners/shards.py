"""Divides samples between the independent processes of `run --shard`."""

import heapq
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from affectline.errors import ProjectError
from affectline.features.contract import Source
from affectline.samples import Sample
from affectline.store.keys import digest


@dataclass(frozen=True)
class Shard:
    """One of `count` shares of a dataset's samples."""

    # From 0.
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads "I/N". 0/N is N/N, so that job arrays may count from 0 or from 1."""
        match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
        if not match or not int(match[2]) or int(match[1]) > int(match[2]):
            raise ProjectError(
                f"--shard cannot be '{text}'. Write I/N, such as 3/8, with I from 1 to N or from 0 to N-1."
            )
        return cls((int(match[1]) - 1) % int(match[2]), int(match[2]))

    def sample_ids(self, samples: Sequence[Sample], sources: Sequence[Source | None]) -> set[str]:
        """Returns the ids of this shard's samples.

        Files are assigned whole, those with most spans first, and equal texts stay together. No file is
        opened, and the result depends neither on the store nor on where the files are.
        """
        spans = Counter(source.path for source in sources if source and source.path)
        loads = [(0, number) for number in range(min(self.count, len(spans)))]
        holders = {}
        for path, count in spans.most_common():
            load, holders[path] = loads[0]
            heapq.heapreplace(loads, (load + count, holders[path]))

        def holder(sample: Sample, source: Source | None) -> int:
            if source and source.path:
                return holders[source.path]
            return int(digest(source.details if source else sample.id), 16) % self.count

        pairs = zip(samples, sources, strict=True)
        return {sample.id for sample, source in pairs if holder(sample, source) == self.number}
