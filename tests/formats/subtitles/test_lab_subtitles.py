"""Transcripts as a lab's tools save them, with the values that they were made to hold."""

import shutil

import pytest

from generated_episodes import read_episodes, write_srt


@pytest.fixture
def read(data, tmp_path):
    def read(name, **settings):
        path = data / "lab-files/subtitles" / name
        if path.is_dir():
            return read_episodes(path, **settings)
        shutil.copy(path, tmp_path)
        (tmp_path / f"{name.partition('.')[0]}.mp4").touch()
        return read_episodes(tmp_path, **settings)

    return read


def spans(samples):
    return [(sample.start_s, sample.end_s) for sample in samples]


def test_rolling(read):
    samples = read("09_rolling.en.vtt")
    assert spans(samples) == [(1, 3.99), (4, 6.99), (7, 9.99), (10, 12.99)]
    assert samples[1].text == "tickets are sold beside the gate"


def test_zoom(read):
    samples = read("10_zoom")
    speakers = ["Host One", "guest two", "Guest Three (Room B)", "Four, Guest", "Host One", "guest two"]
    assert [sample.speaker for sample in samples] == speakers
    assert samples[1].text == "The slides are in the folder."


@pytest.mark.parametrize("settings", [{}, {"language": "en"}])
def test_bilingual(read, settings):
    samples = read("11_bilingual.srt", **settings)
    assert spans(samples) == [(1, 4), (5, 8), (9, 12)] and samples[2].text == "The shop closes at six."


def test_backwards(read, caplog):
    assert spans(read("12_backwards.srt")) == [(1, 4), (9, 12), (13, 16)] and "line 6" in caplog.text


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("13a_big5.zh-TW.srt", "今天的會議在三樓舉行。"),
        ("13b_koi8r.ru.srt", "Поезд приходит в девять часов."),
    ],
)
def test_code_pages(read, name, first):
    samples = read(name)
    assert (len(samples), samples[0].text) == (4, first)


@pytest.mark.parametrize("name", ["15a_elan", "15b_praat"])
def test_tiers(read, name):
    samples = read(name)
    assert spans(samples) == [(1, 3.5), (4, 6.25), (8, 11)]
    assert [sample.speaker for sample in samples] == ["A", "B", "A"]
    assert samples[1].text == "The path goes past the pond."


def test_elans_export_as_labels(data, tmp_path, caplog):
    shutil.copy(data / "lab-files/tables/08_elan/one_clip.txt", tmp_path)
    (tmp_path / "clip.mp4").touch()
    write_srt(tmp_path / "clip.srt", (1, 3.5, "One."), (5.25, 8, "Two."), (12, 15.75, "Three."))
    samples = read_episodes(tmp_path, labels="one_clip.txt")
    assert [sample.label for sample in samples] == ["neutral", "happy", "sad"] and not caplog.text
    assert len(read_episodes(tmp_path)) == 3 and "one_clip.txt" in caplog.text
