"""A model that cannot be loaded is an error that says what to do, never random weights."""

import shutil

import huggingface_hub
import pytest
from safetensors.torch import load_file, save_file

from affectline.errors import ProjectError
from affectline.features.kinds import EXTRACTORS, PROFILES
from affectline.features.open_clip_names import open_clip_catalogue
from affectline.features.weights import find_weights
from direct_encoding import load
from generated_media import truncate

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(small_models, tmp_path):
    return shutil.copytree(small_models / "text", tmp_path / "model")


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache, and no network."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


def test_missing_tensor(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors[next(name for name in tensors if "query.weight" in name)]
    save_file(tensors, folder / "other.safetensors")
    (folder / "other.safetensors").replace(folder / "model.safetensors")
    with pytest.raises(ProjectError, match="lacks 1 of the model's weights"):
        load("text", folder)


def test_truncated_checkpoint(folder):
    truncate(folder / "model.safetensors")
    with pytest.raises(ProjectError, match=r"features\.text: .* cannot be loaded"):
        load("text", folder)


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("model.safetensors", "not a model's folder"),
        ("tokenizer*", "has no tokenizer"),
        ("tokenizer.json", "no vocabulary"),
    ],
)
def test_incomplete_folder(folder, removed, message):
    for path in folder.glob(removed):
        path.unlink()
    with pytest.raises(ProjectError, match=message):
        load("text", folder)


def test_missing_shard(folder):
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    with pytest.raises(ProjectError, match="lacks some of the shards"):
        load("text", folder)


def test_bertweets_merges_are_hashed(folder):
    before = EXTRACTORS["text"](model=str(folder), precision="fp32").find_weights(folder, download=False)
    (folder / "bpe.codes").touch()
    after = EXTRACTORS["text"](model=str(folder), precision="fp32").find_weights(folder, download=False)
    assert set(after.files) - set(before.files) == {folder / "bpe.codes"}


def test_model_of_another_kind(folder):
    with pytest.raises(ProjectError, match="not a Whisper model"):
        load("audio", folder, window="padded")


def test_unreachable_hub(hub_cache):
    with pytest.raises(ProjectError, match=r"features\.text\.model: 'some/model' .* name its folder"):
        load("text", "some/model")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("ViT-g-14",), "would be random"),
        (("ViT-B-32", "opnai"), "Did you mean 'openai'"),
        (("ViT-B32", "openai"), "Did you mean 'ViT-B-32'"),
        (("./nowhere",), "does not exist"),
    ],
)
def test_wrong_names(names, message, hub_cache, tmp_path):
    with pytest.raises(ProjectError, match=message):
        find_weights(tmp_path, *names, extra_files=(), download=True)


def test_openai_weights_get_quick_gelu(hub_cache, tmp_path):
    cached = hub_cache / "models--timm--vit_base_patch32_clip_224.openai"
    snapshot = cached / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(snapshot.name)
    for name in ("open_clip_config.json", "open_clip_model.safetensors", "open_clip_pytorch_model.bin"):
        (snapshot / name).touch()
    weights = find_weights(tmp_path, "ViT-B-32", extra_files=(), download=True)
    assert weights.files == (snapshot / "open_clip_model.safetensors",)
    assert weights.open_clip["force_quick_gelu"] is True


@pytest.mark.parametrize("profile", ["standard", "paper"])
def test_profiles_name_one_open_clip_release(profile):
    (release,) = open_clip_catalogue()[PROFILES[profile]["frames"]["model"]].values()
    assert release["hf_hub"].startswith("timm/eva")
