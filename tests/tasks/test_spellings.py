"""A score does not depend on how a class is spelt."""

import csv

import pytest

import affectline
from affectline.outputs.report.confusion import confusions
from affectline.tasks.classes import make_class_maps
from affectline.tasks.keys import task_keys
from affectline.tasks.prediction.predict import predict
from made_up_features import figures, project_of_tables, rows_of, train
from score_command import scored
from without_dagster import state_of, update

pytestmark = pytest.mark.slow

ADJECTIVES = ["angry", "fearful", "happy", "sad", "surprised"]
NOUNS = ["anger", "fear", "happiness", "sadness", "surprise"]
CODES = ["ANG", "FEA", "HAP", "SAD", "SUR"]
SYNONYMS = ["Mad", "Scared", "Joy", "SA", "su"]


@pytest.mark.parametrize("spelt", [NOUNS, CODES, SYNONYMS])
def test_a_corpus_that_only_tests_is_answered_in_its_own_spelling(tmp_path, small_models, spelt):
    tables = {
        "a": rows_of(ADJECTIVES, "train") + rows_of(ADJECTIVES[:1], "train"),
        "b": rows_of(spelt, "test"),
    }
    (summary,) = train(project_of_tables(tmp_path, small_models, tables))
    assert figures(summary) == {"probe": 100, "text alone": 100, "majority": 20}
    assert (summary["warnings"], f"'{spelt[1].lower()}' = 'fearful'" in summary["notes"][0]) == ([], True)
    predictions = affectline.open(tmp_path).predictions("task")
    assert predictions["label"].to_pylist() == [label.lower() for label in spelt] * 3
    (matrix,) = confusions(predictions, "single").values()
    assert matrix.counts.trace() == 15


def test_the_real_corpora_in_both_directions(tmp_path, small_models, data):
    order = ["ang", "fea", "hap", "sad", "sur", "neu", "cal", "dis"]

    def rows(corpus, split):
        with (data / corpus / "labels.csv").open() as file:
            return [(order.index(row["emotion"][:3]), row["emotion"], split) for row in csv.DictReader(file)]

    tables = {"a": rows("ravdess-speech-audio", "train"), "b": rows("javanese-emotion-av", "test")}
    (summary,) = train(project_of_tables(tmp_path / "there", small_models, tables))
    assert (summary["metrics"]["accuracy"], summary["warnings"]) == (100, [])
    tables = {"a": rows("javanese-emotion-av", "train"), "b": rows("ravdess-speech-audio", "test")}
    (summary,) = train(project_of_tables(tmp_path / "back", small_models, tables))
    assert summary["metrics"]["accuracy"] == 75
    assert "'calm' (24), 'disgust' (24)" in summary["warnings"][0]


def test_the_spelling_of_test_labels_changes_no_model(tmp_path, small_models):
    keys = []
    for spelt in (ADJECTIVES, NOUNS):
        project_of_tables(
            tmp_path, small_models, {"a": rows_of(ADJECTIVES, "train"), "b": rows_of(spelt, "test")}
        )
        keys.append(task_keys(state_of(tmp_path), "task"))
    assert keys[0].model == keys[1].model and keys[0].scores != keys[1].scores


@pytest.mark.parametrize(
    ("tables", "task"),
    [
        ({"a": rows_of(ADJECTIVES, "train") + rows_of(SYNONYMS, "test")}, {}),
        ({"a": rows_of(ADJECTIVES, "train") + rows_of(CODES, "dev") + rows_of(NOUNS, "test")}, {}),
        ({"a": rows_of(ADJECTIVES, "train") + rows_of(SYNONYMS, "dev", "test")}, {}),
        ({"a": rows_of(ADJECTIVES, "train") + rows_of(SYNONYMS, "test", "")}, {}),
        ({"a": rows_of(["0", "1", "10"], "train"), "b": rows_of(["00", "01", "10"], "test")}, {}),
        ({"a": rows_of(ADJECTIVES, "train"), "b": rows_of(NOUNS, "dev", "test")}, {}),
        ({"a": rows_of(ADJECTIVES, "g1") + rows_of(NOUNS, "g2")}, {"folds": 2}),
        ({"a": rows_of(ADJECTIVES, "g1"), "b": rows_of(CODES, "g2")}, {"folds": 2}),
    ],
)
def test_splits_folds_and_tables_that_were_joined(tmp_path, small_models, tables, task):
    for summary in train(project_of_tables(tmp_path, small_models, tables, **task)):
        assert (summary["metrics"]["accuracy"], summary["warnings"]) == (100, [])


def test_lists(tmp_path, small_models):
    tables = {
        "a": rows_of(["sad, fearful", "happy", "angry; sad"], "train", "dev"),
        "b": rows_of(["Fear; Sadness", "joy", "['anger', 'sadness']"], "test"),
    }
    (summary,) = train(project_of_tables(tmp_path, small_models, tables, head="multi"))
    assert summary["metrics"]["map"] == 100


def test_different_emotions_are_not_joined_in_silence(tmp_path, small_models):
    tables = {
        "a": rows_of(["fear", "joy", "happy"], "train"),
        "b": rows_of(["frustrated", "", "happiness"], "test"),
    }
    (summary,) = train(project_of_tables(tmp_path / "tested", small_models, tables))
    assert summary["metrics"]["accuracy"] == 50
    assert "'frustrated' (3)" in summary["warnings"][-1]
    tables["b"] += rows_of(["frustrated", "", "happy"], "train")
    (summary,) = train(project_of_tables(tmp_path / "trained", small_models, tables))
    assert "Different emotions that share a class" in summary["notes"][-1]
    assert "'frustrated' = 'fear'" in summary["notes"][-1]


@pytest.mark.parametrize("tested", "ab")
def test_synonyms_that_stay_two_classes_are_named(tmp_path, small_models, tested):
    tables = {"a": rows_of(["joy", "sad"], "train") + rows_of(["happy", "sad"], "train")}
    tables[tested] = tables.get(tested, []) + rows_of(["happy", "sad"], "test")
    (summary,) = train(project_of_tables(tmp_path, small_models, tables))
    assert "'a' has both 'happy' and 'joy'" in summary["warnings"][0]


def test_classes_that_were_rightly_shared_keep_the_names_in_their_models_keys():
    assert make_class_maps({"a": ["fearful", "angry", "calm"], "b": ["anger", "frustrated"]}) == {
        "a": {"angry": "mad", "calm": "calm", "fearful": "fearful"},
        "b": {"anger": "mad", "frustrated": "fear"},
    }
    shared = make_class_maps({"a": ["fearful", "frustrated"], "b": ["fear"]})
    assert shared["a"]["fearful"] == shared["b"]["fear"] != shared["a"]["frustrated"]


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "map"])
def test_the_score_command(tmp_path, metric):
    report, remarks = scored(tmp_path, metric, NOUNS * 2 + CODES, zip(ADJECTIVES + SYNONYMS + NOUNS))
    assert (report["metrics"], report["unknown_labels"]) == ({metric: 100}, {})
    assert report["respelt_labels"]["fearful"] == "fear" and "Taken as one class" in remarks


def test_the_score_command_with_probabilities_signs_and_synonyms_that_the_gold_tells_apart(tmp_path):
    report, _ = scored(
        tmp_path, "map_probabilities", ["sad", "fear"], [(1, 0), (0, 1)], ["id", "Sadness", "FEA"]
    )
    assert report["metrics"] == {"map_probabilities": 100}
    assert scored(tmp_path, "waf_mmeverse", [1, -1], zip(["POS", "neg"]))[0]["metrics"] == {
        "waf_mmeverse": 100
    }
    report, _ = scored(tmp_path, "accuracy", ["joy", "happy"], zip(["happiness"] * 2))
    assert report["metrics"] == {"accuracy": 50}
    assert "The gold has both 'happy' and 'joy'" in report["warnings"][0]
    report, _ = scored(tmp_path, "binary", ["01", "00"], zip(["01", "0"]))
    assert (report["metrics"]["accuracy"], report["unknown_labels"]) == (100, {})


def test_predict_answers_in_the_spelling_of_a_corpus_that_only_tests(tmp_path, small_models):
    tables = {"a": rows_of(ADJECTIVES, "train"), "b": rows_of(NOUNS, "test")}
    update(project_of_tables(tmp_path, small_models, tables, computed=False))
    (lines := tmp_path / "new.srt").write_text("1\n00:00:00,200 --> 00:00:01,500\nHello there.\n")
    (answer,) = predict(state_of(tmp_path), "task", [lines], "b")["predictions"]
    assert sorted(answer["probabilities"]) == NOUNS and answer["label"] in NOUNS
