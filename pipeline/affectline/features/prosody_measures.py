"""Measures the descriptors of `prosody` with librosa, on mono sound at 16 kHz."""

from collections.abc import Iterator
from functools import cache

import librosa
import numpy as np

from affectline.features.decoders import RATE_HZ
from affectline.features.librosa_cache import using_numba_cache
from affectline.features.prosody_names import MFCC_COUNT, NOTES

FRAME = 1024
HOP = 320
FRAMES_PER_S = RATE_HZ / HOP
# Neighbouring notes need a longer frame to fall in different bins.
CHROMA_FRAME = 4096
# Spectra are held for this many frames at a time.
BLOCK_FRAMES = 1000
MEL_BANDS = 40

# A frame sounds if it is above the first level, and within the second of the loudest frame.
SILENCE_DB = -80
LEVEL_RANGE_DB = 40
LOWEST_PITCH_HZ = 60
HIGHEST_PITCH_HZ = 1000
MAX_APERIODICITY = 0.35
MIN_VOICED_FRAMES = 3
SLOWEST_BEAT_S = 2
# Onsets that vary less than this are the ripple of a steady sound.
MIN_ONSET_SPREAD_DB = 0.2
MIN_PULSE_CLARITY = 0.1


def describe(waveform: np.ndarray) -> dict[str, float]:
    """Returns the descriptors by name, without those that the sound leaves undefined."""
    _compile()
    return _describe(waveform)


@cache
def _compile() -> None:
    """Compiles all that `describe` needs of librosa, by describing a beating tone."""
    time_s = np.arange(5 * RATE_HZ) / RATE_HZ
    with using_numba_cache():
        _describe((np.sin(2 * np.pi * 200 * time_s) * (time_s % 0.5 < 0.3)).astype(np.float32))


def _describe(waveform: np.ndarray) -> dict[str, float]:
    blocks = [_measure_frames(block) for block in _blocks(waveform, FRAME, HOP)]
    tracks = {
        name: np.concatenate([block.pop(name) for block in blocks], axis=-1) for name in list(blocks[0])
    }
    pitch_hz, aperiodicity = tracks.pop("pitch_hz"), tracks.pop("aperiodicity")
    loudest_db = tracks["level_db"].max()
    sounding = tracks["level_db"] > max(SILENCE_DB, loudest_db - LEVEL_RANGE_DB)
    if not sounding.any():
        return {}

    mel_db = librosa.power_to_db(tracks.pop("mel"))
    tracks["onset_db"] = librosa.onset.onset_strength(S=mel_db, center=False)
    for index, track in enumerate(librosa.feature.mfcc(S=mel_db, n_mfcc=MFCC_COUNT)):
        tracks[f"mfcc{index}"] = track
    voiced = sounding & (aperiodicity < MAX_APERIODICITY)
    values = {
        "has_sound": 1,
        "sound_share": sounding.mean(),
        "voiced_share": voiced.mean(),
        "voiced_runs_per_s": (np.diff(voiced.astype(int), prepend=0) == 1).mean() * FRAMES_PER_S,
        "level_db_max": loudest_db,
    }
    for name, track in tracks.items():
        values |= {f"{name}_mean": track[sounding].mean(), f"{name}_std": track[sounding].std()}
    return values | _chroma(waveform) | _pitch(pitch_hz, aperiodicity, voiced) | _tempo(tracks["onset_db"])


def _blocks(waveform: np.ndarray, frame: int, hop: int) -> Iterator[np.ndarray]:
    """Yields overlapping blocks that hold each whole frame once. Only sound shorter than one is padded."""
    if len(waveform) < frame:
        waveform = librosa.util.pad_center(waveform, size=frame)
    for start in range(0, len(waveform) - frame + 1, BLOCK_FRAMES * hop):
        yield waveform[start : start + (BLOCK_FRAMES - 1) * hop + frame]


def _measure_frames(block: np.ndarray) -> dict[str, np.ndarray]:
    """Returns each measure by frame [frames], and the mel spectrogram [bands, frames]."""
    frames = librosa.util.frame(block, frame_length=FRAME, hop_length=HOP)
    frames = frames - frames.mean(axis=0)
    spectra = np.abs(librosa.stft(block, n_fft=FRAME, hop_length=HOP, center=False))
    centroid_hz = librosa.feature.spectral_centroid(S=spectra, sr=RATE_HZ)
    pitch_hz = librosa.yin(
        block,
        fmin=LOWEST_PITCH_HZ,
        fmax=HIGHEST_PITCH_HZ,
        sr=RATE_HZ,
        frame_length=FRAME,
        hop_length=HOP,
        center=False,
    )
    return {
        "level_db": librosa.amplitude_to_db(frames.std(axis=0), top_db=None),
        "centroid_hz": centroid_hz[0],
        "bandwidth_hz": librosa.feature.spectral_bandwidth(S=spectra, sr=RATE_HZ, centroid=centroid_hz)[0],
        "rolloff_hz": librosa.feature.spectral_rolloff(S=spectra, sr=RATE_HZ)[0],
        "flatness": librosa.feature.spectral_flatness(S=spectra)[0],
        "mel": librosa.feature.melspectrogram(S=spectra**2, sr=RATE_HZ, n_mels=MEL_BANDS),
        "pitch_hz": pitch_hz,
        "aperiodicity": _aperiodicity(frames, np.rint(RATE_HZ / pitch_hz).astype(int)),
    }


def _aperiodicity(frames: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Returns how aperiodic each of frames [FRAME, n] is at its period: 0 for a tone, about 1 for noise.

    This is YIN's normalised difference, which librosa computes and does not return.
    """
    lags = np.arange(1, periods.max() + 1)
    products = librosa.autocorrelate(frames, max_size=len(lags) + 1, axis=0)
    unpaired = np.cumsum(frames[: len(lags)] ** 2 + frames[: -len(lags) - 1 : -1] ** 2, axis=0)
    differences = np.maximum(2 * (products[0] - products[1:]) - unpaired, 1e-12) / (FRAME - lags[:, None])
    at_period = periods - 1, np.arange(len(periods))
    return differences[at_period] * periods / np.cumsum(differences, axis=0)[at_period]


def _pitch(pitch_hz: np.ndarray, aperiodicity: np.ndarray, voiced: np.ndarray) -> dict[str, float]:
    steps = np.abs(np.diff(semitones := librosa.hz_to_midi(pitch_hz)))[voiced[1:] & voiced[:-1]]
    if voiced.sum() < MIN_VOICED_FRAMES or not len(steps):
        return {}
    low_hz, median_hz, high_hz = np.percentile(pitch_hz[voiced], [10, 50, 90])
    return {
        "has_pitch": 1,
        "pitch_hz_p10": low_hz,
        "pitch_hz_median": median_hz,
        "pitch_hz_p90": high_hz,
        "pitch_semitones_std": semitones[voiced].std(),
        "pitch_semitones_per_s": np.polyfit(np.flatnonzero(voiced) / FRAMES_PER_S, semitones[voiced], 1)[0],
        "pitch_semitones_step": np.median(steps),
        "aperiodicity_mean": aperiodicity[voiced].mean(),
    }


def _chroma(waveform: np.ndarray) -> dict[str, float]:
    power = np.zeros((CHROMA_FRAME // 2 + 1, 1))
    for block in _blocks(waveform, CHROMA_FRAME, CHROMA_FRAME // 4):
        power[:, 0] += (np.abs(librosa.stft(block, n_fft=CHROMA_FRAME, center=False)) ** 2).sum(axis=1)
    shares = librosa.feature.chroma_stft(S=power, sr=RATE_HZ, tuning=0, norm=1)[:, 0]
    return {f"chroma_{note}": share for note, share in zip(NOTES, shares, strict=True)}


def _tempo(onsets_db: np.ndarray) -> dict[str, float]:
    longest = round(SLOWEST_BEAT_S * FRAMES_PER_S)
    if len(onsets_db) < 1.5 * longest or onsets_db.std() < MIN_ONSET_SPREAD_DB:
        return {}
    # Unsmoothed, a beat that falls between two frames would correlate worse than every second beat.
    smooth = np.convolve(onsets_db - onsets_db.mean(), [1, 2, 1], "valid")
    products = librosa.autocorrelate(smooth, max_size=longest + 2)
    correlations = products / products[0]
    peaks = np.where(librosa.util.localmax(correlations), correlations.clip(0), 0)[: longest + 1]
    if not peaks.any():
        return {}
    (coarse_bpm,) = librosa.feature.tempo(tg=peaks[:, None], sr=RATE_HZ, hop_length=HOP)
    lag = round(60 * FRAMES_PER_S / coarse_bpm)
    # The second bound is what chance reaches in a short sound.
    if peaks[lag] < max(MIN_PULSE_CLARITY, 5 / np.sqrt(len(smooth))):
        return {}
    before, clarity, after = correlations[lag - 1 : lag + 2]
    period = lag + (before - after) / (2 * (before - 2 * clarity + after))
    return {"has_tempo": 1, "tempo_bpm": 60 * FRAMES_PER_S / period, "pulse_clarity": clarity}
