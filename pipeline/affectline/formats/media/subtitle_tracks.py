"""Reads the subtitle tracks inside a video file."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from affectline.errors import BadInputError
from affectline.formats.media import failures
from affectline.formats.media.opening import open_container, open_file, origin_s
from affectline.formats.media.truncation import is_cut_short
from affectline.formats.subtitles.cues import MAX_CUES, MAX_SUBTITLE_BYTES

# FFmpeg has no name for WebVTT as mkvmerge stores it, so a codec without one is tried as text.
_TEXT_CODECS = ("subrip", "srt", "text", "webvtt", "ass", "ssa", "mov_text", "unknown")
_BITMAP_CODECS = ("dvd_subtitle", "dvb_subtitle", "hdmv_pgs_subtitle", "xsub")
_SKIPPED = "EBML|exceeds containing|Invalid length"


@dataclass
class SubtitleTrack:
    """One subtitle stream of a video file, with its cues."""

    index: int
    codec: str
    # "text", "bitmap" or "unreadable".
    kind: str
    language: str
    is_default: bool
    # Meant for signs, foreign speech or a commentary, rather than for the whole dialogue.
    is_partial: bool
    # Start and end on the player's clock, and the text as stored: FFmpeg's decoders would drop the speakers.
    cues: list[tuple[float, float, str]] = field(default_factory=list)


def read_subtitle_tracks(path: Path) -> list[SubtitleTrack]:
    with open_file(path) as (file, log), open_container(file) as container:
        tracks = [_describe(stream) for stream in container.streams if stream.type == "subtitle"]
        if texts := {track.index: track for track in tracks if track.kind == "text"}:
            # Lines that are lost with a part of the file would leave no trace among the samples.
            if is_cut_short(file.fileno()):
                raise failures.cut_short(None)
            _read_cues(container, texts)
            if failures.logged(log, _SKIPPED):
                raise failures.damaged_somewhere()
    return tracks


def _describe(stream: Any) -> SubtitleTrack:
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"
    title = stream.metadata.get("title", "").lower()
    return SubtitleTrack(
        index=stream.index,
        codec=codec,
        kind="text" if codec in _TEXT_CODECS else "bitmap" if codec in _BITMAP_CODECS else "unreadable",
        language=stream.metadata.get("language", ""),
        is_default=bool(stream.disposition & Disposition.default),
        is_partial=bool(stream.disposition & (Disposition.forced | Disposition.comment))
        or title.startswith("signs")
        or any(word in title for word in ("forced", "commentary")),
    )


def _read_cues(container: InputContainer, tracks: dict[int, SubtitleTrack]) -> None:
    for stream in container.streams:
        if stream.index not in tracks:
            stream.discard = Discard.all
    zero_s = origin_s(container)
    sizes = dict.fromkeys(tracks, 0)
    try:
        for packet in container.demux([container.streams[index] for index in tracks]):
            if not packet.size or packet.pts is None:
                continue
            track = tracks[packet.stream.index]
            sizes[track.index] += packet.size
            if sizes[track.index] > MAX_SUBTITLE_BYTES or len(track.cues) >= MAX_CUES:
                raise BadInputError(
                    f"A subtitle track is over MAX_SUBTITLE_BYTES ({MAX_SUBTITLE_BYTES // 2**20} MiB) or "
                    f"MAX_CUES ({MAX_CUES:,}). Put a subtitle file with only the dialogue beside the video."
                )
            if track.kind == "text":
                _add_cue(track, packet, zero_s)
    except (av.FFmpegError, OSError) as error:
        if not failures.is_bad_data(error):
            raise
        raise failures.damaged_somewhere() from error


def _add_cue(track: SubtitleTrack, packet: Any, zero_s: Fraction) -> None:
    content = bytes(packet)
    if track.codec == "mov_text":  # a length, the text, then its styling
        content = content[2 : 2 + int.from_bytes(content[:2], "big")]
    text = content.decode("utf-16" if content.startswith(b"\xfe\xff") else "utf-8", "replace").rstrip("\0")
    if "\0" in text or text.count("\ufffd") > content.count("\ufffd".encode()):
        track.kind, track.cues = "unreadable", []
    elif text:
        start_s = packet.pts * packet.time_base - zero_s
        track.cues.append((float(start_s), float(start_s + (packet.duration or 0) * packet.time_base), text))
