"""A model's view of a feature goes by the feature's kind, whatever the project calls it."""

import json

import numpy as np
import pytest
from safetensors import safe_open

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.extraction.task_features import task_features
from made_up_features import figures, project_with_features, train

pytestmark = pytest.mark.slow

ROWS = [{"label": "ab"[at % 2], "split": "train" if at < 8 else "test"} for at in range(12)]
NETWORK = {"width": 8, "epochs": 1}
COLUMNS = {
    "frames": {"embedding": (16, 3), "tokens": (64, 3), "middle": (3,)},
    "people": {"face": (2, 8, 3), "body": (2, 8, 3), "boxes": (2, 8, 4), "geometry": (8, 6)},
    "eda": {"image": (3, 8, 8)},
    "text": {"embedding": (5,)},
}


def project(root, models, kinds, **task):
    """`kinds` are feature -> its kind."""
    random = np.random.default_rng(0)

    def maker(kind):
        present = {"present": np.ones((2, 8), bool)} if kind == "people" else {}
        return lambda at: {name: random.random(shape) for name, shape in COLUMNS[kind].items()} | present

    tables = {name: {"kind": kind} for name, kind in kinds.items() if name != kind}
    for table in tables.values():
        if table["kind"] in ("frames", "text"):
            table |= {"model": str(models / table["kind"])}
    features = {name: maker(kind) for name, kind in kinds.items()}
    return project_with_features(root, models, ROWS, features, tables, **task)


def shapes(root):
    (path,) = root.glob("store/models/*/weights.safetensors")
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["affectline"])["shapes"]


def test_two_features_of_one_kind_have_streams_of_their_own(tmp_path, small_models):
    task = {"model": "fusion", "fusion": "conv_attention", "ablations": False, **NETWORK}
    train(project(tmp_path, small_models, {"frames": "frames", "middle": "frames"}, **task))
    assert shapes(tmp_path) == {
        "frames": [64, 3],
        "middle": [1, 3],
        "middle/frames": [64, 3],
        "middle/middle": [1, 3],
    }


def test_pair_leaves_out_the_characters_by_their_kind(tmp_path, small_models):
    (summary,) = train(
        project(tmp_path, small_models, {"cast": "people", "text": "text"}, model="pair", **NETWORK)
    )
    assert shapes(tmp_path)["cast/face1"] == [8, 3]
    assert {"no characters", "cast alone"} <= figures(summary).keys()


def test_signal_image_reads_the_images_of_every_eda_feature(tmp_path, small_models):
    train(project(tmp_path, small_models, {"eda": "eda", "skin": "eda"}, model="signal_image", **NETWORK))
    assert shapes(tmp_path) == {"eda": [3, 64], "skin/eda": [3, 64]}


def test_a_feature_may_be_named_like_a_method_of_a_torch_module(tmp_path, small_models):
    (summary,) = train(project(tmp_path, small_models, {"values": "text", "type": "frames"}, model="fusion"))
    assert figures(summary).keys() == {"fusion", "values alone", "type alone", "majority"}


@pytest.mark.parametrize(("task", "inputs"), [({}, []), ({"features": ["text", "bert"]}, [("made", "bert")])])
def test_language_reads_an_embedding_of_the_words_only_on_request(tmp_path, small_models, task, inputs):
    project(tmp_path, small_models, {"text": "text", "bert": "text"}, model="language", **task)
    assert task_features(ProjectState.of(read_project_file(tmp_path)), "task") == inputs
