"""Lowers a signal's rate without aliasing."""

import math

import numpy as np

# Run forwards and backwards, this leaves 0.15% of an amplitude at half the new rate, and less above it.
_ORDER = 8
_CUTOFF_SHARE = 1 / 3
_SETTLING_SAMPLES = 30


def downsample(signal: np.ndarray, rate_hz: float, to_hz: float) -> np.ndarray:
    """Returns the signal at the times 0, 1 / to_hz, ... Any ratio of rates will do, and nothing lags."""
    # Imported here because it is slow to load, and most recordings keep their rate.
    from scipy.signal import butter, sosfiltfilt

    step = rate_hz / to_hz
    low_pass = butter(_ORDER, _CUTOFF_SHARE * to_hz, fs=rate_hz, output="sos")
    # The default, odd, padding would pin each end to its own sample, hum and all.
    padding = min(math.ceil(_SETTLING_SAMPLES * step), len(signal) - 1)
    smooth = sosfiltfilt(low_pass, signal, padtype="even", padlen=padding)
    positions = np.arange(math.floor((len(signal) - 1) / step + 1e-9) + 1) * step
    return np.interp(positions, np.arange(len(signal)), smooth)
