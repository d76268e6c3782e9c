"""`test_on` and `classes`."""

import html

import pytest
from safetensors.numpy import load_file

import affectline
from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError, StaleError
from affectline.extraction.graph_shape import graph_shape_of
from affectline.extraction.selection import select
from affectline.maintenance.dry_run import describe_pending_work
from affectline.tasks.keys import task_keys
from affectline.tasks.prediction.predict import predict
from affectline.tasks.preflight import check_task
from affectline_assets.launch import run_project
from generated_episodes import write_srt
from made_up_corpora import NETWORKS, as_dialogues, corpus, methods_of, printed, project_of_corpora
from made_up_features import train
from seeded_models import save_language
from without_dagster import state_of, update

OURS = {"angry": 0, "fearful": 1, "happy": 2, "calm": 3}
THEIRS = {"anger": 0, "scared": 1, "joy": 2, "bored": 4}


@pytest.fixture
def project(tmp_path, small_models):
    def make(a=None, b=None, folder="project", **task):
        corpora = {"a": a or corpus(OURS), "b": b or corpus(THEIRS, seed=1)}
        return project_of_corpora(tmp_path / folder, small_models, corpora, test_on=["b"], **task)

    return make


def test_it_scores_the_classes_in_common_and_says_which(project):
    (summary,) = train(root := project())
    assert (summary["dataset"], summary["trained_on"], summary["samples"]) == ("b", ["a"], 36)
    # Both corpora have the actors 00 to 03.
    assert (summary["metrics"]["accuracy"], summary["group_in_training"], summary["warnings"]) == (100, 0, [])
    assert set(affectline.open(root).predictions("task")["label"].to_pylist()) == {"anger", "joy", "scared"}
    for text in (" ".join(summary["notes"]), printed(summary), methods_of(state_of(root))):
        assert "in common with the training labels: 'anger', 'joy', 'scared'." in text
        assert "12 of the 48 labelled test samples were left out for their class: 'bored' (12)." in text
        assert "also trained on 'calm', which it was not allowed to answer" in text
    assert "'scared' = 'fearful'" in printed(summary)


@pytest.mark.parametrize(
    "model",
    [
        {},
        *(pytest.param(own, marks=pytest.mark.slow) for own in [{"model": "fusion"}, *NETWORKS]),
        {"normalise": "speaker"},
    ],
    ids=str,
)
def test_nothing_of_a_tested_dataset_reaches_the_weights(project, model):
    def weights(folder, tested):
        train(root := project(as_dialogues(corpus(OURS)), as_dialogues(tested), folder, **model))
        return {
            name: values.tolist()
            for name, values in load_file(task_keys(state_of(root), "task").weights_path).items()
        }

    other = corpus({"calm": 0, "mad": 5, "frustrated": 6}, actors=5, offset=100, seed=2)
    assert (
        weights("first", corpus(THEIRS))
        == weights("second", [row | {"split": "train"} for row in other])
        != {}
    )


def test_a_training_dataset_keeps_its_split_and_a_tested_one_does_not(project):
    splits = {"00": "train", "01": "train", "02": "dev", "03": "test"}
    a, b = ([row | {"split": splits[row["group"]]} for row in corpus(own)] for own in (OURS, THEIRS))
    assert [(own["samples"], own["protocol"]) for own in train(project(a, b))] == [
        (12, "the dataset's test split"),
        (36, "the whole dataset, never trained on"),
    ]


def test_each_tested_dataset_has_its_own_classes_in_common(tmp_path, small_models):
    corpora = {
        "a": corpus(OURS),
        "a2": corpus({"mad": 0, "boredom": 4}),
        "b": corpus(THEIRS),
        "c": corpus({"calm": 3, "ang": 0, "shy": 5}),
    }
    b, c = train(project_of_corpora(tmp_path, small_models, corpora, test_on=["b", "c"]))
    assert [(own["samples"], own["metrics"]["accuracy"]) for own in (b, c)] == [(48, 100), (24, 100)]


def test_classes_join_and_drop_in_every_dataset(project):
    b = corpus(THEIRS | {"excited": 2, "calm": 3}, seed=1)
    (summary,) = train(root := project(b=b, classes={"Glad": ["happiness", "joy", "excited"], "calm": []}))
    assert (summary["samples"], summary["metrics"]["accuracy"]) == (48, 100)
    assert "'anger', 'glad', 'scared'. 24 of the 72" in printed(summary)
    for text in (printed(summary), methods_of(state_of(root))):
        assert "'excited', 'happiness', 'joy' counted as 'Glad'. 'calm' was dropped." in text
    assert {len(row) for row in affectline.open(root).predictions("task")["probabilities"].to_pylist()} == {3}


def test_classes_work_under_folds_and_on_lists(tmp_path, small_models):
    rows = corpus({"calm": 0, "calm, proud": 1, "sad; tense": 2, "gloomy": 3})
    task = {"folds": 2, "head": "multi", "classes": {"calm": [], "sad": ["gloomy"]}}
    (summary,) = train(project_of_corpora(tmp_path, small_models, {"a": rows}, **task))
    assert set(affectline.open(tmp_path).predictions("task")["gold"].to_pylist()) == {
        "proud",
        "sad; tense",
        "sad",
    }
    assert "'proud', 'sad', 'tense'. 12 of the 48" in printed(summary)


def test_a_sentiment_leaves_nothing_out(project):
    a, b = corpus({"-2": 0, "1.5": 1}), corpus({"negative": 0, "positive": 1})
    (summary,) = train(project(a, b, head="sentiment"))
    assert (summary["samples"], summary["metrics"]["waf_unibench"]) == (24, 100)


@pytest.mark.parametrize(
    ("theirs", "task", "message"),
    [
        (
            {"marah": 0, "joy": 2},
            {},
            "test_on: 'b' has one class in common .* 'joy', 'marah'.* with `classes`",
        ),
        (THEIRS, {"classes": {"clam": []}}, "classes: no sample has the class 'clam'. Did you mean 'calm'"),
        (THEIRS, {"classes": {"calm": []}, "head": "sentiment"}, "a sentiment has no classes"),
    ],
)
def test_it_is_refused_before_any_feature_is_computed(project, theirs, task, message):
    with pytest.raises(ProjectError, match=message):
        check_task(state_of(project(b=corpus(theirs), computed=False, **task)), "task")


def test_a_tested_dataset_is_an_input_of_the_task(project):
    train(root := project())
    assert select(state_of(root), ["task"]).features == {"a": ["text"], "b": ["text"]}
    assert graph_shape_of(state_of(root))["inputs"]["task"] == [["a", "text"], ["b", "text"]]
    project(b=corpus(THEIRS, actors=5, seed=1), computed=False)
    assert describe_pending_work(state_of(root))["tasks"][0]["trained"]
    with pytest.raises(StaleError):
        affectline.open(root).scores("task")


@pytest.mark.slow
def test_a_run_reports_it_and_predict_answers_in_either_datasets_classes(project):
    root = project(computed=False)
    (summary,) = run_project(read_project_file(root), only=["task"]).scores
    assert (summary["dataset"], summary["coverage"]) == ("b", 100)
    assert not run_project(read_project_file(root)).models[0].newly_trained
    assert "left out for their class: 'bored' (12)" in html.unescape((root / "report.html").read_text())
    write_srt(root / "new.srt", (0, 1, "A line."))
    for dataset, classes in ((None, set(OURS)), ("b", {"anger", "joy", "scared"})):
        (answer,) = predict(state_of(root), "task", [root / "new.srt"], dataset)["predictions"]
        assert answer["probabilities"].keys() == classes


@pytest.mark.slow
def test_a_language_model_is_offered_the_classes_in_common(project, tmp_path):
    model = {"model": "language", "language_model": str(save_language(tmp_path / "lm")), "steps": 1}
    update(root := project(ablations=False, **model))
    predictions = affectline.open(root).predictions("task").to_pylist()
    assert {row["label"] for row in predictions} <= {"anger", "joy", "scared"}
    assert {sum(map(bool, row["probabilities"])) for row in predictions} == {3}
