"""Sounds with known properties and no speech, as float32 at 16 kHz."""

import numpy as np

RATE_HZ = 16000


def silence(seconds):
    return np.zeros(round(seconds * RATE_HZ), np.float32)


def chord(pitches_hz, seconds):
    time_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    return 0.2 * np.sin(2 * np.pi * np.outer(pitches_hz, time_s)).sum(axis=0).astype(np.float32)


def noise(seconds, *, seed=0, slope=0):
    """White at slope 0, pink at 1, brown at 2."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=round(seconds * RATE_HZ)))
    wave = np.fft.irfft(spectrum / np.maximum(np.arange(len(spectrum)) / seconds, 20) ** (slope / 2))
    return (0.05 * wave / wave.std()).astype(np.float32)


def clicks(bpm, seconds):
    wave = silence(seconds + 1)
    click = noise(0.05) * np.exp(-np.arange(800) / 150) * 5
    for time_s in np.arange(0.1, seconds, 60 / bpm):
        wave[round(time_s * RATE_HZ) :][: len(click)] += click
    return wave[: round(seconds * RATE_HZ)]


def music(seconds, *, seed=0):
    """A plucked pentatonic tune over a bass line and a drum."""
    rng = np.random.default_rng(seed)
    bpm, root_hz = rng.uniform(80, 150), rng.uniform(180, 330)
    wave = np.concatenate([clicks(bpm, seconds) / 2, silence(2)])
    time_s = np.arange(RATE_HZ) / RATE_HZ
    for beat, start_s in enumerate(np.arange(0.1, seconds, 30 / bpm)):
        pitch_hz = root_hz * 2 ** (rng.choice([0, 2, 4, 7, 9, 12]) / 12) / (4 if beat % 4 == 0 else 1)
        note = sum(np.sin(2 * np.pi * pitch_hz * partial * time_s) / partial for partial in range(1, 7))
        wave[round(start_s * RATE_HZ) :][:RATE_HZ] += 0.1 * note * np.exp(-4 * time_s)
    return wave[: round(seconds * RATE_HZ)]
