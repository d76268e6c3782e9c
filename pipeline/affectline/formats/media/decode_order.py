"""Detects video whose timestamps count its frames in the order of decoding, not of display.

AVI and raw streams store no presentation times, so copying one with B-frames into another container gives
each packet its decode time for both. Players show the frames as the decoder puts them out.
"""

from contextlib import suppress
from itertools import islice, pairwise

import av

from affectline.errors import BadInputError
from affectline.formats.media.nal_units import may_be_b_frame
from affectline.formats.media.track import Track

# A whole group of pictures, at x264's default length.
_PACKETS_SEARCHED = 250
# More than the longest run of B-frames and the deepest reordering together.
_PACKETS_DECODED_AFTER = 34


def is_timed_in_decode_order(track: Track) -> bool:
    """Returns whether the first packets' timestamps only rise although the decoder reorders frames."""
    if not track.may_be_mistimed:
        return False
    packets: list[av.Packet] = []
    try:
        for packet in islice(track.packets(0), _PACKETS_SEARCHED):
            if packet.pts is None or (packets and packet.pts < (packets[-1].pts or 0)):
                return False
            packets.append(packet)
    except BadInputError:  # reported by the spans that it touches
        track.reopen()
    extradata = track.stream.codec_context.extradata
    b_frames = (
        at for at, candidate in enumerate(packets) if may_be_b_frame(bytes(candidate), track.codec, extradata)
    )
    if (first := next(b_frames, None)) is None:
        return False
    shown: list[int] = []
    with suppress(BadInputError):
        for decoded in (*map(without_discard_flag, packets[: first + _PACKETS_DECODED_AFTER]), None):
            shown += [frame.pts for frame in track.decode(decoded, 0) if frame.pts is not None]
    track.reopen()
    return any(later < earlier for earlier, later in pairwise(shown))


def without_discard_flag(packet: av.Packet) -> av.Packet:
    """Returns the packet without the flag of an edit list, which hides frames by their timestamps."""
    if not packet.is_discard:
        return packet
    copy = av.Packet(bytes(packet))
    copy.pts, copy.dts, copy.is_keyframe = packet.pts, packet.dts, packet.is_keyframe
    return copy
