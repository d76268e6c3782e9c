"""`normalise = "speaker"`."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import affectline
from affectline.errors import ProjectError
from affectline.tasks import normalising
from affectline.tasks.keys import task_keys
from affectline.tasks.planning import plan_task
from affectline.tasks.prediction.predict import predict
from affectline.tasks.preflight import check_task
from made_up_corpora import NETWORKS, as_dialogues, corpus, methods_of, printed, project_of_corpora
from made_up_features import examples_of, train
from without_dagster import state_of

CLASSES = {"angry": 0, "happy": 1, "sad": 2, "calm": 3}


@pytest.fixture
def project(tmp_path, small_models):
    def make(rows, folder="project", **task):
        return project_of_corpora(tmp_path / folder, small_models, {"a": rows}, **{"folds": 4} | task)

    return make


def test_it_equals_scikit_learn_over_the_samples_that_have_the_feature(monkeypatch):
    monkeypatch.setattr(normalising, "CHUNK_BYTES", 40)
    random = np.random.default_rng(0)
    values, speakers = random.normal(1000, 3, (40, 4)).astype("float32"), np.arange(40) % 3
    values[:, 3] = 0.1
    present = (random.random(40) < 0.8) & (speakers < 2)
    examples = examples_of({"x": values}, {"x": present}, 2)
    normalising.normalise_by_speaker(examples, [SimpleNamespace(normalised_within=own) for own in speakers])
    for speaker in (0, 1):
        rows = np.flatnonzero(present & (speakers == speaker))
        expected = StandardScaler().fit_transform(values[rows].astype(float))
        assert examples.batch(rows).values["x"][:, 0, 0].numpy() == pytest.approx(expected, abs=1e-5)


def test_it_removes_a_planted_offset_and_says_what_it_used(project):
    rows = corpus(CLASSES, actors=8, times=5, offset=3, noise=0.3)
    (plain,), (normalised,) = train(project(rows)), train(root := project(rows, normalise="speaker"))
    assert plain["metrics"]["accuracy"] < 50 and normalised["metrics"]["accuracy"] > 90
    assert (normalised["protocol"], normalised["warnings"]) == ("4 folds by group, normalised by speaker", [])
    for text in (" ".join(normalised["notes"]), printed(normalised), methods_of(state_of(root))):
        assert "used the test speakers' unlabelled data" in text
    assert "unlabelled" not in printed(plain)
    with pytest.raises(ProjectError, match="new files do not say whose they are"):
        predict(state_of(root), "task", [root / "new.srt"])


def test_shuffled_labels_stay_at_chance(project):
    rows = corpus(CLASSES, actors=12, times=10, offset=3, noise=0.3)
    # Within each actor, since folds with unequal shares of the classes score below chance.
    labels = np.random.default_rng(0).permuted(np.reshape([row["label"] for row in rows], (12, -1)), axis=1)
    shuffled = [row | {"label": label} for row, label in zip(rows, labels.flat, strict=True)]
    (summary,) = train(project(shuffled, normalise="speaker"))
    # Three standard errors of 480 guesses.
    assert summary["metrics"]["uar"] == pytest.approx(25, abs=6)


def test_the_speaker_comes_before_the_group_and_is_in_the_key(project):
    rows, keys = corpus(CLASSES), set()
    for own, speakers in ((rows, 4), (as_dialogues(rows), 8)):
        state = state_of(project(own, normalise="speaker"))
        assert len({row.normalised_within for row in plan_task(state, "task").rows}) == speakers
    for count in (1, 2):
        named = [row | {"speaker": f"s{at % count}"} for at, row in enumerate(rows)]
        keys.add(task_keys(state_of(project(named, normalise="speaker")), "task").model)
    assert len(keys) == 2


def test_actors_of_one_name_in_two_corpora_are_standardised_apart(tmp_path, small_models):
    corpora = {name: corpus(CLASSES, offset=3, seed=seed) for seed, name in enumerate("ab")}
    (summary,) = train(
        project_of_corpora(tmp_path, small_models, corpora, test_on=["b"], normalise="speaker")
    )
    assert summary["metrics"]["accuracy"] > 95


@pytest.mark.slow
@pytest.mark.parametrize("model", NETWORKS, ids=str)
def test_a_network_never_sees_the_speakers_offsets(project, model):
    def probabilities(offset):
        rows = as_dialogues(corpus(CLASSES, offset=offset))
        train(root := project(rows, str(offset), folds=2, normalise="speaker", **model))
        return np.array(affectline.open(root).predictions("task")["probabilities"].to_pylist())

    assert probabilities(0) == pytest.approx(probabilities(5), abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        (corpus(CLASSES, times=2), "4 of the 4 speakers of 'a', with 32 of its samples, have fewer than 10"),
        ([row | {"speaker": row["label"]} for row in corpus(CLASSES)], "have one label each"),
    ],
)
def test_it_warns_where_a_speakers_mean_is_an_emotion(project, rows, warning):
    line, *_ = check_task(state_of(project(rows, computed=False, normalise="speaker")), "task")
    assert warning in line


def test_it_needs_speakers(project):
    root = project([{"label": label} for label in "abab"], computed=False, normalise="speaker")
    with pytest.raises(
        ProjectError, match=r"normalise: 4 samples of 'a', .* neither a `speaker` nor a `group`"
    ):
        check_task(state_of(root), "task")
