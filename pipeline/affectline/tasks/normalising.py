"""Standardising a task's features within each speaker. It reads no label."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from affectline.models.task_data import TaskSample
from affectline.models.training.examples import CHUNK_BYTES, Examples, Stream
from affectline.scoring.splits import RowIndices

# A deviation this small beside the mean is float32's rounding, and the value is taken to be constant.
_ROUNDING = 1e-6


def normalise_by_speaker(examples: Examples, rows: Sequence[TaskSample]) -> None:
    """Gives each value of each stream mean 0 and deviation 1 over each speaker's samples, in place."""
    speakers = defaultdict(list)
    for at, row in enumerate(rows):
        speakers[row.normalised_within].append(at)
    for stream in examples.streams.values():
        for members in map(np.array, speakers.values()):
            _standardise(stream, members[stream.present[members].any(axis=1)])


def _standardise(stream: Stream, rows: RowIndices) -> None:
    """Standardises each of the [T, W] values over those of the rows that have its step, a chunk at a time."""
    step = max(1, CHUNK_BYTES // stream.array.row_bytes)
    chunks = [rows[at : at + step] for at in range(0, len(rows), step)]

    def centred(chunk: RowIndices, centre: np.ndarray | float) -> np.ndarray:
        """Returns the values [chunk, T, W] less the centre, with zeros for the steps that are not present."""
        values = stream.array.read(chunk, np.ones(len(chunk), bool)).astype(float)
        return np.where(stream.present[chunk][:, :, None], values - centre, 0)

    counts = np.maximum(stream.present[rows].sum(axis=0), 1)[:, None]
    mean = sum(centred(chunk, 0).sum(axis=0) for chunk in chunks) / counts
    deviation = np.sqrt(sum(np.square(centred(chunk, mean)).sum(axis=0) for chunk in chunks) / counts)
    deviation = np.where(deviation > _ROUNDING * np.abs(mean), deviation, np.inf)
    for chunk in chunks:
        stream.array.write(chunk, centred(chunk, mean) / deviation)
