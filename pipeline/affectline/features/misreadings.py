"""Detecting the inputs that an earlier release misread, whose cached rows are therefore wrong."""

from contextlib import suppress

from affectline.errors import AffectlineError
from affectline.features.contract import Source


def sound_was_misread(source: Source) -> bool:
    """Whether the sound is stereo in opposite phase, which was mixed to silence."""
    from affectline.formats.media.audio import SoundRequest, has_opposite_phase

    assert source.path is not None
    request = SoundRequest(source.details["start_s"], source.details["end_s"], 16_000)
    with suppress(AffectlineError, IsADirectoryError):
        return has_opposite_phase(source.path, request, source.details.get("language"))
    return False


def pictures_were_misread(source: Source) -> bool:
    """Whether the video is timed in decoding order, so that it was refused or gave neighbouring frames."""
    from affectline.formats.media.decode_order import is_timed_in_decode_order
    from affectline.formats.media.track import open_track

    assert source.path is not None
    with suppress(AffectlineError, IsADirectoryError), open_track(source.path, "video") as track:
        return is_timed_in_decode_order(track)
    return False
