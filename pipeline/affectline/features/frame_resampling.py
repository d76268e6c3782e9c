"""Brings rows of `frames` to 16 frames, for models that read every feature at the same steps."""

import numpy as np
import pyarrow as pa

from affectline.features.decoders import FRAME_COUNT
from affectline.store.arrays import row_arrays, to_column

# column -> its entries for each frame
_PER_FRAME = {"embedding": 1, "tokens": 4}


def with_usual_count(rows: pa.Table) -> pa.Table:
    """Returns the rows with `embedding` [16, D] and `tokens` [64, W], whatever their number of frames."""
    for at, name in enumerate(rows.column_names):
        per_frame = _PER_FRAME.get(name)
        if per_frame and getattr(rows[name].type, "list_size", None) != per_frame * FRAME_COUNT:
            resampled = [_resampled(row, per_frame) for row in row_arrays(rows[name])]
            rows = rows.set_column(at, name, to_column(resampled))
    return rows


def _resampled(values: np.ndarray, per_frame: int) -> np.ndarray:
    """Averages the frames over each sixteenth of the span, weighing each by its share of that time."""
    count = len(values) // per_frame
    # In units of 1 / (16 x count) of the span.
    frame_starts, step_starts = np.arange(count) * FRAME_COUNT, np.arange(FRAME_COUNT)[:, None] * count
    overlap = np.minimum(frame_starts + FRAME_COUNT, step_starts + count) - np.maximum(
        frame_starts, step_starts
    )
    shares = (overlap.clip(0) / count).astype(values.dtype)
    return (shares @ values.reshape(count, -1)).reshape(FRAME_COUNT * per_frame, -1)
