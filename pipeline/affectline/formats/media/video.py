"""Reads evenly spaced frames from spans of video, with one decoding pass for all the spans of a file.

A span must get what it would get alone. So spans share a decoder only if they start from the same keyframe,
or from one that makes the decoder forget its past; and an error in a shared pass decides nothing. Nor does
one in a pass that leaves out frames: a decoder may learn how deeply frames are reordered only by losing one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from affectline.errors import AffectlineError
from affectline.formats.media.decode_plan import Segment, plan_span
from affectline.formats.media.frame_count import FrameCount
from affectline.formats.media.frame_cursor import FrameCursor
from affectline.formats.media.parameter_sets import ParameterSets
from affectline.formats.media.picture import Convert, Converter, Display
from affectline.formats.media.track import TIE_S, Track, open_track

# Spans hold their frames until they end, so this bounds memory. Those beyond it wait for another pass.
MAX_OVERLAPPING_SPANS = 8


@dataclass(frozen=True, slots=True)
class Frames:
    """The decoded frames of a span, with the time of each."""

    pixels: np.ndarray  # uint8 [count, H, W, 3]
    time_s: np.ndarray  # float64 [count]: when each frame comes on display, from the start of the media


class FramesRequest(NamedTuple):
    """A span of video to decode, how many frames to take, and how to convert each."""

    start_s: float | None
    end_s: float | None
    frame_count: FrameCount
    convert: Convert


_Outcome = tuple[int, Frames | AffectlineError]


def read_frames(
    path: Path, start_s: float | None, end_s: float | None, *, count: FrameCount, convert: Convert
) -> Frames:
    """Returns the frame on display in the middle of each of `count` equal parts of the span.

    The span is clipped to the video, and None is the video's own start or end. `convert` turns an upright
    RGB image into uint8 [H, W, 3]; it is called once for each distinct frame, as soon as that is decoded.
    """
    ((_, result),) = read_spans(path, [FramesRequest(start_s, end_s, count, convert)])
    if isinstance(result, AffectlineError):
        raise result
    return result


def read_spans(path: Path, requests: Sequence[FramesRequest]) -> Iterator[_Outcome]:
    """Yields each request's index with its frames or its error, as soon as that is known."""
    if any(isinstance(request.frame_count, int) and request.frame_count < 1 for request in requests):
        raise ValueError("count must be at least 1")
    return _read(path, requests, every_frame=False)


def _read(path: Path, requests: Sequence[FramesRequest], *, every_frame: bool) -> Iterator[_Outcome]:
    unanswered = dict(enumerate(requests))
    try:
        with open_track(path, "video") as track:
            for index, result in _decode_requests(track, requests, every_frame):
                if isinstance(result, Frames) or every_frame:
                    del unanswered[index]
                    yield index, result
    except AffectlineError as error:  # from opening, which is the same for all
        yield from ((index, error) for index in unanswered)
        return
    for index, request in unanswered.items():
        ((_, result),) = _read(path, [request], every_frame=len(requests) == 1)
        yield index, result


@dataclass(eq=False)
class _PendingRequest:
    """The progress of one request: its remaining segments, and its frames so far."""

    index: int
    convert: Convert
    # Those still to be decoded.
    segments: list[Segment]
    # That of its first frame.
    display: Display | None = None
    pixels: list[np.ndarray] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)


# Segments that one cursor decodes, in the order of their keyframes.
_DecodePass = list[tuple[Segment, _PendingRequest]]


def _decode_requests(
    track: Track, requests: Sequence[FramesRequest], every_frame: bool
) -> Iterator[_Outcome]:
    plans: dict[tuple[float | None, float | None, FrameCount], list[Segment]] = {}
    pending_requests = []
    for index, request in enumerate(requests):
        try:
            if (span := request[:3]) not in plans:
                plans[span] = plan_span(track, *span)
            pending_requests.append(_PendingRequest(index, request.convert, list(plans[span])))
        except AffectlineError as error:
            yield index, error
            track.reopen()
    converter, parameter_sets = Converter(), ParameterSets(track)
    for group in _groups(pending_requests):
        while decode_pass := _next_pass(group):
            parameter_sets.restore(decode_pass[0][0])
            yield from _decode(track, decode_pass, converter, every_frame)


def _groups(pending_requests: list[_PendingRequest]) -> Iterator[list[_PendingRequest]]:
    """Divides the requests so that few spans of a group overlap at any moment. Equal spans count once."""
    pending_requests = sorted(pending_requests, key=lambda pending: pending.segments[0].frames_s)
    while pending_requests:
        group, others = [], []
        spans_s: set[tuple[float, float]] = set()
        for pending in pending_requests:
            first_s, last_s = pending.segments[0].frames_s[0], pending.segments[-1].until_s
            overlapping_s = {span_s for span_s in spans_s if span_s[1] >= first_s} | {(first_s, last_s)}
            if len(overlapping_s) <= MAX_OVERLAPPING_SPANS:
                spans_s = overlapping_s
                group.append(pending)
            else:
                others.append(pending)
        yield group
        pending_requests = others


def _next_pass(pending_requests: list[_PendingRequest]) -> _DecodePass:
    """Returns the earliest segment still to be decoded, and those that can join it without a gap."""
    waiting = [(segment, pending) for pending in pending_requests for segment in pending.segments]
    decode_pass: _DecodePass = []
    until_s = 0.0
    for segment, pending in sorted(waiting, key=lambda entry: entry[0].from_s):
        if (
            decode_pass
            and segment.from_s != decode_pass[0][0].from_s
            and not (segment.is_clean and segment.keyframe_s <= until_s)
        ):
            break
        decode_pass.append((segment, pending))
        until_s = max(until_s, segment.until_s)
    return decode_pass


def _decode(
    track: Track, decode_pass: _DecodePass, converter: Converter, every_frame: bool
) -> Iterator[_Outcome]:
    """Decodes one pass, and yields the frames of the requests that it completes, or their error."""
    # Each frame to take, and then the end of each segment.
    steps = [
        (frame_s, False, at) for at, (segment, _) in enumerate(decode_pass) for frame_s in segment.frames_s
    ]
    steps += [(segment.until_s, True, at) for at, (segment, _) in enumerate(decode_pass)]
    # Ended segments -> when the frames that they left in the decoder will have been checked.
    ending_s: dict[int, float] = {}
    moment_s = decode_pass[0][0].from_s
    wanted_s = {frame_s for segment, _ in decode_pass for frame_s in (segment.from_s, *segment.frames_s)}
    try:
        cursor = FrameCursor(track, decode_pass[0][0], None if every_frame else wanted_s)
        for moment_s, is_end, at in sorted(steps):
            cursor.advance(moment_s)
            if is_end:
                ending_s[at] = cursor.pending_s
            else:
                cursor.expect(moment_s)
                pending = decode_pass[at][1]
                pending.display = pending.display or Display.of(
                    cursor.frame, track.stream.sample_aspect_ratio
                )
                pending.pixels.append(converter(cursor.frame, pending.display, pending.convert))
                pending.times_s.append(cursor.time_s)
            for checked in [at for at, time_s in ending_s.items() if time_s <= cursor.time_s + TIE_S]:
                del ending_s[checked]
                yield from _complete(*decode_pass[checked])
        cursor.drain()
        for at in ending_s:
            yield from _complete(*decode_pass[at])
    except AffectlineError as error:
        for segment, pending in decode_pass:
            if segment in pending.segments and segment.from_s <= moment_s + TIE_S:
                pending.segments, pending.pixels = [], []
                yield pending.index, error
        track.reopen()


def _complete(segment: Segment, pending: _PendingRequest) -> Iterator[_Outcome]:
    pending.segments.remove(segment)
    if not pending.segments:
        frames = Frames(np.stack(pending.pixels), np.array(pending.times_s))
        pending.pixels = []
        yield pending.index, frames
