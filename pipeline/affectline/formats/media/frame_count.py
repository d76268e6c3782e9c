"""How many frames are taken from a span: a fixed number, or as many as a rate gives."""

from dataclasses import dataclass

from affectline.errors import BadInputError

# A span's frames are all in memory at once.
MAX_FRAMES = 1024


@dataclass(frozen=True, slots=True)
class FrameRate:
    """Frames to take for each second of a span."""

    rate_hz: float


FrameCount = int | FrameRate


def frames_in(duration_s: float, count: FrameCount) -> int:
    """Returns the number of frames to take from a span of this length, which is at least one."""
    if not isinstance(count, FrameRate):
        return count
    if (number := round(duration_s * count.rate_hz)) > MAX_FRAMES:
        raise BadInputError(
            f"Its {duration_s:g} s would give {number:,} frames, and the most is {MAX_FRAMES:,}. "
            "Lower `rate_hz`, or divide the span."
        )
    return max(number, 1)
