"""Converts a decoded frame to what a player shows: in RGB, with square pixels, the right way up."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from affectline.formats.media import failures

# An upright RGB image -> uint8 [H, W, 3]. If it has a method `of_pixels`, that is called instead, with an
# array that it must not change.
Convert = Callable[[Image.Image], np.ndarray]


@dataclass(frozen=True, slots=True)
class Display:
    """How stored pixels are shown: stretched, flipped from top to bottom, then turned."""

    pixel_aspect: Fraction = Fraction(1)
    mirrored: bool = False
    counterclockwise_deg: int = 0

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: Fraction | None) -> "Display":
        pixel_aspect = pixel_aspect or Fraction(1)
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls(pixel_aspect)
        # The pixel (x, y) is shown at (a x + c y, b x + d y), with y pointing down.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(pixel_aspect, a * d < b * c, round(math.degrees(math.atan2(-b, a))) % 360)

    def image(self, rgb: np.ndarray) -> Image.Image:
        """Returns the image that is shown for the stored pixels, uint8 [H, W, 3]."""
        height, stored_width, _ = rgb.shape
        width = max(1, round(stored_width * self.pixel_aspect))
        if width * height > failures.MAX_FRAME_PIXELS:
            raise failures.too_large()
        image = Image.fromarray(rgb)
        if width != stored_width:
            image = image.resize((width, height), Image.Resampling.BICUBIC)
        if self.mirrored:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        if self.counterclockwise_deg:
            image = image.rotate(self.counterclockwise_deg, Image.Resampling.BICUBIC, expand=True)
        return image


class Converter:
    """Converts one frame after another, doing nothing twice for a frame that several readers take."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._frame: av.VideoFrame | None = None
        self._results: dict[tuple[Display, int], np.ndarray] = {}

    def __call__(self, frame: av.VideoFrame, display: Display, convert: Convert) -> np.ndarray:
        if frame is not self._frame:
            self._rgb = self._reformatter.reformat(
                frame, format="rgb24", src_color_range=frame.color_range, threads=1
            ).to_ndarray()
            self._frame, self._results = frame, {}
        if (key := (display, id(convert))) not in self._results:
            of_pixels = getattr(convert, "of_pixels", None)
            if of_pixels and display == Display():
                self._results[key] = of_pixels(self._rgb)
            else:
                image = display.image(self._rgb)
                self._results[key] = of_pixels(np.asarray(image)) if of_pixels else convert(image)
        return self._results[key]
