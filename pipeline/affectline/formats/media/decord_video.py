"""Reads the frames of `video.read_frames` with decord's pixels, which published recipes use.

decord returns another frame than the one asked for, without a word, in many kinds of file. No rule tells
them all in advance, so each of its frames is held against PyAV's. PyAV's pixels are never returned.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from affectline.errors import BadInputError
from affectline.formats.media import video
from affectline.formats.media.decode_plan import plan_span
from affectline.formats.media.frame_count import FrameCount
from affectline.formats.media.frame_cursor import FrameCursor
from affectline.formats.media.picture import Convert, Display
from affectline.formats.media.track import open_track
from affectline.formats.media.video import Frames

_BLOCK_PX = 8
# Their versions of FFmpeg convert 10-bit and odd-sized frames differently, by up to 3 levels in trials.
_TOLERANCE_LEVELS = 5
# decord's times are float32, which holds four hours to a millisecond.
_TIME_TOLERANCE_S = 0.002


def read_frames(
    path: Path, start_s: float | None, end_s: float | None, *, count: FrameCount, convert: Convert
) -> Frames:
    """Returns what `video.read_frames` does, but as decord decodes it."""
    # First, so that decord never sees a span that is absent, damaged or past a limit: it can hang on those.
    expected = video.read_frames(path, start_s, end_s, count=count, convert=_thumbnail)
    with open_track(path, "video") as track:
        first = FrameCursor(track, plan_span(track, start_s, end_s, 1)[0]).frame
        display = Display.of(first, track.stream.sample_aspect_ratio)
        # decord counts from the start of the video stream.
        origin_s = track.seconds(track.stream.start_time or 0)
        codec = track.codec

    import decord  # type: ignore[import-untyped, import-not-found, unused-ignore]

    pixels: dict[float, np.ndarray] = {}
    last_rgb = last_thumbnail = np.empty(0)
    try:
        # By descriptor, so that the name plays no part.
        with Path(path).open("rb") as file:
            reader = decord.VideoReader(f"/dev/fd/{file.fileno()}", num_threads=1)
        times_s = reader.get_frame_timestamp(np.arange(len(reader)))[:, 0].astype(np.float64) + origin_s
        for time_s, thumbnail in dict(zip(expected.time_s, expected.pixels, strict=True)).items():
            index = int(np.abs(times_s - time_s).argmin())
            if abs(times_s[index] - time_s) > _TIME_TOLERANCE_S:
                raise _refusal(f"has no frame at {time_s:.2f} s, where the file has one")
            rgb = reader[index].asnumpy()
            if rgb.shape[2:] != (3,):  # it takes the padding of very narrow rows for further channels
                raise _refusal("garbles frames of this width")
            repeated = np.array_equal(rgb, last_rgb) and not np.array_equal(thumbnail, last_thumbnail)
            last_rgb, last_thumbnail = rgb, thumbnail
            # decord makes quarter turns itself, but neither mirrors nor stretches.
            turns, rest_deg = divmod(display.counterclockwise_deg, 90)
            image = display.image(rgb if rest_deg else np.rot90(rgb, -turns))
            if repeated or not _agree(_thumbnail(image), thumbnail):
                raise _refusal(f"gives a wrong or repeated frame at {time_s:.2f} s")
            pixels[time_s] = convert(image)
    except (decord.DECORDError, RuntimeError, AssertionError, IndexError) as error:
        raise _refusal(f"cannot read this {codec.upper()} video") from error
    return Frames(np.stack([pixels[time_s] for time_s in expected.time_s]), expected.time_s)


def _thumbnail(image: Image.Image) -> np.ndarray:
    """Returns the brightness of each block of the image."""
    return np.asarray(image.convert("L").reduce(_BLOCK_PX))


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.abs(ours.astype(int) - theirs).max() <= _TOLERANCE_LEVELS


def _refusal(what: str) -> BadInputError:
    return BadInputError(f'decord {what}. Use `decoder = "pyav"`, or convert the file to H.264 in MP4.')
