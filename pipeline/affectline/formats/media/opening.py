"""Opens a file with FFmpeg, and chooses the stream that a player would."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from io import FileIO
from pathlib import Path
from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from affectline.errors import AbsentModalityError, BadInputError
from affectline.formats.languages import language_code
from affectline.formats.media import failures
from affectline.formats.media.truncation import is_cut_short

Kind = Literal["video", "audio"]

# Formats that hold their own media. Playlists and concat scripts name other files, which the key of a
# feature would not cover.
_FORMATS = (
    "mov,matroska,avi,flv,mpegts,mpeg,asf,ogg,mxf,rm,nut,dv,ivf,gif,yuv4mpegpipe,"
    "wav,w64,aiff,caf,au,nistsphere,flac,wv,ape,mp3,aac,ac3,eac3,dts,amr"
)
_NOT_VIDEO = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
_NOT_MAIN = Disposition.comment | Disposition.visual_impaired | Disposition.descriptions
# Most files say so only in the track's title.
_NOT_MAIN_TITLE = re.compile(r"commentary|descripti(on|ve)|described", re.IGNORECASE)
# Audio codecs that their extradata, rate and layout describe in full.
_PLAIN_CODECS = re.compile(r"aac|e?ac3|dts|flac|mp[23]|opus|vorbis|pcm_[suf]\d+([lb]e)?")


@contextmanager
def open_file(path: Path) -> Iterator[tuple[FileIO, failures.Log]]:
    """Yields the file for `open_container`, and what FFmpeg logs while it is open."""
    # Opened by descriptor, so that FFmpeg sees no name to take for a URL or for a hint at the format, and
    # so that the system's errors arrive as Python's own, distinct from FFmpeg's codes for bad data.
    with Path(path).open("rb") as named, failures.ffmpeg_log() as log:
        if not os.fstat(named.fileno()).st_size:
            raise BadInputError("The file is empty. Replace it with a whole copy, or leave the sample out.")
        yield FileIO(named.fileno(), closefd=False), log


def open_container(file: FileIO) -> InputContainer:
    file.seek(0)
    try:
        container = av.open(
            file,
            "r",
            container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "none"},
            options={"max_pixels": str(failures.MAX_FRAME_PIXELS)},
            metadata_errors="replace",
        )
    except (av.FFmpegError, OSError) as error:
        if not failures.is_bad_data(error):
            raise
        raise (failures.cut_short(None) if is_cut_short(file.fileno()) else failures.unreadable()) from error
    if not len(container.streams):
        container.close()
        raise failures.cut_short(None) if is_cut_short(file.fileno()) else failures.unreadable()
    return container


def choose_stream(container: InputContainer, kind: Kind, log: failures.Log, language: str | None) -> Any:
    """Returns the stream to play, with its decoder set to report damage, and discards the others."""
    candidates = [s for s in container.streams if s.type == kind and not s.disposition & _NOT_VIDEO]
    if not candidates:
        raise AbsentModalityError(f"The file has no {kind} stream.")
    if kind == "audio":
        candidates = _in_language([s for s in candidates if _is_main(s)] or candidates, language)
    defaults = [s for s in candidates if s.disposition & Disposition.default] or candidates
    # Rival video streams are versions of one picture. Rival audio streams are languages, in order.
    best = container.streams.best("video")
    chosen: Any = best if best in defaults else defaults[0]
    decoder = chosen.codec_context
    if decoder is None:
        raise BadInputError(f"The {kind} is in a codec that cannot be decoded. Convert it to H.264 and AAC.")
    if kind == "video" and (
        decoder.width * decoder.height > failures.MAX_FRAME_PIXELS
        or (not decoder.width and failures.logged(log, "max pixel count"))
    ):
        raise failures.too_large()
    decoder.thread_count = 1
    # H.264 marks the frames that it had to patch, and "explode" would fail its valid open GOPs.
    # The stricter "buffer" check must stay off: it silently mutes most of CREMA-D's valid MP3.
    checks = "crccheck" if decoder.name == "h264" else "crccheck+explode"
    decoder.options = {"err_detect": checks, "max_pixels": str(failures.MAX_FRAME_PIXELS)}
    for stream in container.streams:
        if stream.index != chosen.index:
            stream.discard = Discard.all
    return chosen


def decoder_maker(original: Any) -> Callable[[], Any] | None:
    """Returns a function that makes fresh copies of an unused audio decoder, or None if PyAV cannot.

    Flushing is not enough: AAC and AC-3 go on with their noise generators from where they were.
    """
    if not _PLAIN_CODECS.fullmatch(original.codec.canonical_name):
        return None
    extradata, rate_hz, layout = original.extradata, original.sample_rate, original.layout
    name, options = original.name, dict(original.options)

    def make() -> Any:
        decoder: Any = av.CodecContext.create(name, "r")
        decoder.extradata, decoder.sample_rate, decoder.layout = extradata, rate_hz, layout
        decoder.thread_count, decoder.options = 1, dict(options)
        return decoder

    return make


def _is_main(stream: Any) -> bool:
    titles = (
        text for key, text in stream.metadata.items() if key.lower() in ("title", "name", "handler_name")
    )
    return not stream.disposition & _NOT_MAIN and not any(map(_NOT_MAIN_TITLE.search, titles))


def _in_language(streams: list[Any], language: str | None) -> list[Any]:
    """Returns the tracks in the language. A lone track passes, since its tag may be only a default."""
    if not language or len(streams) == 1:
        return streams
    code = language_code(language)
    matching = [s for s in streams if code and language_code(s.language or "") == code]
    if chosen := matching or [s for s in streams if (s.language or "und") == "und"]:
        return chosen
    raise BadInputError(
        f"None of the audio tracks is in the language '{language}'. They are tagged "
        f"{', '.join(s.language for s in streams)}. Set `language` to one of those, or correct the tags."
    )


def origin_s(container: InputContainer) -> Fraction:
    """Returns the container's start, which it rounds to microseconds, as exactly as a stream gives it."""
    rounded_s = Fraction(container.start_time or 0, av.time_base)
    starts_s = (s.start_time * s.time_base for s in container.streams if s.start_time and s.time_base)
    return next((start_s for start_s in starts_s if abs(start_s - rounded_s) * av.time_base <= 1), rounded_s)
