"""Chooses a few of a span's frames to be encoded in place of those that look almost the same.

Taking every Nth frame would miss cuts, and merging tokens saves less for what it loses.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from affectline.features.contract import Source

if TYPE_CHECKING:
    from affectline.formats.media.video import Frames

# Coarse enough to average grain and compression noise away.
THUMBNAIL_PX = 28


@dataclass(frozen=True, slots=True)
class ChosenFrames:
    """The frames to encode, and which of them stands for each frame of the span."""

    pixels: np.ndarray  # uint8 [chosen, H, W, 3]
    time_s: np.ndarray  # float64 [frames]
    nearest_chosen: np.ndarray  # int [frames]: each frame's index in `pixels`


@dataclass(frozen=True)
class FrameDeduplicator:
    """Chooses frames greedily, until each frame's thumbnail is `within` that of a chosen one."""

    # The largest root mean square difference between a frame's thumbnail and its replacement's, in 0..1.
    within: float

    def __call__(self, frames: "Frames", _: Source) -> ChosenFrames:
        # In whole numbers, so that every machine chooses alike.
        thumbnails = np.stack([_thumbnail(pixels) for pixels in frames.pixels]).astype(np.int64)
        distances = np.stack([((thumbnail - thumbnails) ** 2).sum(axis=1) for thumbnail in thumbnails])
        near = distances <= (255 * self.within) ** 2 * thumbnails.shape[1]
        chosen: list[int] = []
        while (left := ~near[chosen].any(axis=0)).any():
            # The frame that serves most of those left, and of such frames the closest to them.
            served = near & left
            chosen.append(int(np.lexsort(((distances * served).sum(axis=1), -served.sum(axis=1)))[0]))
        return ChosenFrames(frames.pixels[chosen], frames.time_s, distances[chosen].argmin(axis=0))


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    return np.array(
        Image.fromarray(pixels).resize((THUMBNAIL_PX, THUMBNAIL_PX), Image.Resampling.BOX)
    ).ravel()
