"""`model = "estimator"`, against scikit-learn's own cross-validation on the same folds."""

import re
import tomllib

import numpy as np
import pyarrow.parquet as pq
import pytest
import tomli_w
from safetensors.numpy import load_file
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import affectline
from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.models.estimator.fitting import fit_estimator
from affectline.samples import Sample
from affectline.tasks.keys import task_keys
from affectline.tasks.prediction.predict import predict
from affectline.tasks.preflight import check_task
from made_up_features import figures, project_with_features, train

COUNT = 120
CLASSES = np.arange(COUNT) % 4
LABELS = np.array(list("abcd"))[CLASSES]
# The classes overlap, and the columns' scales differ a thousandfold, so a fit without standardising differs.
VECTORS = (np.eye(6)[CLASSES] + np.random.default_rng(0).normal(size=(COUNT, 6))) * np.logspace(-1, 2, 6)
VECTORS = VECTORS.astype(np.float32)


@pytest.fixture
def project(tmp_path, small_models):
    def make(estimator, labels=LABELS, features=None, **task):
        rows = [{"label": label, "group": at // 10} for at, label in enumerate(labels)]
        features = features or {"text": lambda at: {"embedding": VECTORS[at]}}
        task = {"model": "estimator", "estimator": estimator, "folds": 3, **task}
        return project_with_features(tmp_path / "project", small_models, rows, features, **task)

    return make


def state_of(root):
    return ProjectState.of(read_project_file(root), writable=True)


def predictions(root, seed=0):
    """The model's own, as column -> values in the order of the rows."""
    (path,) = root.glob("store/models/*/predictions.parquet")
    rows = pq.read_table(path, filters=[("system", "=", "estimator"), ("seed", "=", seed)]).to_pylist()
    rows.sort(key=lambda row: int(row["id"][1:]))
    return {column: np.array([row[column] for row in rows]) for column in rows[0]}


def upstream(estimator, targets, folds, method="predict", vectors=VECTORS):
    pipeline = make_pipeline(StandardScaler(), estimator)
    return cross_val_predict(pipeline, vectors, targets, cv=PredefinedSplit(folds), method=method)


def test_a_classifier_without_probabilities_gives_scikit_learns_labels(project):
    train(root := project("sklearn.svm.SVC", parameters={"C": 10, "kernel": "linear"}))
    own, svc = predictions(root), SVC(C=10, kernel="linear")
    assert own["label"].tolist() == upstream(svc, LABELS, own["fold"]).tolist()
    # The data has tied votes, at which the highest margin is another class.
    margins = upstream(svc, LABELS, own["fold"], "decision_function")
    assert (np.array(list("abcd"))[margins.argmax(axis=1)] != own["label"]).any()


def test_each_seed_gives_scikit_learns_probabilities_for_that_random_state(project):
    train(root := project("RandomForestClassifier", parameters={"n_estimators": 4}, seed=5, seeds=2))
    for seed in (5, 6):
        own, forest = predictions(root, seed), RandomForestClassifier(4, random_state=seed)
        expected = upstream(forest, LABELS, own["fold"], "predict_proba")
        np.testing.assert_allclose(own["probabilities"], expected, atol=1e-5)
    assert not np.allclose(predictions(root, 5)["probabilities"], own["probabilities"])


def test_several_labels_are_learnt_one_against_the_rest(project):
    train(root := project("LogisticRegression", np.array(["a", "b", "a, c", "b, c"])[CLASSES], head="multi"))
    own, targets = predictions(root), np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1]])[CLASSES]
    expected = upstream(OneVsRestClassifier(LogisticRegression()), targets, own["fold"], "predict_proba")
    np.testing.assert_allclose(own["probabilities"], expected, atol=1e-4)


def test_a_sentiment_is_learnt_by_a_regressor(project):
    train(root := project("SVR", CLASSES - 1.5, head="sentiment"))
    own = predictions(root)
    np.testing.assert_allclose(own["value"][:, 0], upstream(SVR(), CLASSES - 1.5, own["fold"]), atol=1e-5)


def test_an_absent_feature_takes_the_training_mean_and_each_feature_is_tried_alone(project):
    features = {
        "audio": lambda at: {"mean": VECTORS[at, :3]} if at % 3 else None,
        "text": lambda at: {"embedding": VECTORS[at, 3:]},
    }
    (summary,) = train(root := project("LogisticRegression", features=features))
    assert figures(summary).keys() == {"estimator", "audio alone", "text alone", "majority"}
    vectors, own = VECTORS.copy(), predictions(root)
    vectors[::3, :3] = np.nan
    imputing = make_pipeline(SimpleImputer(), LogisticRegression())
    expected = upstream(imputing, LABELS, own["fold"], "predict_proba", vectors)
    np.testing.assert_allclose(own["probabilities"], expected, atol=1e-4)


@pytest.mark.parametrize("seen", [[1], [0, 2], [0, 1, 3]])
def test_a_class_that_no_training_row_has_is_never_answered(seen):
    rows = np.isin(CLASSES, seen)
    vectors = {"known": VECTORS[rows], "never": np.full((rows.sum(), 2), np.nan, np.float32)}
    predictor = fit_estimator(SVC(), "single", vectors, np.eye(4)[CLASSES[rows]])
    assert set(predictor({"known": VECTORS, "never": np.ones((COUNT, 2))}).argmax(axis=1)) == set(seen)


def test_search_chooses_a_parameter(project):
    train(root := project("SVC", search={"parameters": {"C": [1e-6, 1.0]}}))
    chosen = [row["candidate"] for row in affectline.open(root).choices("task").to_pylist() if row["chosen"]]
    own = predictions(root)
    assert chosen == ["parameters.C = 1.0"] * 3
    assert own["label"].tolist() == upstream(SVC(), LABELS, own["fold"]).tolist()


@pytest.mark.slow
def test_predict_fits_each_fold_again_and_no_feature_is_stored_twice(project, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(COUNT, 32)).astype(np.float32)
    features = {"text": lambda at: {"embedding": vectors[at]}}
    train(
        root := project("RandomForestClassifier", features=features, parameters={"n_estimators": 4}, seed=3)
    )
    (lines := tmp_path / "new.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nnever seen\n")
    (line,) = predict(state := state_of(root), "task", [lines])["predictions"]

    extractor = state.file.extractor("text")
    loaded = extractor.load(extractor.find_weights(root, download=False), "cpu")
    (new,) = loaded.encode([loaded.decode(extractor.source(Sample("new", text="never seen")))])
    folds, logs = predictions(root, 3)["fold"], []
    for fold in range(3):
        forest = make_pipeline(StandardScaler(), RandomForestClassifier(4, random_state=3))
        forest.fit(vectors[folds != fold], LABELS[folds != fold])
        logs.append(np.log(forest.predict_proba(new["embedding"][None])[0].clip(1e-7)))
    expected = np.exp(np.mean(logs, axis=0))
    assert list(line["probabilities"].values()) == pytest.approx(expected / expected.sum(), abs=1e-4)
    stored = load_file(task_keys(state, "task").weights_path)
    assert sum(array.size for array in stored.values()) < vectors.size


def test_the_key_covers_scikit_learns_version_and_older_tasks_gain_no_setting(project, monkeypatch):
    before = task_keys(state_of(root := project("SVC")), "task").model
    monkeypatch.setattr("affectline.models.estimator.model.version", lambda name: "99.0")
    assert task_keys(state_of(root), "task").model != before
    settings = tomllib.loads((root / "affectline.toml").read_text())
    settings["tasks"]["task"] = {"datasets": ["made"]}
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    assert not {"estimator", "parameters"} & read_project_file(root).tasks["task"].versioned_settings().keys()


@pytest.mark.parametrize(
    ("estimator", "task", "message"),
    [
        ("SCV", {}, "cannot be 'SCV', which is no classifier or regressor of scikit-learn. Did you mean 'S"),
        ("RandomForest", {}, "Did you mean 'RandomForestClassifier'?"),
        ("os.system", {}, "no classifier or regressor"),
        ("sklearn.datasets.fetch_openml", {}, "no classifier or regressor"),
        ("sklearn.tree.SVC", {}, "Did you mean 'SVC'?"),
        ("KMeans", {}, "no classifier or regressor"),
        (
            "SVC",
            {"parameters": {"kernal": "rbf"}},
            "kernal is not a parameter of SVC. Did you mean 'kernel'?",
        ),
        ("SVC", {"parameters": {"C": -1}}, "The 'C' parameter of SVC must be"),
        ("SVC", {"search": {"parameters": {"C": [1, -1]}}}, "The 'C' parameter of SVC must be"),
        ("SVC", {"parameters": {"C": float("inf")}}, "not finite"),
        ("SVC", {"parameters": {"random_state": 1}}, "Set the task's `seed` instead"),
        ("SVC", {"parameters": {"class_weight": {"a": 2}}}, 'Write "balanced"'),
        ("SVC", {"parameters": {"kernel": "precomputed"}}, "SVC needs a precomputed matrix"),
        ("SVC", {"balance": 1}, "`balance` needs probabilities"),
        ("Ridge", {}, 'Ridge is a regressor, and the head "single" needs a classifier'),
        ("SVC", {"head": "sentiment"}, "SVC is a classifier"),
        ("MultinomialNB", {}, "inputs that are not negative"),
        ("VotingClassifier", {}, "needs another estimator"),
    ],
)
def test_a_wrong_estimator_is_refused_without_any_feature(tmp_path, estimator, task, message):
    (tmp_path / "rows.csv").write_text("text,label\n" + "".join(f"line {at},{at % 2}\n" for at in range(9)))
    task = {"datasets": ["made"], "folds": 2, "model": "estimator", "estimator": estimator, **task}
    settings = {"datasets": {"made": {"path": "rows.csv"}}, "tasks": {"task": task}}
    (tmp_path / "affectline.toml").write_text(tomli_w.dumps(settings))
    with pytest.raises(ProjectError, match=r"tasks\.task.*" + re.escape(message)):
        check_task(state_of(tmp_path), "task")


def test_a_failing_fit_names_the_estimator(project):
    with pytest.raises(ProjectError, match=r"KNeighborsClassifier failed\. Check its `parameters`"):
        train(project("KNeighborsClassifier", parameters={"n_neighbors": 500}))
    with pytest.raises(ProjectError, match=r"SVC failed\..*too large"):
        train(project("SVC", parameters={"max_iter": 2**62}))
