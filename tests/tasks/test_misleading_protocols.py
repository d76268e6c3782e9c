"""Protocols under which noise can seem to carry a signal say so, and the sound ones beside them do not."""

import numpy as np
import pytest

from affectline.errors import ProjectError
from affectline.tasks.comparison import compare_tasks
from affectline.tasks.preflight import check_task
from made_up_corpora import corpus, project_of_corpora
from made_up_features import train
from without_dagster import state_of

CLASSES = {"angry": 0, "sad": 1}


def noise(label_of):
    random = np.random.default_rng(0)
    return [
        {"label": ["angry", "sad"][label_of(actor, at)], "group": f"g{actor}", "sentence": f"s{at}"}
        | {"vector": random.normal(size=8)}
        for actor in range(6)
        for at in range(10)
    ]


def warnings(root):
    return " ".join(check_task(state_of(root), "task"))


@pytest.mark.parametrize(("column", "warns"), [("sentence", True), ("group", False)])
def test_normalising_a_speaker_who_is_on_both_sides_warns(tmp_path, small_models, column, warns):
    rows = noise(lambda actor, at: (actor + at) % 2)
    root = project_of_corpora(
        tmp_path, small_models, {"a": rows}, folds="each", fold_by=[column], normalise="speaker"
    )
    assert ("give the test samples away" in warnings(root)) == warns


@pytest.mark.parametrize(
    ("label_of", "warns"), [(lambda actor, at: actor % 2, True), (lambda actor, at: at % 2, False)]
)
def test_leaving_out_groups_of_one_class_warns(tmp_path, small_models, label_of, warns):
    root = project_of_corpora(tmp_path, small_models, {"a": noise(label_of)}, folds="each")
    assert ("Each fold tests one class" in warnings(root)) == warns


def test_three_speakers_who_are_left_out_in_turn_give_no_p_value(tmp_path, small_models):
    rows = [
        {"label": row["label"], "speaker": row["group"], "vector": row["vector"]}
        for row in corpus(CLASSES, actors=3, times=15)
    ]
    train(project_of_corpora(tmp_path, small_models, {"a": rows}, folds="each", fold_by=["speaker"]))
    (block,) = compare_tasks(state_of(tmp_path), ["task"])
    assert {pair.difference.p for pair in block.pairs} == {None}


def test_test_on_hides_no_group_that_two_training_datasets_share(tmp_path, small_models):
    first = [row | {"split": "test" if row["group"] == "03" else "train"} for row in corpus(CLASSES)]
    second = [row | {"split": "train"} for row in corpus(CLASSES, seed=3)]
    corpora = {"a": first, "a2": second, "b": corpus(CLASSES, seed=4)}
    scores = train(project_of_corpora(tmp_path, small_models, corpora, test_on=["b"]))
    assert {own["dataset"]: own["group_in_training"] for own in scores} == {"a": 6, "b": 0}


def test_a_class_that_no_sample_has_is_not_said_to_be_joined(tmp_path, small_models):
    corpora = {"a": corpus(CLASSES | {"happy": 2, "excited": 2})}
    (scores,) = train(
        project_of_corpora(tmp_path, small_models, corpora, folds=2, classes={"happy": ["excited", "clam"]})
    )
    assert {"'excited' counted as 'happy'.", "No sample has 'clam', which `classes` names."} < set(
        scores["notes"]
    )


def test_an_unknown_dataset_is_refused_under_its_own_key(tmp_path, small_models):
    root = project_of_corpora(
        tmp_path, small_models, {"a": corpus(CLASSES), "b": corpus(CLASSES)}, test_on=["b"]
    )
    path = root / "affectline.toml"
    path.write_text(path.read_text().replace('"b",', '"c",'))
    with pytest.raises(ProjectError, match="test_on: 'c' is unknown"):
        state_of(root)
