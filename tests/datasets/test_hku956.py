from collections import Counter

import pytest

from affectline.datasets.kinds import recognise
from affectline.datasets.music.hku956 import Hku956Dataset
from affectline.errors import ProjectError
from affectline.samples import Sample

HEADER = "participant_id,song_no,song_id,valence_rating,valence,arousal_rating,arousal\n"


@pytest.mark.parametrize("signals", ["1. physiological_signals", "1. physiological signals"])
def test_both_folder_spellings(tmp_path, signals):
    (tmp_path / signals).mkdir()
    rows = ["hku0001,0,123,,positive,-2.50,negative", "hku0001,1,7,1,positive,3,positive"]
    rows += ["hku0001,2,8,9,positive,-3,negative"]
    (tmp_path / "3. AV_ratings.csv").write_text(HEADER + "\n".join(rows))
    first, *others = Hku956Dataset(path=".").read(tmp_path)
    assert first == Sample(
        id="hku0001_0_123",
        eda=tmp_path / signals / "hku0001/EDA/0_123.csv",
        eda_rate_hz=4,
        group="hku0001",
        extras={"song": "123", "valence": None, "valence_rating": None, "valence_sign": "positive"}
        | {"arousal": "low", "arousal_rating": "-2.5", "arousal_sign": "negative"},
    )
    assert [(s.label, s.extras["arousal"]) for s in others] == [("low", "high"), ("high", "low")]
    protocol = {"model": "signal_image", "folds": 10, "fold_by": ["id", "group", "song"]}
    tasks = recognise(tmp_path).tasks
    ratings = tasks.pop("hku956_ratings")
    assert ratings["head"] == "regression" and set(ratings["label"]) <= set(others[0].extras)
    assert tasks == {
        "hku956_valence": {"label": "valence", **protocol},
        "hku956_arousal": {"label": "arousal", **protocol},
    }


def test_the_songs_audio_brings_prosody(tmp_path):
    (tmp_path / "3. AV_ratings.csv").write_text(HEADER + "hku0001,0,123,4,positive,1,positive\n")
    dataset = Hku956Dataset(path=".", audio="songs")
    with pytest.raises(ProjectError, match="Set `audio`"):
        dataset.read(tmp_path)
    (tmp_path / "songs").mkdir()
    assert dataset.read(tmp_path)[0].media == tmp_path / "songs/123.mp3"
    assert dataset.features == ("eda", "prosody")
    assert Hku956Dataset(path=".", audio="songs", features=["audio"]).features == ("audio",)


def test_only_the_high_or_low_labels_are_the_benchmark():
    dataset = Hku956Dataset(path=".")
    benchmark = dataset.benchmark("arousal", "split", [])
    assert (benchmark.metrics, benchmark.mean_of_folds) == (("accuracy", "f1", "precision", "recall"), True)
    assert dataset.benchmark("arousal_sign", "split", []) is None


def test_a_rating_off_the_scale(tmp_path):
    (tmp_path / "3. AV_ratings.csv").write_text(HEADER + "hku0001,0,123,45,positive,1,positive\n")
    with pytest.raises(ProjectError, match="line 2: valence_rating is '45'"):
        Hku956Dataset(path=".").read(tmp_path)


def test_the_published_counts(data):
    samples = Hku956Dataset(path="hku956").read(data)

    def count(column):
        return Counter(sample.extras[column] for sample in samples)

    assert count("valence_sign") == {"positive": 647, "negative": 283, "neutral": 26}
    assert count("arousal_sign") == {"positive": 571, "negative": 365, "neutral": 20}
    assert count("valence") == {"high": 552, "low": 404}
    assert count("arousal") == {"high": 498, "low": 458}
    assert (len({s.group for s in samples}), len({s.extras["song"] for s in samples})) == (30, 592)
    assert all(sample.eda.is_file() for sample in samples)
