"""Finds which of the transcriber's segments were spoken, and where each begins and ends."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from whisper.utils import compression_ratio

from affectline.features.decoders import RATE_HZ

# The transcriber takes the spectrogram of all that it is given at once, at 30 MB a minute.
BLOCK_S = 300
# Text that zlib shrinks by more than this runs in a loop. Whisper's own threshold.
MAX_COMPRESSION = 2.4
# Silence, hiss and hum stay within this range of levels, and speech does not.
MIN_LEVEL_RANGE_DB = 3.0
SILENCE_DB = -70.0
# A longer gap between two words starts a new line.
MAX_PAUSE_S = 1.0
MIN_LINE_S = 0.1
# A line's ends are trimmed, but for the margin, while they are this far below its peak.
QUIET_DB = 30
MARGIN_S = 0.1

_FRAME = RATE_HZ // 20
# [Music], (sighs), *applause*, sung words between notes, and marks of a new speaker. Some never close.
# Whisper also writes swearing with stars, as in sh*t, which open no cue.
_CUE = re.compile(
    r"\s*(\[[^\]]*\]?|[(\uff08【][^)\uff09】]*[)\uff09】]?|(?<![A-Za-z*])\*[^*]+\*(?![A-Za-z*])"
    r"|[♪♫🎵🎶].*|>>|(?<!\S)-(?!\S))"
)


class TranscribedLine(NamedTuple):
    """A line that the transcriber heard, with its times."""

    start_s: float
    end_s: float
    # With its leading space, in languages that have them.
    text: str


def cut_at_pauses(waveform: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields blocks of up to BLOCK_S with their offsets, each cut at a pause in its last 30 s."""
    start = 0
    while len(waveform) - start > BLOCK_S * RATE_HZ:
        earliest = start + (BLOCK_S - 30) * RATE_HZ
        levels_db = _levels_db(waveform[earliest : start + BLOCK_S * RATE_HZ])
        stop = earliest + (int(np.convolve(levels_db, np.ones(10), "valid").argmin()) + 5) * _FRAME
        yield start, waveform[start:stop]
        start = stop
    yield start, waveform[start:]


def is_not_speech(waveform: np.ndarray) -> bool:
    """Returns whether sound is too short, too faint or too steady to be speech."""
    return len(waveform) < MIN_LINE_S * RATE_HZ or np.ptp(_levels_db(waveform)) < MIN_LEVEL_RANGE_DB


def transcribed_lines(
    segments: Sequence[dict[str, Any]], waveform: np.ndarray, start_s: float
) -> list[TranscribedLine]:
    """Returns the lines spoken in a waveform that starts at `start_s`, in order and without overlaps."""
    lines = []
    done_s = 0.0
    for segment in _without_loops(segments):
        for words in _between_pauses(_without_cues(segment["words"])):
            text = "".join(word["word"] for word in words)
            from_s, to_s = max(words[0]["start"], done_s), min(words[-1]["end"], len(waveform) / RATE_HZ)
            heard = waveform[round(from_s * RATE_HZ) : round(to_s * RATE_HZ)]
            if any(map(str.isalnum, text)) and not is_not_speech(heard):
                before_s, after_s = _quiet_ends_s(heard)
                lines.append(TranscribedLine(start_s + from_s + before_s, start_s + to_s - after_s, text))
                done_s = to_s
    return lines


def _without_loops(segments: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yields the segments whose text is not stuck in a repetition, within one segment or over several."""
    counts = Counter((segment["seek"], segment["text"]) for segment in segments)
    for segment in segments:
        repeated = counts[segment["seek"], segment["text"]] > 1
        # A segment's own "compression_ratio" is that of its whole window.
        ratio = segment["compression_ratio"] if repeated else compression_ratio(segment["text"])
        if ratio <= MAX_COMPRESSION:
            yield segment


def _without_cues(words: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    blanked = _CUE.sub(lambda cue: "\0" * len(cue[0]), "".join(word["word"] for word in words))
    bounds = pairwise(accumulate((len(word["word"]) for word in words), initial=0))
    texts = (blanked[start:stop].replace("\0", "") for start, stop in bounds)
    return [word | {"word": text} for word, text in zip(words, texts, strict=True) if text.strip()]


def _between_pauses(words: Sequence[dict[str, Any]]) -> list[Sequence[dict[str, Any]]]:
    cuts = [at for at in range(1, len(words)) if words[at]["start"] - words[at - 1]["end"] > MAX_PAUSE_S]
    return [words[start:stop] for start, stop in pairwise([0, *cuts, len(words)]) if stop > start]


def _quiet_ends_s(waveform: np.ndarray) -> tuple[float, float]:
    """Returns the silence to trim from each end. Whisper stretches a word over the pause before it."""
    levels_db = _levels_db(waveform)
    loud = levels_db > levels_db.max() - QUIET_DB
    before_s, after_s = (
        max(0, int(ends.argmax()) * _FRAME / RATE_HZ - MARGIN_S) for ends in (loud, loud[::-1])
    )
    return before_s, after_s


def _levels_db(waveform: np.ndarray) -> np.ndarray:
    """Returns the level of each 50 ms, no lower than SILENCE_DB."""
    frames = waveform[: len(waveform) // _FRAME * _FRAME].reshape(-1, _FRAME)
    return 10 * np.log10(np.maximum(frames.var(axis=1), 10 ** (SILENCE_DB / 10)))
