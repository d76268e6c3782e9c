"""`prosody` on planted values, and against librosa called directly."""

import re
import tracemalloc
from pathlib import Path

import librosa
import numba
import numpy as np
import pyarrow as pa
import pytest

from affectline.features import prosody_measures
from affectline.features.contract import Source
from affectline.features.librosa_cache import shared_folder, using_numba_cache
from affectline.features.prosody import DESCRIPTORS, ProsodyExtractor
from affectline.features.prosody_measures import describe
from affectline.features.prosody_names import NOTES
from affectline.store.arrays import to_column
from direct_encoding import of_media
from generated_media import write_clip
from generated_sound import RATE_HZ, chord, clicks, music, noise, silence

pytestmark = pytest.mark.slow

ENCODER = ProsodyExtractor().load(None, "cpu")


def stored(waveform):
    row = ENCODER.decode.finish(waveform, Source(None, {}))
    return dict(zip(DESCRIPTORS, row["descriptors"], strict=True))


@pytest.mark.parametrize("pitch_hz", [70, 220, 880])
def test_a_tone_has_its_pitch_and_level_and_no_tempo(pitch_hz):
    values = stored(chord([pitch_hz], 4))
    assert values["pitch_hz_median"] == pytest.approx(pitch_hz, rel=0.01)
    assert values["level_db_mean"] == pytest.approx(20 * np.log10(0.2 / np.sqrt(2)), abs=0.1)
    assert (values["has_pitch"], values["voiced_share"], values["has_tempo"]) == (1, 1, 0)


def test_pauses_lower_the_voiced_share_and_leave_pitch_and_level_alone():
    values = stored(np.concatenate([chord([220], 1), silence(1)] * 2))
    assert values["voiced_share"] == pytest.approx(0.5, abs=0.03)
    assert values["voiced_runs_per_s"] == pytest.approx(0.5, abs=0.02)
    assert values["pitch_hz_p10"] == pytest.approx(220, rel=0.01)
    assert values["level_db_mean"] == pytest.approx(-17, abs=1)


def test_a_glide_of_an_octave_in_two_seconds():
    glide = librosa.chirp(fmin=150, fmax=300, sr=RATE_HZ, duration=2).astype(np.float32)
    assert stored(glide)["pitch_semitones_per_s"] == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize("bpm", [72, 97, 120, 133, 160])
def test_a_click_track_has_its_tempo(bpm):
    values = stored(clicks(bpm, 10))
    assert values["tempo_bpm"] == pytest.approx(bpm, rel=0.01)
    assert values["pulse_clarity"] > 0.7


def test_a_chord_has_its_notes():
    values = stored(chord(librosa.note_to_hz(["A3", "C#4", "E4"]), 1))
    assert {note for note in NOTES if values[f"chroma_{note}"] > 0.15} == {"a", "c_sharp", "e"}


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_noise_has_neither_pitch_nor_tempo(slope):
    values = stored(noise(5, slope=slope))
    assert (values["has_sound"], values["has_pitch"], values["has_tempo"]) == (1, 0, 0)


@pytest.mark.parametrize("waveform", [silence(2), silence(0.001), silence(2) + 0.25])
def test_silence_sets_no_flag(waveform):
    assert not any(stored(waveform).values())


@pytest.mark.parametrize("samples", [2, 100, 1023, 1024, 1344])
def test_very_short_sounds_are_finite_and_claim_no_pitch(samples):
    values = stored(chord([220], 1)[:samples])
    assert np.isfinite(list(values.values())).all()
    assert (values["has_sound"], values["has_pitch"], values["has_tempo"]) == (1, 0, 0)


def test_blocks_give_what_librosa_gives_for_the_whole(monkeypatch):
    monkeypatch.setattr(prosody_measures, "BLOCK_FRAMES", 37)
    waveform = music(8) + noise(8) / 5
    ours = describe(waveform)
    assert set(ours) == set(DESCRIPTORS)
    assert ours["sound_share"] == 1
    framing = {"y": waveform, "n_fft": 1024, "hop_length": 320, "center": False}
    theirs = {
        "centroid_hz": librosa.feature.spectral_centroid(sr=RATE_HZ, **framing),
        "bandwidth_hz": librosa.feature.spectral_bandwidth(sr=RATE_HZ, **framing),
        "rolloff_hz": librosa.feature.spectral_rolloff(sr=RATE_HZ, **framing),
        "flatness": librosa.feature.spectral_flatness(**framing),
        "mfcc3": librosa.feature.mfcc(sr=RATE_HZ, n_mels=40, **framing)[3],
    }
    for name, track in theirs.items():
        assert (ours[f"{name}_mean"], ours[f"{name}_std"]) == pytest.approx((track.mean(), track.std()), 1e-4)
    (tempo_bpm,) = librosa.feature.tempo(y=waveform, sr=RATE_HZ, hop_length=160)
    assert ours["tempo_bpm"] == pytest.approx(tempo_bpm, rel=0.02)


def test_real_voices_have_the_pitch_of_a_man_and_of_a_woman(data):
    for actor, low_hz, high_hz in (("01", 85, 155), ("02", 165, 255)):
        (path,) = (data / f"ravdess-speech-audio/Actor_{actor}").glob("03-01-01-*")
        values = dict(zip(DESCRIPTORS, of_media(ENCODER, path)["descriptors"], strict=True))
        assert low_hz < values["pitch_hz_median"] < high_hz
        assert 0.15 < values["voiced_share"] < 0.5


def test_memory_grows_by_less_than_the_waveform(monkeypatch):
    monkeypatch.setattr(prosody_measures, "BLOCK_FRAMES", 100)
    peaks, waveforms = [], [noise(10), noise(10), noise(40)]
    for waveform in waveforms:
        tracemalloc.start()
        describe(waveform)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < waveforms[2].nbytes - waveforms[1].nbytes


def test_models_learn_from_the_descriptors_of_a_file(tmp_path):
    descriptors = of_media(ENCODER, write_clip(tmp_path / "clip.mp4"))["descriptors"]
    summary = ProsodyExtractor().pooled_vectors(pa.table({"descriptors": to_column([descriptors])}))
    assert summary.dtype == np.float32
    assert summary.tolist() == [descriptors.tolist()]
    assert summary[0, DESCRIPTORS.index("has_sound")] == 1


def test_the_manual_gives_each_descriptors_position():
    manual = (Path(__file__).parents[2] / "docs/reference/features.md").read_text()
    rows = re.findall(r"^\| (\d+)(?:-\d+)? \| `(\w+)`", manual, re.MULTILINE)
    assert len(rows) > 10
    assert [(int(at), name) for at, name in rows] == [(DESCRIPTORS.index(name), name) for _, name in rows]


def test_processes_that_compile_at_once_never_mix_their_files(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with using_numba_cache():
        Path(numba.config.CACHE_DIR, "slower").touch()
        with using_numba_cache():
            Path(numba.config.CACHE_DIR, "quicker").touch()
    assert [path.name for path in tmp_path.glob("*/*/*")] == ["quicker"]
    with using_numba_cache():
        assert Path(numba.config.CACHE_DIR) == shared_folder()
