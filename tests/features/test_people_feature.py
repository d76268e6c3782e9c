"""`people` as an extractor: its columns, its weights and its place in a project."""

import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers as hf
from PIL import Image

from affectline.errors import ProjectError
from affectline.features.contract import Source
from affectline.features.encoders import frames
from affectline.features.people import PeopleExtractor
from affectline.features.people_tracking.detector_files import YUNET, YUNET_FILE, find_detector
from affectline.formats.media.video import read_frames
from affectline.store.arrays import to_column
from direct_encoding import load, of_media, relative_error
from generated_media import write_clip
from seeded_models import save_vision

pytestmark = pytest.mark.slow

LEFT = [[None, 0.2, 0.25, 0.325, 0.5]]
RIGHT_AT_FIRST = [[0.0, 0.5, 0.25, 0.75, 0.75]]


def extractor(model, **settings):
    return PeopleExtractor(**{"model": str(model), "precision": "fp32", "detector": "cascade"} | settings)


def loaded(model, **settings):
    people = extractor(model, **settings)
    return people.load(people.find_weights(Path(), download=False), "cpu")


def characters(encoder, clip, *boxes):
    return encoder.decode(Source(clip, {"start_s": None, "end_s": None, "boxes": boxes}))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", size=(320, 160), audio=False)


@pytest.fixture(scope="module")
def encoder(small_models):
    return loaded(small_models / "frames")


def test_given_boxes_set_the_columns(encoder, clip):
    (row,) = encoder.encode([characters(encoder, clip, LEFT, RIGHT_AT_FIRST)])
    early = row["time_s"] <= 0.5
    assert 0 < early.sum() < 8
    assert row["present"].tolist() == [[True] * 8, early.tolist()]
    np.testing.assert_allclose(row["boxes"][:, 0], [LEFT[0][1:], RIGHT_AT_FIRST[0][1:]])
    # Faces of 40 and 80 px, whose centres are 116 px across and 20 px down from each other.
    together = [116 / 320, 20 / 160, np.hypot(116, 20) / 60, np.log(2), 0.25, 0.5]
    np.testing.assert_allclose(row["geometry"][[0, -1]], [together, [0, 0, 0, 0, 0.25, 0]], rtol=1e-6)
    for name in ("face", "body", "boxes"):
        assert (row[name].any(axis=-1) == row["present"]).all()


def test_face_is_the_library_s_embedding_of_the_crop(encoder, clip, small_models):
    (row,) = encoder.encode([characters(encoder, clip, [[None, 0.5, 0.25, 0.75, 0.75]])])
    sampled = read_frames(clip, None, None, count=16, convert=np.asarray)
    assert (row["time_s"] == sampled.time_s[::2]).all()
    crops = [Image.fromarray(picture[28:132, 148:252]) for picture in sampled.pixels[::2]]
    inputs = hf.AutoImageProcessor.from_pretrained(small_models / "frames", backend="pil")(
        crops, return_tensors="pt"
    )
    with torch.no_grad():
        theirs = hf.AutoModel.from_pretrained(small_models / "frames")(**inputs).pooler_output
    assert relative_error(row["face"][0], theirs) < 1e-4


def test_nobody_in_shot_is_a_mask(encoder, clip):
    row = of_media(encoder, clip)
    assert row["face"].shape == row["body"].shape == (2, 8, 32)
    assert not any(row[name].any() for name in row.keys() - {"time_s"})


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_batch_mates_change_nothing(small_models, clip, precision):
    encoder = loaded(small_models / "frames", precision=precision)
    spans = [
        characters(encoder, clip, *boxes)
        for boxes in ([[[0.0, *LEFT[0][1:]]]], [[[9.0, 0, 0, 1, 1]]], [LEFT])
    ]
    for one, together in zip(spans, encoder.encode(spans), strict=True):
        np.testing.assert_equal(encoder.encode([one])[0], together)


def test_frames_and_people_share_a_network_until_its_files_change(tmp_path, monkeypatch):
    loads = []
    load_model = frames.load_vision_model
    monkeypatch.setattr(frames, "load_vision_model", lambda *given: loads.append(1) or load_model(*given))
    held = [load("frames", save_vision(tmp_path)), loaded(tmp_path)]
    assert len(loads) == 1
    held.append(loaded(tmp_path, precision="int8"))
    held.append(loaded(save_vision(tmp_path, seed=1)))
    assert len(loads) == 3


def test_summary_is_of_the_speaker_or_else_of_whoever_is_there():
    present = np.array([[[1, 1, 0], [1, 0, 1]]] * 2 + [[[0, 0, 0], [1, 0, 1]], [[0] * 3] * 2], bool)
    face = np.array([[1, 3, 9], [10, 9, 20]], np.float32)[..., None] * present[..., None]
    speaking = np.array([[0, 0], [0, 1], [0, 0], [0, 0]], bool)
    columns = {"face": face, "present": present, "speaking": speaking}
    rows = pa.table({name: to_column(list(values)) for name, values in columns.items()})
    assert extractor("any").pooled_vectors(rows)[:3].tolist() == [[2, 1], [15, 5], [15, 5]]
    assert extractor("any").has_pooled_vector(rows).tolist() == [True, True, True, False]


def test_detector_counts_by_content_and_not_by_name(small_models, tmp_path):
    (tmp_path / "mine.onnx").touch()
    people = extractor(small_models / "frames", detector=str(tmp_path))
    assert tmp_path / "mine.onnx" in people.find_weights(Path(), download=False).files
    assert people.recipe("digest") == extractor("other").recipe("digest")


def test_weights_are_found_without_opencv_or_torch(small_models):
    program = (
        "import sys, pathlib; from affectline.features.people import PeopleExtractor as P;"
        "people = P(model=sys.argv[1], precision='fp32', detector='cascade');"
        "files = people.find_weights(pathlib.Path(), download=False).files;"
        "print(len(files), {'cv2', 'torch'} & {*sys.modules})"
    )
    output = subprocess.check_output([sys.executable, "-c", program, small_models / "frames"], text=True)
    assert output.strip() == "5 set()"


def test_yunet_is_taken_from_the_hub_s_cache_and_is_otherwise_an_error(small_models, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ProjectError, match=r"features\.people\.detector: .* name its folder"):
        extractor(small_models / "frames", detector=YUNET).find_weights(tmp_path, download=True)
    cached = tmp_path / "models--opencv--face_detection_yunet"
    snapshot = cached / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / YUNET_FILE).touch()
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(snapshot.name)
    assert find_detector(tmp_path, YUNET, download=False) == (snapshot / YUNET_FILE,)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("casade", "does not exist.* 'cascade'"),
        ("models/yunet.onnx", "does not exist"),
        ("frames", "has no .onnx files"),
        ("frames/config.json", "cannot run .* as a face detector"),
    ],
)
def test_wrong_detectors(small_models, tmp_path, monkeypatch, name, message):
    shutil.copytree(small_models / "frames", tmp_path / "frames")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ProjectError, match=rf"features\.people\.detector: .*{message}"):
        loaded("frames", detector=name)
