"""`audio` with the wav2vec2 family, against transformers' own feature extractor and forward pass."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from safetensors.torch import load_file, save_file

from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError
from affectline.features.audio import WAV2VEC2_FAMILY, AudioExtractor
from affectline.maintenance.fetch import fetch_models
from direct_encoding import load, relative_error
from generated_media import tones
from mock_hub import mock_hub, use_hub
from sandbox import computed
from seeded_models import save_wav2vec2, save_whisper

RATE_HZ = 16000
# As XLS-R and the large HuBERT and WavLM have it.
LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
VARIANTS = {name: {"model_type": name} for name in WAV2VEC2_FAMILY} | {
    "xls-r": LARGE,
    "large hubert": {"model_type": "hubert", **LARGE},
    "large wavlm": {"model_type": "wavlm", **LARGE},
    "not normalised": {"normalise": False, **LARGE},
    "with a head": {"head": hf.AutoModelForCTC},
}


def sound(seconds, seed=0):
    return tones(seconds, seed=seed, rate_hz=RATE_HZ)


def encoder(model, **settings):
    return load("audio", model, window="trimmed", **settings)


def upstream_layers(model, *windows):
    """[L, T, D]"""
    network, front_end = hf.AutoModel.from_pretrained(model), hf.AutoFeatureExtractor.from_pretrained(model)
    states = []
    for window in windows:
        with torch.no_grad():
            inputs = front_end(window, sampling_rate=RATE_HZ, return_tensors="pt")
            result = network(**inputs, output_hidden_states=True)
        states.append(torch.cat([*result.hidden_states[:-1], result.last_hidden_state]))
    return torch.cat(states, dim=1)


def assert_pooled_from(ours, states, layer=-1, layers=slice(None), tokens_within=1e-4):
    theirs = {
        "tokens": F.adaptive_avg_pool1d(states[layer].T, 64).T,
        "mean": states[layer].mean(0),
        "layer_means": states[layers].mean(1),
        "layer_stds": states[layers].std(1, correction=0),
    }
    for column, values in theirs.items():
        within = tokens_within if column == "tokens" else 1e-4
        np.testing.assert_allclose(ours[column], values, atol=within, rtol=0, err_msg=column)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_wav2vec2(tmp_path_factory.mktemp("wav2vec2"))


@pytest.mark.slow
def test_wav2vec2_base():
    name, waveform = "facebook/wav2vec2-base-960h", sound(2)
    _, ours = encoder(name, layers="all").encode([sound(0.5, seed=1), waveform])
    # transformers' own tokens move by more than 1e-4 with its number of threads.
    assert_pooled_from(ours, upstream_layers(name, waveform), tokens_within=5e-4)
    assert (ours["layer_means"].shape, ours["duration_s"]) == ((13, 768), 2)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_architecture_and_layer(variant, tmp_path):
    save_wav2vec2(tmp_path, **VARIANTS[variant])
    states = upstream_layers(tmp_path, waveform := sound(1.5))
    assert_pooled_from(encoder(tmp_path, layers="all").encode([waveform])[0], states)
    for layer, layers in [(0, [0]), (1, [2, 0]), (-2, [1]), (1, [-1])]:
        (ours,) = encoder(tmp_path, layer=layer, layers=layers).encode([waveform])
        assert_pooled_from(ours, states, layer, layers)


def test_the_columns_are_whispers(model, small_models):
    (ours,), (whispers,) = (encoder(path).encode([sound(1)]) for path in (model, small_models / "audio"))
    assert list(ours) == list(whispers) == ["tokens", "mean", "duration_s"]
    assert [(one.shape, one.dtype) for one in ours.values()] == [
        (one.shape, one.dtype) for one in whispers.values()
    ]


@pytest.mark.parametrize("model_type", ["wav2vec2", "wavlm"])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_batch_mates_change_nothing_in_any_precision(model_type, precision, tmp_path):
    save_wav2vec2(tmp_path, model_type)
    loaded, waveform = encoder(tmp_path, precision=precision, layers="all"), sound(1)
    (alone,) = loaded.encode([waveform])
    among = loaded.encode([sound(2, seed=1), waveform, 5 * sound(1, seed=2)])[1]
    assert all(np.array_equal(alone[column], among[column]) for column in alone)
    error = relative_error(alone["mean"], upstream_layers(tmp_path, waveform)[-1].mean(0))
    assert error < 1e-5 if precision == "fp32" else 1e-5 < error < 0.1


@pytest.mark.parametrize("samples", [1, 399, 400])
def test_a_sound_too_short_for_one_state_is_padded(samples, model):
    waveform = sound(1)[100 : 100 + samples]
    (ours,) = encoder(model, layers="all").encode([waveform])
    assert_pooled_from(ours, upstream_layers(model, np.pad(waveform, (0, 400 - samples))))
    assert ours["duration_s"] == samples / RATE_HZ


def test_a_long_sound_is_cut_into_equal_windows(model):
    first, second = sound(15.5), sound(15.5, seed=1) / 10
    (ours,) = encoder(model, layers="all").encode([np.concatenate([first, second])])
    assert_pooled_from(ours, upstream_layers(model, first, second))


def test_only_the_weight_that_training_alone_uses_may_be_missing(tmp_path):
    tensors = load_file(checkpoint := save_wav2vec2(tmp_path) / "model.safetensors")
    states = upstream_layers(tmp_path, sound(1))
    del tensors["masked_spec_embed"]
    save_file(tensors, checkpoint)
    assert_pooled_from(encoder(tmp_path, layers="all").encode([sound(1)])[0], states)
    del tensors["encoder.layer_norm.bias"]
    save_file(tensors, checkpoint)
    with pytest.raises(ProjectError, match="lacks 1 of the model's weights"):
        encoder(tmp_path)


def test_the_preprocessing_must_be_there_and_take_16_khz(tmp_path):
    path = save_wav2vec2(tmp_path) / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sampling_rate": 24000}))
    with pytest.raises(ProjectError, match="takes sound at 24000 Hz"):
        encoder(tmp_path)
    path.unlink()
    with pytest.raises(ProjectError, match=r"features.audio.model: .* has no preprocessor_config.json"):
        encoder(tmp_path)


def test_whispers_preprocessing_stays_out_of_its_fingerprint(tmp_path):
    hf.WhisperFeatureExtractor().save_pretrained(save_whisper(tmp_path))
    extractor = AudioExtractor(model=str(tmp_path), precision="fp32", window="padded")
    weights = extractor.find_weights(tmp_path, download=False)
    assert [path.name for path in weights.files] == ["config.json", "model.safetensors"]
    assert extractor.recipe(weights.digest(["a", "b"]))["settings"]["window"] == "padded"


def test_transcript_says_that_it_needs_whisper(model):
    with pytest.raises(ProjectError, match=r"features.transcript: .* takes the model of `audio` unless"):
        load("transcript", model)


@pytest.mark.slow
def test_a_fetched_variant_is_computed_alone_and_follows_only_what_matters(sandbox, tmp_path, monkeypatch):
    folder = save_wav2vec2(tmp_path / "hubert", "hubert")
    sandbox.settings["datasets"]["clips"]["features"] = features = ["audio"]
    sandbox.settings["tasks"]["mood"]["model"] = "probe"
    assert computed(sandbox.run()) == {"audio": 8}

    features.append("speech")
    sandbox.settings["features"]["speech"] = table = {"kind": "audio", "model": "lab/hubert", "layers": "all"}
    sandbox.save()
    with mock_hub({"lab/hubert": folder}) as server:
        use_hub(monkeypatch, server, tmp_path / "cache")
        assert [one.error for one in fetch_models(read_project_file(sandbox.root)).models] == [None, None]
    assert computed(sandbox.run()) == {"speech": 8}
    assert sandbox.array("speech", "layer_stds").shape == (8, 4, 32)
    assert np.array_equal(sandbox.array("speech", "layer_means")[:, -1], sandbox.array("speech", "mean"))

    table |= {"window": "padded", "model": str(folder)}
    assert computed(sandbox.run()) == {}
    hf.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    assert computed(sandbox.run()) == {"speech": 8}
