"""Weights come from any hub that the models' own libraries can use, under the same fingerprint."""

import errno
import json
import shutil

import huggingface_hub
import pytest
import transformers
from huggingface_hub import constants

from affectline.errors import ProjectError
from affectline.features.frames import FramesExtractor
from affectline.features.people_tracking.detector_files import YUNET, YUNET_FILE, find_detector
from affectline.features.text import TextExtractor
from affectline.features.weights import find_weights
from affectline.models.language.model import Language
from direct_encoding import load
from mock_hub import mock_hub, use_hub

pytestmark = pytest.mark.slow

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
BIN_SHARDS = ["pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"]
TOKENIZER = ["merges.txt", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json", "vocab.json"]
UNWANTED = ["README.md", "flax_model.msgpack", "tf_model.h5"]
# name -> extra files, the files that are hashed in their order, and the repository's other files
LAYOUTS = {
    "both formats": (
        TextExtractor.extra_files,
        ["config.json", *TOKENIZER, "model.safetensors"],
        ["pytorch_model.bin", "generation_config.json"],
    ),
    "bin alone": (
        TextExtractor.extra_files,
        ["bpe.codes", "config.json", "vocab.txt", "pytorch_model.bin"],
        [],
    ),
    "sentencepiece": (
        TextExtractor.extra_files,
        ["config.json", "sentencepiece.bpe.model", "tokenizer.json", "model.safetensors"],
        [],
    ),
    "shards in both formats": (
        Language.pretrained_files,
        [
            *("chat_template.jinja", "config.json", "generation_config.json", "model.safetensors.index.json"),
            *("pytorch_model.bin.index.json", "tokenizer.model", "tokenizer.model.v3", *SHARDS),
        ],
        BIN_SHARDS,
    ),
    "bin shards": ((), ["config.json", "pytorch_model.bin.index.json", *BIN_SHARDS], TOKENIZER),
    "shards counted from 0": (
        (),
        [
            "config.json",
            "model.safetensors.index.json",
            "model-00000-of-00001.safetensors",
            "model-00001-of-00001.safetensors",
        ],
        [],
    ),
    "pictures": (
        FramesExtractor.extra_files,
        ["config.json", "preprocessor_config.json", "model.safetensors"],
        [],
    ),
    "open_clip": (
        FramesExtractor.extra_files,
        ["open_clip_config.json", "open_clip_model.safetensors"],
        ["config.json", "model.safetensors", "open_clip_pytorch_model.bin"],
    ),
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with mock_hub({}) as server:
        use_hub(monkeypatch, server, tmp_path / "cache")
        yield server


@pytest.fixture
def publish(hub, tmp_path):
    def write(names, repository="a/model"):
        (folder := tmp_path / "served" / repository).mkdir(parents=True)
        for name in names:
            stem = name.partition(".")[0]
            shards = {shard: shard for shard in names if shard.startswith(f"{stem}-")}
            (folder / name).write_text(json.dumps({"name": name, "weight_map": shards}))
        hub.repositories[repository] = folder

    return write


def hashed(tmp_path, extra_files, *, download=True, name="a/model"):
    weights = find_weights(tmp_path, name, extra_files=extra_files, download=download)
    assert all(json.loads(path.read_bytes())["name"] == path.name for path in weights.files)
    return [path.name for path in weights.files]


@pytest.mark.parametrize("lists", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_same_files_are_hashed_with_and_without_a_listing(layout, lists, hub, publish, tmp_path):
    extra_files, expected, others = LAYOUTS[layout]
    publish([*expected, *others, *UNWANTED])
    hub.lists = lists
    assert hashed(tmp_path, extra_files) == expected
    fetched = {request.rpartition("/")[2] for request in hub.requests if request.startswith("GET /a/")}
    assert all(name in expected or name.endswith((".json", ".txt")) for name in fetched)
    hub.requests.clear()
    assert hashed(tmp_path, extra_files) == expected
    assert not hub.requests


@pytest.mark.parametrize(("api_status", "absent_status"), [(200, 404), (401, 404), (403, 403), (501, 404)])
def test_other_ways_to_say_no(api_status, absent_status, hub, publish, tmp_path):
    extra_files, expected, _ = LAYOUTS["both formats"]
    publish(expected)
    hub.api_status, hub.absent = api_status, (absent_status, {})
    assert hashed(tmp_path, extra_files) == expected


@pytest.mark.parametrize("lists", [False, True])
def test_a_download_for_one_use_brings_the_settings_of_another(lists, hub, publish, tmp_path):
    publish(names := ["chat_template.jinja", "config.json", "tokenizer.json", "model.safetensors"])
    hub.lists = lists
    hashed(tmp_path, ())
    assert hashed(tmp_path, Language.pretrained_files, download=False) == names


@pytest.mark.parametrize("refused", ["HEAD chat_template.jinja", "GET tokenizer.model", f"GET {SHARDS[1]}"])
def test_an_interrupted_download_never_looks_complete(refused, hub, publish, tmp_path):
    extra_files, expected, others = LAYOUTS["shards in both formats"]
    publish([*expected, *others])
    hub.refusals = {refused: 400}
    with pytest.raises(ProjectError, match="could not be downloaded"):
        hashed(tmp_path, extra_files)
    with pytest.raises(ProjectError, match="has not been downloaded"):
        hashed(tmp_path, extra_files, download=False)
    hub.refusals = {}
    assert hashed(tmp_path, extra_files) == expected


def test_nor_does_one_that_adds_a_tokenizer_to_weights_that_are_there(hub, publish, tmp_path):
    extra_files, expected, _ = LAYOUTS["both formats"]
    publish(expected)
    for name in ("config.json", "model.safetensors"):
        huggingface_hub.hf_hub_download("a/model", name)
    hub.refusals = {"GET vocab.json": 400}
    with pytest.raises(ProjectError, match="could not be downloaded"):
        hashed(tmp_path, extra_files)
    hub.refusals = {}
    assert hashed(tmp_path, extra_files) == expected


def test_a_language_model_that_transformers_fetched_alone_gets_its_tokenizer(publish, tmp_path):
    publish(names := ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"])
    for name in set(names) - {"tokenizer.json"}:
        huggingface_hub.hf_hub_download("a/model", name)
    assert hashed(tmp_path, Language.pretrained_files) == names


def test_a_wrong_name_is_told_after_few_requests(hub, tmp_path):
    with pytest.raises(ProjectError, match=r"'a/model' .* \(it has no config\.json\)\. Check the name"):
        hashed(tmp_path, ())
    assert len(hub.requests) <= 3


def test_a_cache_that_transformers_filled_serves_offline(hub, small_models, monkeypatch):
    hub.repositories["a/text"] = small_models / "text"
    for kind in (transformers.AutoModel, transformers.AutoTokenizer):
        kind.from_pretrained("a/text", cache_dir=constants.HF_HUB_CACHE)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load("text", "a/text").input_length


@pytest.mark.parametrize(
    ("architecture", "tag", "repository", "name"),
    [
        ("ViT-B-32", "openai", "timm/vit_base_patch32_clip_224.openai", "open_clip_model.safetensors"),
        ("ViT-B-32", "openai", "timm/vit_base_patch32_clip_224.openai", "open_clip_pytorch_model.bin"),
        ("ViTamin-S", "datacomp1b", "jienengchen/ViTamin-S", "pytorch_model.bin"),
    ],
)
def test_an_open_clip_release_is_the_file_that_open_clip_takes(
    architecture, tag, repository, name, publish, tmp_path, monkeypatch
):
    import open_clip

    publish(["open_clip_config.json", "config.json", "pytorch_model.bin", name], repository)
    (ours,) = find_weights(tmp_path, architecture, tag, extra_files=(), download=True).files
    shutil.rmtree(constants.HF_HUB_CACHE)
    theirs = open_clip.download_pretrained(open_clip.get_pretrained_cfg(architecture, tag))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_weights(tmp_path, architecture, tag, extra_files=(), download=True).files == (ours,)
    assert (str(ours), ours.name) == (theirs, name)


def test_yunet_needs_no_listing(publish, tmp_path):
    publish([YUNET_FILE], YUNET)
    assert [path.name for path in find_detector(tmp_path, YUNET, download=True)] == [YUNET_FILE]


def test_a_cache_without_locks_is_not_blamed_on_the_connection(publish, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    publish([YUNET_FILE], YUNET)
    with pytest.raises(ProjectError, match=r"without locks\. Set HF_HOME"):
        find_detector(tmp_path, YUNET, download=True)
