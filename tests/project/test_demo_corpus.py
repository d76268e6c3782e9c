import csv
from collections import Counter

import numpy as np
import pytest

from affectline.demo import write_corpus
from affectline.errors import AbsentModalityError
from affectline.formats.media.audio import read_audio
from affectline.formats.media.video import read_frames

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("demo")).parent


@pytest.fixture(scope="module")
def rows(folder):
    return list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_writing_twice_gives_the_same_bytes(folder, tmp_path):
    again = contents(write_corpus(tmp_path / "take: 2").parent)
    assert len(set(again.values())) == 2 * 36 + 1
    assert again == contents(folder)


def test_table(rows):
    assert list(rows[0]) == ["id", "media", "text", "eda", "label", "group"]
    assert Counter((row["group"], row["label"]) for row in rows) == {
        (f"actor{number}", label): 2 for number in range(1, 7) for label in ("happy", "sad", "angry")
    }
    texts = {row["text"] for row in rows}
    assert len(texts) == 36
    assert "" in texts


def test_every_clip_moves_and_all_but_one_have_a_voice_that_follows_the_emotion(folder, rows):
    loudness = {"happy": [], "sad": [], "angry": []}
    silent = 0
    for row in rows:
        frames = read_frames(folder / row["media"], None, None, count=16, convert=np.asarray)
        assert len({picture.tobytes() for picture in frames.pixels}) == 16
        try:
            loudness[row["label"]].append(read_audio(folder / row["media"], None, None, rate_hz=16000).std())
        except AbsentModalityError:
            silent += 1
    assert silent == 1
    assert np.mean(loudness["sad"]) < np.mean(loudness["happy"]) < np.mean(loudness["angry"])


def test_skin_responses_follow_the_emotion(folder, rows):
    activity = {"happy": [], "sad": [], "angry": []}
    for row in rows:
        recording = np.genfromtxt(folder / row["eda"], delimiter=",", names=True)
        np.testing.assert_array_equal(recording["time_s"], np.arange(120) / 4)
        activity[row["label"]].append(np.diff(recording["eda"]).std())
    assert np.mean(activity["sad"]) < np.mean(activity["happy"]) < np.mean(activity["angry"])
    assert max(activity["happy"]) > min(activity["angry"])
