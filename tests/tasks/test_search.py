"""`search`, which chooses settings and features within each fold."""

import re
import tomllib

import numpy as np
import pyarrow.compute as pc
import pytest
import tomli_w
from safetensors.torch import load_file
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import affectline
from affectline.config.task import read_task
from affectline.errors import ProjectError
from affectline.models.probe import Probe
from affectline.models.training import linear
from affectline.tasks.folds import folds_of
from affectline.tasks.keys import task_keys
from affectline.tasks.planning import plan_task
from affectline.tasks.prediction.predict import predict
from affectline.tasks.preflight import check_task
from affectline.tasks.protocol_notes import protocol_notes
from generated_episodes import write_srt
from made_up_corpora import BRIEFLY, corpus, methods_of, project_of_corpora
from made_up_features import project_with_features, train
from made_up_ratings import BOTH, rated, with_splits
from without_dagster import state_of

EITHER = {"features": [["first"], ["second"]]}


@pytest.fixture(autouse=True)
def one_penalty(monkeypatch):
    """The probe's own choice among penalties would take most of these tests' time."""
    monkeypatch.setattr(linear, "PENALTIES", (1.0,))


@pytest.fixture
def project(tmp_path, small_models):
    """Two features, of which `second` tells the class. `tells` can make that `first` for some groups."""

    def make(folder="project", tells=lambda group: "second", relabel=lambda row: row, **task):
        rows = [{"label": "xy"[at % 2], "group": f"g{at // 8}"} for at in range(24)]
        if "folds" not in task:
            rows = [row | {"split": ("train", "dev", "test")[at // 8]} for at, row in enumerate(rows)]
        noise = dict(zip(("first", "second"), np.random.default_rng(0).normal(size=(2, 24, 32)), strict=True))
        features = {
            name: lambda at, name=name: {
                "embedding": noise[name][at] + 2 * (at % 2) * (tells(at // 8) == name)
            }
            for name in noise
        }
        tables = {name: {"kind": "text", "model": str(small_models / "text")} for name in noise}
        tables["second"] |= {"layer": 0}
        rows = list(map(relabel, rows))
        return project_with_features(tmp_path / folder, small_models, rows, features, tables, **task)

    return make


def chosen(root):
    return [row["candidate"] for row in affectline.open(root).choices("task").to_pylist() if row["chosen"]]


@pytest.mark.parametrize("protocol", [{"folds": 3}, {}], ids=["folds", "dev"])
def test_it_gives_the_predictions_of_the_better_candidate_and_says_so(project, protocol):
    (summary,) = train(root := project(search=EITHER, **protocol))
    train(plain := project("plain", features=["second"], **protocol))
    assert chosen(root) == ['features = ["second"]'] * protocol.get("folds", 1)
    assert affectline.open(root).predictions("task") == affectline.open(plain).predictions("task")
    where = "folds within each training set" if protocol else "the dev split"
    for text in (" ".join(summary["notes"]), methods_of(state_of(root))):
        assert f"One of 2 candidates for features was chosen by accuracy on {where}" in text
    assert '(search = {"features": [["first"], ["second"]]}). Its candidates read first and second' in text
    with pytest.raises(ProjectError, match="has no `search`"):
        affectline.open(plain).choices("task")


def test_no_fit_is_given_a_label_that_it_or_its_fold_is_tested_on(project, monkeypatch):
    fit, known = Probe.fit, []

    def watched(self, task_data, training_data, fold, advance):
        labelled = {at for at, row in enumerate(task_data.rows) if row.label or task_data.labels[at]}
        assert labelled == set(training_data.targets[:, 0].isfinite().nonzero()[:, 0].tolist())
        assert labelled == set(fold.train.tolist()) and labelled.isdisjoint(fold.predicted.tolist())
        known.append(len({task_data.rows[at].cluster for at in labelled}))
        return fit(self, task_data, training_data, fold, advance)

    monkeypatch.setattr(Probe, "fit", watched)
    train(project(search=EITHER, folds="each"))
    # 2 candidates x 3 folds x 2 inner folds on one group, and then each fold's choice on two.
    assert known == [1] * 12 + [2] * 3


def test_the_model_depends_on_the_metric_that_chooses_and_on_no_test_label(project):
    def key(**changes):
        return task_keys(state_of(project(**{"search": EITHER} | changes)), "task").model

    assert key() == key(relabel=lambda row: row | {"label": "x"} if row["split"] == "test" else row)
    assert key() == key(metrics=["accuracy"]) != key(metrics=["uar"])
    assert key() != key(search={"features": [["first"], ["first", "second"]]})


def test_folds_that_choose_differently_are_scored_and_predict_together(project, tmp_path):
    search = {"features": [["first"], ["first", "second"]]}

    def tells(group):
        return "second" if group else None

    (summary,) = train(root := project(search=search, tells=tells, folds="each"))
    picked = chosen(root)
    assert len(set(picked)) == 2 and "second alone" not in summary["baselines"]
    write_srt(tmp_path / "a.srt", (0, 1, "line 3"))
    (answer,) = predict(state_of(root), "task", [tmp_path / "a.srt"])["predictions"]
    weights, logits = load_file(task_keys(state_of(root), "task").weights_path), []
    opened = affectline.open(root)
    vectors = [opened.features("made", name)["embedding"][3].as_py() for name in ("first", "second")]
    for fold, candidate in enumerate(picked):
        centre, spread, weight, bias = (
            weights[f"fold{fold}/seed0/{name}"].numpy() for name in ("centre", "spread", "weight", "bias")
        )
        logits.append(weight @ ((np.hstack(vectors[: 1 + ("second" in candidate)]) - centre) / spread) + bias)
    expected = np.exp(np.mean(logits, axis=0))
    assert list(answer["probabilities"].values()) == pytest.approx(expected / expected.sum(), abs=1e-5)


def test_a_setting_of_a_network_is_chosen_once_for_all_seeds(project):
    network = {"model": "pair", "epochs": 1, "ablations": False, "seeds": 2, "features": ["second"]}
    (summary,) = train(root := project(search={"width": [8, 16]}, **network))
    assert summary["seeds"] == [0, 1] and len(chosen(root)) == 1
    assert "width" not in state_of(root).file.tasks["task"].changed_settings()


def test_the_scores_describe_only_the_features_that_were_chosen(tmp_path, small_models):
    rows = [{"label": "xy"[at % 2], "split": ("train", "dev", "test")[at // 8]} for at in range(24)]
    features = {
        "text": lambda at: {"embedding": np.eye(2)[at % 2]},
        "audio": lambda at: None if at % 4 < 2 else {"mean": np.ones(2)},
    }
    search = {"features": [["audio"], ["text"]]}
    (summary,) = train(project_with_features(tmp_path, small_models, rows, features, search=search))
    assert [name.partition("/")[0] for name in summary["fingerprints"]] == ["text"]
    assert (summary["coverage"], summary["masked_absent"]) == (100, 0)


def test_every_candidate_is_checked_against_the_datasets_before_any_feature(project):
    with pytest.raises(ProjectError, match="has no `dialogue`"):
        check_task(state_of(project(model="finetune", search={"past_turns": [0, 1]})), "task")
    root = project(search=EITHER)
    settings = tomllib.loads((path := root / "affectline.toml").read_text())
    settings["datasets"]["other"] = settings["datasets"]["made"] | {"features": ["first"]}
    settings["tasks"]["task"]["test_on"] = ["other"]
    path.write_text(tomli_w.dumps(settings))
    with pytest.raises(ProjectError, match=re.escape("""with features = ["second"]: No sample of 'other'""")):
        check_task(state_of(root), "task")


def test_a_table_keeps_only_the_settings_that_are_not_searched():
    table = {
        "datasets": ["a"],
        "model": "estimator",
        "estimator": "SVC",
        "search": {"parameters": {"C": [1, 2]}},
    }
    assert "parameters" not in read_task("t", table).changed_settings()
    fixed = {"parameters": {"kernel": "linear"}}
    assert read_task("t", table | fixed).changed_settings()["parameters"] == fixed["parameters"]


def test_the_note_says_what_was_averaged_to_choose(tmp_path, small_models):
    def note(corpora, **task):
        task |= BOTH | {"model": "estimator", "estimator": "SVR", "search": {"parameters": {"C": [1, 2]}}}
        root = project_of_corpora(tmp_path, small_models, corpora, **task)
        return list(protocol_notes(plan_task(state_of(root), "task"), "a"))[-1]

    rows = with_splits(rated(3, 2))
    assert (
        "for parameters.C was chosen by the geometric mean of rmse over the targets and datasets on"
        in note({"a": rows, "b": rows}, folds=2, metrics=["rmse"])
    )
    without_dev = [row for row in rows if row["split"] != "dev"]
    assert "by the mean of ccc over the targets on the dev split of 'a' alone" in note(
        {"a": rows, "b": without_dev}
    )


def test_the_candidates_are_all_combinations_in_one_order():
    table = {"datasets": ["a"], "model": "dialogue"}
    task = read_task("t", table | {"search": {"width": [8, 16], "balance": [0, 0.5]}})
    assert list(task.candidates) == [f"balance = {b}, width = {w}" for b in (0, 0.5) for w in (8, 16)]
    assert [(own.balance, own.model.width) for own in task.candidates.values()][1] == (0, 16)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (True, "must give settings the values to try"),
        ({}, "must give settings the values to try"),
        ({"balance": 0.5}, "search.balance must be a list"),
        ({"balance": [0.5]}, "takes 2 to 500 combinations, and has 1"),
        ({"balance": [0.5, 0.5]}, "has a value twice"),
        ({"past_turns": list(range(99)), "seeds": list(range(99))}, "has 9,801"),
        ({"features": ["audio", "text"]}, "takes sets of features"),
        ({"width": [8, 16]}, "has `width`, which the task also sets"),
        ({"past_turn": [1, 2]}, "Did you mean 'past_turns'?"),
        ({"folds": [2, 3]}, "cannot vary `folds`"),
        ({"balance": [0, 2]}, "search, with balance = 2: tasks.t.balance cannot be 2"),
        ({"future_turns": [0, 1]}, "future_turns = 1 is another experiment"),
        ({"seeds": [1, 2]}, "seeds = 2 is another experiment"),
    ],
)
def test_a_search_that_cannot_be_run_is_refused(search, message):
    with pytest.raises(ProjectError, match=re.escape(message)):
        read_task("t", {"datasets": ["a"], "model": "dialogue", **BRIEFLY, "search": search})


def test_it_equals_a_nested_grid_search_by_scikit_learn(tmp_path, small_models):
    rows, costs = corpus({"x": 0, "y": 1, "z": 2}, actors=8, times=2, noise=0.8), [0.01, 1, 100]
    task = {"model": "estimator", "estimator": "SVC", "folds": 2, "search": {"parameters": {"C": costs}}}
    train(root := project_of_corpora(tmp_path, small_models, {"a": rows}, **task))
    vectors, labels = (np.array([row[key] for row in rows]) for key in ("vector", "label"))
    choices, answers = affectline.open(root).choices("task"), affectline.open(root).predictions("task")
    for fold in folds_of(plan_task(state_of(root), "task")):
        inner = [tuple(np.searchsorted(fold.train, side) for side in sides) for sides in fold.validation]
        grid = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": costs}, cv=inner)
        grid.fit(vectors[fold.train], labels[fold.train])
        scores = choices.filter(pc.field("fold") == fold.number)["dev"].to_pylist()
        assert scores == pytest.approx(100 * grid.cv_results_["mean_test_score"]) and len(set(scores)) > 1
        assert answers["label"].take(fold.test).to_pylist() == grid.predict(vectors[fold.test]).tolist()
