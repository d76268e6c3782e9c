"""Decoding the input of a user's Feature. It runs in the decoding processes, without the plug-in."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from affectline.eda.recordings import Recording
from affectline.errors import BadInputError
from affectline.features.contract import Source
from affectline.features.eda_sources import locate

if TYPE_CHECKING:
    from affectline.formats.media.video import Frames


@dataclass(frozen=True)
class Scale:
    """Resizes a frame so that its shorter side is `side_px`."""

    side_px: int

    def __call__(self, image: Image.Image) -> np.ndarray:
        factor = self.side_px / min(image.size)
        size = round(image.width * factor), round(image.height * factor)
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC))


def pixels(frames: "Frames", _: Source) -> np.ndarray:
    return frames.pixels


def text(source: Source) -> str:
    return source.details["text"]


def recording(source: Source) -> Recording:
    """Returns the sample's span, without the marks, whose times are the whole recording's."""
    located = locate(source)
    whole = located.recording
    stop = None if located.end_s is None else round(located.end_s * whole.rate_hz)
    if not len(span := whole.microsiemens[round(located.start_s * whole.rate_hz) : stop]):
        raise BadInputError("the span holds none of the recording; check the rate, `start_s` and `end_s`")
    return replace(whole, microsiemens=span, marks=())
