"""What a score is a score of: folds, seeds, heads, and what must never reach a model."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

import affectline
from affectline.models.probe import Probe
from made_up_features import figures, project_with_features, train

pytestmark = pytest.mark.slow

MODELS = {
    "probe": {"model": "probe"},
    "conv_attention": {
        "model": "fusion",
        "fusion": "conv_attention",
        "width": 16,
        "epochs": 25,
        "ablations": False,
    },
}
QUICK = {"width": 8, "epochs": 5, "ablations": False}


def lines(labels, vectors):
    splits = ["train"] * 3 + ["dev", "test"]
    rows = [
        {"label": label, "split": splits[at // 10 % 5], "dialogue": f"d{at // 10}", "speaker": "ab"[at % 2]}
        for at, label in enumerate(labels)
    ]
    return rows, {"text": lambda at: {"embedding": vectors[at]}}


@pytest.mark.parametrize(
    "task",
    [
        {"model": "fusion"},
        MODELS["conv_attention"] | QUICK,
        *({"model": model, **QUICK} for model in ("dialogue", "pair", "forecast", "signal_image")),
    ],
    ids=str,
)
def test_test_labels_change_no_prediction(tmp_path, small_models, task):
    random = np.random.default_rng(0)
    # Runs of five, so that a forecast has something to learn as well.
    classes = np.repeat(np.arange(40) % 3, 5)
    rows, features = lines(
        np.array(list("xyz"))[classes], np.eye(3)[classes] + random.normal(0, 0.3, (200, 3))
    )
    train(project_with_features(tmp_path / "before", small_models, rows, features, **task))
    for row in rows:
        if row["split"] == "test":
            row["label"] = random.choice(["x", "new"])
    train(project_with_features(tmp_path / "after", small_models, rows, features, **task))
    before, after = (affectline.open(tmp_path / name).predictions("task") for name in ("before", "after"))
    assert before["gold"] != after["gold"]
    assert len({tuple(row) for row in before["probabilities"].to_pylist()}) > 10
    assert before.drop_columns("gold") == after.drop_columns("gold")


def test_three_protocols_show_that_music_features_only_memorise_songs(tmp_path, small_models):
    random, songs, listeners = np.random.default_rng(0), 60, 8
    usual, music = random.choice(["high", "low"], songs), random.normal(size=(songs, 80))
    rows = [
        {"label": usual[song], "song": f"song{song}", "group": f"listener{listener}"}
        for song in range(songs)
        for listener in range(listeners)
    ]
    features = {
        "eda": lambda at: {"image": random.random((3, 8, 8))},
        "prosody": lambda at: {"descriptors": music[at // listeners]},
    }
    task = {
        "model": "signal_image",
        "folds": 2,
        "fold_by": ["id", "group", "song"],
        "width": 16,
        "epochs": 12,
    }
    by_id, by_group, by_song = train(project_with_features(tmp_path, small_models, rows, features, **task))
    assert [summary["protocol"] for summary in (by_id, by_group, by_song)] == [
        f"2 folds by {column}" for column in task["fold_by"]
    ]
    for leaky in map(figures, (by_id, by_group)):
        control = max(leaky["eda alone"], *figures(by_song).values())
        assert min(leaky["signal_image"], leaky["prosody alone"], leaky["majority by song"]) > control + 20
    assert (by_id["group_in_training"], by_group["group_in_training"]) == (len(rows), 0)

    predictions = affectline.open(tmp_path).predictions("task").to_pylist()
    for column in ("group", "song"):
        folds = [row["fold"] for row in predictions if row["fold_by"] == column]
        values = [row[column] for row in rows]
        assert len(set(zip(values, folds, strict=True))) == len(set(values))


def test_seeds_give_a_mean_and_a_spread(tmp_path, small_models):
    random = np.random.default_rng(0)
    classes = random.integers(3, size=400)
    rows, features = lines(
        np.array(list("xyz"))[classes], np.eye(3)[classes] + random.normal(0, 0.5, (400, 3))
    )
    (summary,) = train(
        project_with_features(
            tmp_path, small_models, rows, features, seed=5, seeds=3, **MODELS["conv_attention"]
        )
    )
    project = affectline.open(tmp_path)
    predictions = project.predictions("task").to_pylist()
    each = [
        100
        * accuracy_score(
            *zip(*((row["gold"], row["label"]) for row in predictions if row["seed"] == seed), strict=True)
        )
        for seed in (5, 6, 7)
    ]
    assert len(set(each)) > 1
    assert summary["metrics"]["accuracy"] == pytest.approx(np.mean(each))
    assert summary["spreads"]["accuracy"] == pytest.approx(np.std(each, ddof=1))
    (cache,) = (tmp_path / "store" / "features" / "text").iterdir()
    row = project.scores("task").to_pylist()[0]
    assert (row["seeds"], row["split"], row["coverage"]) == ([5, 6, 7], "split", 100)
    assert row["fingerprints"] == [f"text/{cache.name}"]


@pytest.mark.parametrize("model", MODELS)
def test_multi_label_head(tmp_path, small_models, model):
    random = np.random.default_rng(0)
    members = np.array([[at & 1, at & 2, at & 4] for at in random.integers(1, 8, 400)]) > 0
    labels = ["; ".join(np.array(["joy", "fear", "anger"])[row]) for row in members]
    rows, features = lines(labels, members + random.normal(0, 0.1, members.shape))
    (summary,) = train(
        project_with_features(tmp_path, small_models, rows, features, head="multi", **MODELS[model])
    )
    assert summary["metrics"]["map"] > figures(summary, "map")["majority"] + 25


@pytest.mark.parametrize("model", MODELS)
def test_sentiment_head(tmp_path, small_models, model):
    random = np.random.default_rng(0)
    values = random.integers(-3, 4, 400)
    rows, features = lines(values, values[:, None] + random.normal(0, 0.3, (400, 4)))
    (summary,) = train(
        project_with_features(tmp_path, small_models, rows, features, head="sentiment", **MODELS[model])
    )
    assert summary["metrics"].keys() == {"waf_unibench", "waf_mmeverse"}
    for metric, value in summary["metrics"].items():
        assert value > figures(summary, metric)["majority"] + 35
    predictions = affectline.open(tmp_path).predictions("task").to_pylist()
    predicted, gold = np.array([(row["value"][0], float(row["gold"])) for row in predictions]).T
    assert np.abs(predicted - gold).mean() < np.abs(gold).mean() / 3


def test_balance_trades_accuracy_for_the_rare_class(tmp_path, small_models):
    random = np.random.default_rng(0)
    rare = np.arange(4000) % 10 == 0
    rows, features = lines(np.where(rare, "rare", "usual"), rare[:, None] + random.normal(size=(4000, 2)))
    plain, balanced = (
        train(project_with_features(tmp_path, small_models, rows, features, balance=balance))[0]["metrics"]
        for balance in (0, 1)
    )
    assert balanced["uar"] > plain["uar"] + 8
    assert balanced["accuracy"] < plain["accuracy"]


@pytest.mark.parametrize(
    ("task", "blank", "message"),
    [
        ({"model": "dialogue"}, "dialogue", "has no `dialogue`"),
        ({"model": "forecast"}, "speaker", "needs the `dialogue` and `speaker` roles"),
        ({"folds": 2, "fold_by": ["speaker"]}, "speaker", "no value in 'speaker'"),
        ({"folds": 2, "fold_by": ["dialog"]}, "speaker", "Did you mean 'dialogue'"),
        ({"split": "speaker"}, "dialogue", "has 'a' in 'speaker'"),
        ({"head": "sentiment"}, "speaker", "'x' is not a sentiment"),
        ({"model": "fusion", "head": "multi"}, "speaker", "conv_attention"),
        ({"past_turns": 2}, "speaker", "`past_turns` has no effect"),
    ],
)
def test_tasks_that_cannot_be_run(tmp_path, small_models, task, blank, message):
    rows, features = lines(list("xy") * 25, np.eye(50))
    with pytest.raises(affectline.ProjectError, match=message):
        train(
            project_with_features(
                tmp_path, small_models, [row | {blank: ""} for row in rows], features, **task
            )
        )


@pytest.mark.parametrize("protocol", [{}, {"folds": 2}])
def test_a_fit_is_given_no_label_of_its_test_rows(tmp_path, small_models, monkeypatch, protocol):
    fit, calls = Probe.fit, []

    def recording_fit(model, *given):
        calls.append(given)
        return fit(model, *given)

    monkeypatch.setattr(Probe, "fit", recording_fit)
    rows, features = lines(["joy", "fear"] * 25, np.random.default_rng(0).normal(size=(50, 3)))
    train(project_with_features(tmp_path, small_models, rows, features, model="probe", **protocol))

    assert len(calls) == protocol.get("folds", 1)
    for task_data, training_data, fold, _ in calls:
        tested = fold.test.tolist()
        assert [at for at, row in enumerate(task_data.rows) if row.label is None] == tested
        assert [at for at, label in enumerate(task_data.labels) if label is None] == tested
        for targets in (training_data.targets, training_data.head.targets):
            assert np.flatnonzero(targets.isnan().all(dim=1).numpy()).tolist() == tested
