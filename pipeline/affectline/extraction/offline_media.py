"""Reading a copy of a project that has a corpus's label files and not its folders of media."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from affectline.datasets.contract import Dataset
from affectline.samples import Sample, samples_from_table

# A role, and the fields that go with it.
_FILES = {"media": ("media", "start_s", "end_s"), "audio": ("audio",)}


def with_offline_media(
    dataset: Dataset, samples: list[Sample], saved: Callable[[], pa.Table | None]
) -> list[Sample]:
    """Gives the samples the media or audio paths of the last run's `saved` ones, if none has any now."""
    if not dataset.media_is_optional:
        return samples

    def is_named(path: Path | None) -> bool:
        # A suite calls a missing video NAME.mp4, whichever container it was in.
        return path is not None and (not dataset.names_missing_media or os.path.lexists(path))

    lacking = [role for role in _FILES if not any(is_named(getattr(sample, role)) for sample in samples)]
    if not lacking or (table := saved()) is None:
        return samples
    fields = [name for role in lacking if table[role].null_count < len(table) for name in _FILES[role]]
    if not fields:
        return samples
    before = {sample.id: sample for sample in samples_from_table(table)}
    return [
        replace(sample, **{name: getattr(before[sample.id], name) for name in fields})
        if sample.id in before
        else sample
        for sample in samples
    ]
