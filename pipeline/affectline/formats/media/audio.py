"""Decodes a span of audio to one channel at a chosen rate."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from affectline.errors import AffectlineError, BadInputError
from affectline.formats.media import failures
from affectline.formats.media.stereo_polarity import (
    PhaseMeter,
    Timed,
    louder_mix,
    with_second_channel_inverted,
)
from affectline.formats.media.track import Track, open_track

# Decoded and dropped before a span, while overlapping transforms, MP3's reservoir and Opus's state settle.
_LEAD_IN_S = 1.0
# More than the resampler's filter reaches on either side of a sample.
_FILTER_REACH_S = 0.02
_ROUNDING_S = 0.002
# Timestamps that step further than this mark a pause in the recording; less is jitter.
_PAUSE_S = 0.1
# In any other format, such a step means that audio was lost.
_FORMATS_WITH_PAUSES = ("mov", "matroska", "flv", "nut")


@dataclass(frozen=True, slots=True)
class Sound:
    """A decoded mono waveform, and the time at which it starts."""

    waveform: np.ndarray  # mono float32 [n] in -1..1
    start_s: float  # of its first sample, from the start of the media


class SoundRequest(NamedTuple):
    """A span of audio to decode, and the sampling rate to give it."""

    start_s: float | None
    end_s: float | None
    rate_hz: int


def read_audio(
    path: Path, start_s: float | None, end_s: float | None, *, rate_hz: int, language: str | None = None
) -> np.ndarray:
    """Returns mono float32 [n] in -1..1. The span is clipped to the audio, and None is its start or end.

    The samples are those of `ffmpeg -ac 1 -ar RATE -f s16le`, 16-bit rounding included, which is what
    Whisper was given. Where the channels would cancel in that mix, the second is inverted first.
    """
    ((_, result),) = read_sounds(path, [SoundRequest(start_s, end_s, rate_hz)], language)
    if isinstance(result, AffectlineError):
        raise result
    return result.waveform


def read_sounds(
    path: Path, requests: Sequence[SoundRequest], language: str | None = None
) -> Iterator[tuple[int, Sound | AffectlineError]]:
    """Yields each request's index with what it would get alone, opening the file as seldom as it can."""
    if any(request.rate_hz < 1 for request in requests):
        raise ValueError("rate_hz must be positive")
    done = 0
    while done < len(requests):
        first = done
        try:
            with open_track(path, "audio", language) as track:
                opening: list[Timed] = []
                while done == first or (done < len(requests) and _can_follow(track, opening, requests[done])):
                    meter = PhaseMeter()
                    sound = _read(track, opening, requests[done], meter.measure)
                    if meter.found_opposed():
                        sound = _without_cancelling(path, requests[done], language, sound)
                    yield done, sound
                    done += 1
        except AffectlineError as error:
            # Only a failure in a newly opened file is surely the span's own.
            if done == first:
                yield done, error
                done += 1


def has_opposite_phase(path: Path, request: SoundRequest, language: str | None = None) -> bool:
    """Returns whether the span's channels cancel in a plain mix."""
    meter = PhaseMeter()
    with open_track(path, "audio", language) as track:
        _read(track, [], request, meter.measure)
    return meter.found_opposed()


def _without_cancelling(path: Path, request: SoundRequest, language: str | None, mixed: Sound) -> Sound:
    with open_track(path, "audio", language) as track:
        inverted = _read(track, [], request, with_second_channel_inverted)
    return Sound(louder_mix(mixed.waveform, inverted.waveform, request.rate_hz), mixed.start_s)


def _can_follow(track: Track, opening: list[Timed], request: SoundRequest) -> bool:
    return track.resets_on_seek and request.start_s is not None and _is_worth_a_seek(request.start_s, opening)


def _is_worth_a_seek(start_s: float, opening: list[Timed]) -> bool:
    return start_s - opening[0][0] > 2 * _LEAD_IN_S


def _read(
    track: Track,
    opening: list[Timed],
    request: SoundRequest,
    before_mixing: Callable[[Iterator[Timed]], Iterator[Timed]],
) -> Sound:
    """Decodes one span. `opening` holds the stream's first two frames, and the first call fills it."""
    start_s, end_s = track.check_span(request.start_s, request.end_s)
    rate_hz = request.rate_hz
    frames: Iterator[Timed] = iter(())
    if not opening:
        frames = _decode(track, -math.inf)
        opening += islice(frames, 2)
        if not opening:
            raise track.outside(start_s, end_s)
    origin_s = opening[0][0]
    seek = _is_worth_a_seek(start_s, opening)
    frames = _decode(track, start_s - _LEAD_IN_S) if seek else chain(opening, frames)
    frames = before_mixing(_skip_to(start_s - _FILTER_REACH_S, frames, track, opening))

    # Positions count output samples from the first of the stream, wherever decoding began.
    first = done = _position(start_s - origin_s, rate_hz)
    stop = _position(end_s - origin_s, rate_hz)
    pieces: list[np.ndarray] = []
    for position, samples in _resample(frames, origin_s, end_s + _FILTER_REACH_S, rate_hz):
        if min(position + len(samples), stop) - first > failures.MAX_SPAN_S * rate_hz:
            raise failures.too_long()
        if len(piece := samples[max(0, done - position) : max(0, stop - position)]):
            if not pieces:
                first = max(first, position)
            elif position > done:  # a pause, which a player fills with silence
                pieces.append(np.zeros(position - done, np.int16))
            pieces.append(piece)
            done = position + len(samples)
    if not pieces:
        raise track.outside(start_s, end_s)
    waveform = np.concatenate(pieces, dtype=np.float32)
    waveform /= 32768
    return Sound(waveform, origin_s + first / rate_hz)


def _position(time_s: float, rate_hz: int) -> int:
    return round(min(max(time_s * rate_hz, 0), 2**62))


def _decode(track: Track, from_s: float) -> Iterator[Timed]:
    longest_step_s = track.tick_s if track.format == "flac" else _PAUSE_S
    if track.format in _FORMATS_WITH_PAUSES:
        longest_step_s = math.inf
    next_s = None
    fault = None
    for packet in chain(track.packets(from_s), [None]):
        near_s = (packet and track.time_s(packet)) or next_s or 0
        try:
            frames = track.decode(packet, near_s)
            # The MP3 decoder passes over zeroed frames without a word.
            if next_s and packet and track.codec in ("mp2", "mp3") and bytes(packet).startswith(b"\0"):
                raise failures.damaged("audio", near_s)
        except BadInputError as error:
            # After a seek, the first packets may need earlier ones. MP3 files may end in tags of any kind.
            if near_s < from_s + _LEAD_IN_S / 2:
                continue
            if track.format != "mp3":
                raise
            fault = fault or error
            continue
        for frame in frames:
            if fault:
                raise fault
            time_s = (next_s or near_s) if frame.pts is None else track.seconds(frame.pts)
            step_s = 0 if next_s is None else time_s - next_s
            if frame.is_corrupt or step_s > longest_step_s:
                raise failures.damaged("audio", next_s or time_s)
            if step_s < -1:
                raise failures.clock_restarts("audio", time_s - step_s)
            next_s = time_s + _duration_s(frame)
            yield time_s, frame


def _skip_to(start_s: float, frames: Iterator[Timed], track: Track, opening: list[Timed]) -> Iterator[Timed]:
    """Returns the frames from the one that holds `start_s`, with that one timed to the sample."""
    for time_s, frame in frames:
        if time_s + _duration_s(frame) <= start_s:
            continue
        # Matroska and FLV round times to milliseconds, and encoders let them wander. But frames begin a
        # whole number of blocks after the first, which alone may be shortened.
        if track.tick_s * frame.sample_rate > 1.5 or not track.codec.startswith(("pcm_", "flac")):
            origin_s, head = opening[0]
            second_s = origin_s + _duration_s(head)
            block_s = 64 / head.sample_rate if track.codec == "vorbis" else _duration_s(opening[-1][1])
            exact_s = second_s + round((time_s - second_s) / block_s) * block_s
            if frame is not head and abs(exact_s - time_s) <= _ROUNDING_S:
                time_s = exact_s
        return chain([(time_s, frame)], frames)
    return frames


def _duration_s(frame: av.AudioFrame) -> float:
    return frame.samples / frame.sample_rate


def _resample(
    frames: Iterator[Timed], origin_s: float, until_s: float, rate_hz: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields pieces of int16 [n] with their positions. A pause or a change of format starts a new run."""
    run = None
    next_s = 0.0
    for time_s, frame in frames:
        if run is None or time_s - next_s > _PAUSE_S or _sample_format(frame) != run.sample_format:
            if run:
                yield from run.push(None)
            run = _ContiguousAudio(frame, time_s - origin_s, rate_hz)
        next_s = time_s + _duration_s(frame)
        yield from run.push(frame)
        if origin_s + run.position / rate_hz >= until_s:
            return
    if run:
        yield from run.push(None)


def _sample_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


class _ContiguousAudio:
    """Resamples unbroken audio of one format onto the grid that starts at the stream's first sample."""

    def __init__(self, frame: av.AudioFrame, offset_s: float, rate_hz: int) -> None:
        self.sample_format = _sample_format(frame)
        # FFmpeg 5 resamples 16-bit audio in integers. The FFmpeg in PyAV does so only when told.
        options = {"internal_sample_fmt": "s16p"} if frame.format.bytes <= 2 else None
        self._resampler = av.AudioResampler("s16", "mono", rate_hz, options=options, threads=1)
        # The input is padded back to where its samples and the output's coincide. Otherwise a span would
        # be shifted by a fraction of a sample against the same stretch of the whole.
        offset = round(offset_s * frame.sample_rate)
        self._padding = offset % (frame.sample_rate // math.gcd(frame.sample_rate, rate_hz))
        self.position = (offset - self._padding) * rate_hz // frame.sample_rate

    def push(self, frame: av.AudioFrame | None) -> Iterator[tuple[int, np.ndarray]]:
        """Yields the output that a frame completes, with its positions. None ends the run."""
        if frame is not None:
            frame.pts = None
            if self._padding:
                silence = _silence(frame, self._padding)
                self._padding = 0
                yield from self.push(silence)
        try:
            outputs = self._resampler.resample(frame)
        except av.ArgumentError as error:
            raise BadInputError(
                f"Audio with {self.sample_format[1]} at {self.sample_format[2]} Hz cannot be mixed down. "
                "Convert it to mono."
            ) from error
        for output in outputs:
            yield self.position, output.to_ndarray()[0].copy()
            self.position += output.samples


def _silence(like: av.AudioFrame, samples: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format.name, like.layout, samples)
    frame.sample_rate = like.sample_rate
    for plane in frame.planes:
        plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
    return frame
