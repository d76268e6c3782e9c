"""The features that `init` proposes for a table of clips."""

import pytest

from affectline.config.project_file import read_project_file
from affectline.config.scaffold import write_project_file
from affectline.datasets.kinds import recognise
from affectline.features.kinds import PROFILES
from generated_media import write_clip
from generated_suites import write_csv


def proposed(folder, files, **columns):
    rows = [(at, file, "ab"[at % 2], at // 2, *columns.values()) for at, file in enumerate(files)]
    write_csv(folder / "labels.csv", ["id", "media", "label", "group", *columns], rows)
    return recognise(folder / "labels.csv")


def test_sound_gets_every_layer_and_keeps_its_text(tmp_path):
    (tmp_path / "a.wav").touch()
    assert proposed(tmp_path, ["a.wav"] * 4).settings["features"] == ["audio"]
    proposal = proposed(tmp_path, ["a.wav"] * 4, text="Hello there")
    assert proposal.settings["features"] == ["audio", "text"]
    assert (proposal.features, proposal.notes) == ({"audio": {"layers": "all"}}, ())


def test_video_without_faces_keeps_whole_frames_and_needs_no_detector(tmp_path):
    write_clip(tmp_path / "a.mp4")
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    proposal = proposed(tmp_path, ["a.mp4", "broken.mp4", "missing.mp4", "missing.mp4"])
    assert proposal.settings["features"] == ["frames", "audio"]
    assert (list(proposal.features), proposal.notes) == (["audio"], ())


@pytest.mark.parametrize(
    ("file", "columns"), [("a.wav", {"dialogue": "d"}), ("a.wav", {"eda": "a.csv"}), ("gone.wav", {})]
)
def test_other_corpora_keep_the_usual_features(tmp_path, file, columns):
    (tmp_path / "a.wav").touch()
    proposal = proposed(tmp_path, [file] * 4, **columns)
    assert proposal.tasks and not proposal.features and "features" not in proposal.settings


def test_faces_and_layers_take_each_profile_s_models(data, tmp_path):
    clip = data / "javanese-emotion-av/clips/01-01-01_01.mp4"
    proposal = proposed(tmp_path, [clip, "missing.mp4", "missing.mp4", "missing.mp4"])
    for profile, defaults in PROFILES.items():
        file = read_project_file(write_project_file(tmp_path / profile, [proposal], profile, "fp32"))
        faces, audio = map(file.extractor, next(iter(file.datasets.values())).features)
        assert (faces.kind, faces.hog, faces.model) == ("faces", True, defaults["frames"]["model"])
        assert (audio.layers, audio.model) == ("all", defaults["audio"]["model"])
