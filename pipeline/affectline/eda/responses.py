"""Finds the skin conductance responses in a phasic component."""

import math
from dataclasses import dataclass

import numpy as np

# cvxEDA holds the first two samples at zero, and the step after them is no response.
_START = 2
# What rises more slowly is level that the splines left to the phasic component.
_MAX_RISE_S = 5.0
_ONSET_SHARE = 0.02
_TILT_MICROSIEMENS_PER_S = 1e-7


@dataclass(frozen=True, eq=False)
class Responses:
    """The responses in order of time, with one value each. Onsets and peaks are indices of samples."""

    onsets: np.ndarray
    peaks: np.ndarray
    amplitudes_microsiemens: np.ndarray


def find_responses(phasic_microsiemens: np.ndarray, rate_hz: float, min_microsiemens: float) -> Responses:
    """Returns the rises that NeuroKit2 finds, if they reach that amplitude from trough to peak.

    NeuroKit2's own threshold is a share of the tallest peak, so one artefact would hide every response.
    """
    onsets, peaks, amplitudes = [], [], []
    for start, near in _rises(phasic_microsiemens[_START:], rate_hz) + _START:
        # NeuroKit2 stops looking just before the turn.
        peak = near + phasic_microsiemens[near : near + 4].argmax()
        first = max(start, peak - math.ceil(_MAX_RISE_S * rate_hz))
        stretch = phasic_microsiemens[first : peak + 1]
        if (amplitude := stretch[-1] - stretch.min()) >= min_microsiemens:
            # After a rest the lowest point itself could be anywhere in it.
            onsets.append(first + np.flatnonzero(stretch <= stretch.min() + _ONSET_SHARE * amplitude)[-1])
            peaks.append(peak)
            amplitudes.append(amplitude)
    return Responses(np.array(onsets, int), np.array(peaks, int), np.array(amplitudes, float))


def _rises(phasic: np.ndarray, rate_hz: float) -> np.ndarray:
    """Returns each rise's start and peak [rises, 2], from the turns of the slope smoothed over a second.

    That is the method of Kim et al. (2004). NeuroKit2's default one starts a rise at the nearest trough,
    which is often a ripple on the crest, and its time grows with the square of the length.
    """
    # Imported here because it takes seconds, and only a run that computes `eda` needs it.
    from neurokit2 import eda_findpeaks

    # Its smoothing window needs three samples.
    window = int(max(rate_hz, 3))
    # It takes the turns to be trough, peak, trough and so on. So the signal must open with a fall, and
    # nowhere be exactly level. Peaks below zero would be ignored.
    lead = 2 * window
    padded = np.concatenate([np.full(lead, phasic[0]), phasic])
    tilted = padded - _TILT_MICROSIEMENS_PER_S / rate_hz * np.arange(len(padded))
    try:
        found = eda_findpeaks(tilted - tilted.min() + 1, window, method="kim2004", amplitude_min=0)
    except (IndexError, ValueError):
        # How it says that the slope turns less than twice.
        return np.empty((0, 2), int)
    return np.maximum(np.column_stack([found["SCR_Onsets"], found["SCR_Peaks"]]) - lead, 0)
