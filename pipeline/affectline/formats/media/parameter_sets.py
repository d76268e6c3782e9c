"""Restores an H.264 or HEVC decoder's parameter sets after a seek, in files that change them midway.

Parts that were joined without encoding again each bring their own, often with their first picture alone.
After a seek to a later keyframe, a decoder would use another part's, and give wrong pixels without a word.
"""

from contextlib import suppress
from functools import cached_property

import av

from affectline.errors import BadInputError
from affectline.formats.media.decode_plan import Segment, video_packets
from affectline.formats.media.track import Track


class ParameterSets:
    """Finds where a track changes its decoder's settings, and restores them after a seek."""

    def __init__(self, track: Track) -> None:
        self._track = track

    def restore(self, segment: Segment) -> None:
        """Gives the decoder the parameter sets of the segment's keyframe, whatever it decoded before."""
        if not segment.needs_parameters:
            return
        earlier = [keyframe for time_s, keyframe in self._changes if time_s <= segment.keyframe_s]
        if self._changes or self._track.has_decoded_parameters:
            self._track.reopen()
        if earlier:
            # The picture may be damaged, and is not needed. A seek drops it and keeps the settings.
            with suppress(BadInputError):
                self._track.decode(av.Packet(earlier[-1]), segment.keyframe_s)
            self._track.stream.codec_context.flush_buffers()

    @cached_property
    def _changes(self) -> list[tuple[float, bytes]]:
        """Lists the keyframes with new parameter sets. If the first has none, the header's hold."""
        track, changes, current = self._track, [], b""
        try:
            for packet in video_packets(track, 0):
                if not packet.is_keyframe or (time_s := track.time_s(packet)) is None:
                    continue
                if (in_packet := track.parameter_sets(packet)) and in_packet != current:
                    changes.append((time_s, bytes(packet)))
                    current = in_packet
                if not current:
                    break
        except BadInputError:  # reported by the spans that it touches
            track.reopen()
        return changes
