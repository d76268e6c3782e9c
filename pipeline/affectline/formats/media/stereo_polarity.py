"""Detects and repairs stereo in opposite phase, as a miswired cable leaves it. Its mean is silence."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

# The channels count as opposed where their difference has this many times the power of their sum.
_OPPOSED_POWER_RATIO = 10
# Spaced microphones can cancel one vowel, but not a second of sound.
_WINDOW_S = 1.0
# Below this root mean square of full scale, -70 dB, there is only dither to cancel.
_AUDIBLE = 3e-4
_BLOCK_S = 0.1
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}

Timed = tuple[float, av.AudioFrame]


class PhaseMeter:
    """Compares the first two channels of the frames that pass through it."""

    def __init__(self) -> None:
        # window -> its seconds, and the energy of the channels' half sum and half difference
        self._windows: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])

    def measure(self, frames: Iterator[Timed]) -> Iterator[Timed]:
        elapsed_s = 0.0
        for time_s, frame in frames:
            duration_s = frame.samples / frame.sample_rate
            if frame.layout.nb_channels > 1:
                left, right = _front_pair(frame)
                energy, shared = float(left @ left + right @ right), 2 * float(left @ right)
                window = self._windows[int(elapsed_s / _WINDOW_S)]
                window[0] += duration_s
                window[1] += (energy + shared) / 4 / frame.sample_rate
                window[2] += (energy - shared) / 4 / frame.sample_rate
            elapsed_s += duration_s
            yield time_s, frame

    def found_opposed(self) -> bool:
        return any(
            difference > max(_OPPOSED_POWER_RATIO * total, _AUDIBLE**2 * seconds)
            for seconds, total, difference in self._windows.values()
            if seconds > _WINDOW_S / 2 or len(self._windows) == 1
        )


def with_second_channel_inverted(frames: Iterator[Timed]) -> Iterator[Timed]:
    for time_s, frame in frames:
        if frame.layout.nb_channels > 1:
            (frame,) = av.AudioResampler("flt").resample(frame)
            frame.make_writable()
            _plane(frame, 0)[1 :: frame.layout.nb_channels] *= -1
        yield time_s, frame


def louder_mix(mixed: np.ndarray, inverted: np.ndarray, rate_hz: int) -> np.ndarray:
    """Returns the mix with one channel inverted, float32 [n], but the plain mix where that is no quieter.

    A recording that was joined from parts may be in opposite phase in only some of them.
    """
    starts = np.arange(0, len(mixed), max(round(_BLOCK_S * rate_hz), 1))
    is_cancelled = np.add.reduceat(inverted**2, starts) > 2 * np.add.reduceat(mixed**2, starts)
    return np.where(np.repeat(is_cancelled, np.diff(starts, append=len(mixed))), inverted, mixed)


def _front_pair(frame: av.AudioFrame) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first two channels, each float [samples] in -1..1."""
    if frame.format.is_planar:
        left, right = _plane(frame, 0), _plane(frame, 1)
    else:
        left, right = _plane(frame, 0).reshape(frame.samples, -1).T[:2]
    if left.dtype.kind == "f":
        return left, right
    full_scale, offset = np.float32(2.0 ** (frame.format.bits - 1)), left.dtype.kind == "u"
    return left / full_scale - offset, right / full_scale - offset


def _plane(frame: av.AudioFrame, index: int) -> np.ndarray:
    """Returns a view of the samples in one plane of the frame."""
    plane: Any = frame.planes[index]
    count = frame.samples * (1 if frame.format.is_planar else frame.layout.nb_channels)
    return np.frombuffer(plane, _SAMPLE_TYPES[frame.format.name.removesuffix("p")], count)
