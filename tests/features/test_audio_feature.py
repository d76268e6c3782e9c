"""`audio` against transformers' Whisper, an implementation that shares no code with ours."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
import whisper

from direct_encoding import load, of_media, relative_error
from generated_media import tones
from seeded_models import save_whisper

pytestmark = pytest.mark.slow

RATE_HZ = 16000


def upstream_states(model, waveform):
    encoder = hf.WhisperModel.from_pretrained(model).encoder
    front_end = hf.WhisperFeatureExtractor(feature_size=encoder.config.num_mel_bins)
    with torch.no_grad():
        mel = front_end(waveform, sampling_rate=RATE_HZ, return_tensors="pt").input_features
        return encoder(mel).last_hidden_state[0]


def assert_pooled_from(ours, states, tolerance=1e-4):
    assert relative_error(ours["tokens"], F.adaptive_avg_pool1d(states.T, 64).T) < tolerance
    assert relative_error(ours["mean"], states.mean(0)) < tolerance


def test_padded_whisper_base():
    waveform = tones(3.3, rate_hz=RATE_HZ)
    (ours,) = load("audio", "openai/whisper-base", window="padded").encode([waveform])
    assert_pooled_from(ours, upstream_states("openai/whisper-base", waveform))
    assert ours["duration_s"] == 3.3


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program is not installed")
def test_real_speech_from_file_to_features(data):
    path = data / "javanese-emotion-av/clips/01-01-01_01.mp4"
    ours = of_media(load("audio", "openai/whisper-base", window="padded"), path)
    assert_pooled_from(ours, upstream_states("openai/whisper-base", whisper.load_audio(str(path))), 2e-3)


def test_the_128_bins_of_large_v3(tmp_path):
    save_whisper(tmp_path, mel_bins=128)
    waveform = tones(1, rate_hz=RATE_HZ)
    assert_pooled_from(
        load("audio", tmp_path, window="padded").encode([waveform])[0], upstream_states(tmp_path, waveform)
    )


def test_long_audio_is_encoded_window_by_window(small_models):
    waveform = tones(70, rate_hz=RATE_HZ)
    windows = np.split(waveform, [30 * RATE_HZ, 60 * RATE_HZ])
    states = torch.cat([upstream_states(small_models / "audio", window) for window in windows])
    (ours,) = load("audio", small_models / "audio", window="padded").encode([waveform])
    assert_pooled_from(ours, states)
    assert ours["duration_s"] == 70


def openai_checkpoint(path):
    torch.manual_seed(0)
    dims = whisper.ModelDimensions(80, 1500, 32, 2, 2, 100, 16, 32, 2, 1)
    model = whisper.Whisper(dims)
    torch.save({"dims": vars(dims), "model_state_dict": model.state_dict()}, path)
    return model.encoder


@pytest.mark.parametrize("seconds", [0.02, 2.5, 31])
def test_trimmed_is_openais_encoder_with_a_shorter_positional_table(seconds, tmp_path):
    encoder = openai_checkpoint(tmp_path / "model.pt")
    table = encoder.positional_embedding
    waveform = tones(seconds, rate_hz=RATE_HZ)
    states = []
    with torch.no_grad():
        for window in torch.from_numpy(waveform).split(30 * RATE_HZ):
            mel = whisper.log_mel_spectrogram(window)
            encoder.positional_embedding = table[: mel.shape[1] // 2]
            states.append(encoder(mel[None])[0])
    assert_pooled_from(
        load("audio", tmp_path / "model.pt", window="trimmed").encode([waveform])[0], torch.cat(states)
    )
