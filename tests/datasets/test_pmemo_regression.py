"""PMEmo's static and dynamic regressions."""

import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

import affectline
from affectline.config.scaffold import write_project_file
from affectline.datasets.kinds import recognise
from affectline.datasets.music.pmemo import PmemoDataset
from affectline.errors import AbsentModalityError, BadInputError, ProjectError
from affectline.features.music import MusicExtractor
from affectline.tasks.results import scores_as_json, update_scores
from affectline.tasks.training import update_model
from generated_listeners import write_2018, write_table
from made_up_corpora import printed
from made_up_features import store_features
from without_dagster import state_of

MEANS = "Arousal(mean),Valence(mean)"


@pytest.fixture
def release(tmp_path):
    """The 2019 layout, in which the two descriptors are the ratings."""
    folder, random = tmp_path / "PMEmo2019", np.random.default_rng(0)
    songs = [[song, *random.random(2).round(3)] for song in range(1, 21)]
    moments = [[song, time_s, *random.random(2).round(3)] for song in range(1, 21) for time_s in (15.5, 16)]
    for name, keys, rows in (("static", "musicId", songs), ("dynamic", "musicId,frameTime", moments)):
        write_table(folder / f"annotations/{name}_annotations.csv", f"{keys},{MEANS}", rows)
        write_table(folder / f"features/{name}_features.csv", f"{keys},loudness,mode", rows[::-1])
    write_table(folder / "EDA/1_EDA.csv", "time(s),100901", [[0, 1], [0.02, 1]])
    return folder


def music_of(sample):
    extractor = MusicExtractor()
    return extractor.load(None, "cpu").decode(extractor.source(sample))


def test_the_static_regression_stands_beside_the_published_errors(release, tmp_path):
    write_project_file(root := tmp_path / "project", [recognise(release)], "lite", "fp32")
    assert list(state_of(root).file.tasks) == ["pmemo2019_static_ratings", "pmemo2019_dynamic_ratings"]
    samples, name = state_of(root).dataset("pmemo2019_static").samples, "pmemo2019_static_ratings"
    store_features(root, "pmemo2019_static", {"music": lambda at: music_of(samples[at])})
    update_model(state := state_of(root), name)
    valence, arousal = scores_as_json(name, "probe", update_scores(state, name)[1])
    rows = [
        row
        for row in affectline.open(root).predictions(name).to_pylist()
        if row["target"] == "valence_rating"
    ]
    by_fold = [[(row["gold"], row["value"]) for row in rows if row["fold"] == fold] for fold in range(10)]
    expected = np.mean([root_mean_squared_error(*zip(*pairs, strict=True)) for pairs in by_fold])
    assert valence["metrics"]["rmse"] == pytest.approx(expected) and expected < 0.01
    assert "Linear SVR, music [1] 0.122" in printed(valence) and "Linear SVR, music [1] 0.110" in printed(
        arousal
    )
    assert "scored on 767 samples, and ours on 20; its folds are runs of" in printed(valence)
    assert not any(figure["comparable"] for figure in valence["published"])


def test_a_moment_gets_its_own_row_of_the_dynamic_features(release):
    samples = PmemoDataset(path=".", ratings="dynamic").read(release)
    assert [(own.id, own.group, own.start_s, own.end_s) for own in samples[1:3]] == [
        ("1@16", "1", 16, 17),
        ("2@15.5", "2", 15.5, 16.5),
    ]
    for sample in samples:
        ratings = [float(sample.extras[f"{name}_rating"]) for name in ("arousal", "valence")]
        assert music_of(sample)["values"] == pytest.approx(ratings)


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ("1,16,0.5,?\n", AbsentModalityError, "no row for song 1 at 15.5 s"),
        ("1,16,0.5,?\n1,15.5,,?\n", BadInputError, "song 1 at 15.5 s lacks a number"),
        ("1,16,0.5,?\n1,15.5,loud,?\n", BadInputError, "invalid value 'loud'"),
        ("1,15.5,0.5,?\n1,15.5,0.6,?\n", BadInputError, "two rows for song 1 at 15.5 s"),
    ],
)
def test_faults_in_the_dynamic_features_are_named(release, rows, error, message):
    (release / "features/dynamic_features.csv").write_text("musicId,frameTime,loudness,class\n" + rows)
    with pytest.raises(error, match=message):
        music_of(PmemoDataset(path=".", ratings="dynamic").read(release)[0])


def test_2018_averages_its_listeners_and_has_no_dynamic_regression(tmp_path):
    write_2018(tmp_path, {1: (100901, 100902)}, {1: 1})
    rows = [[100901, 0.25, 0.9], [100902, 0.5, 0.9]]
    write_table(tmp_path / "Annotations/Arousal/1-A.csv", "subjectId,static,dynamic", rows)
    (song,) = PmemoDataset(path=".", ratings="static").read(tmp_path)
    assert song.extras["arousal_rating"] == "0.375"
    with pytest.raises(ProjectError, match="the whole 2019 release"):
        PmemoDataset(path=".", ratings="dynamic").read(tmp_path)
