"""A benchmark's clips are found in any container and letter case."""

import pytest

import affectline
from affectline.datasets.dialogue.emorynlp import EmoryNlpDataset
from affectline.datasets.dialogue.iemocap import IemocapDataset
from affectline.datasets.dialogue.meld import MeldDataset
from affectline.datasets.music import pmemo
from affectline.datasets.suites.mer_unibench import UniBenchDataset
from affectline.datasets.suites.mmeverse import MmeverseDataset
from affectline.datasets.video.erato import EratoDataset
from affectline.datasets.video.hi_ef import HiEfDataset
from generated_corpora import write, write_erato, write_hi_ef, write_iemocap
from generated_friends import write_friends
from generated_suites import write_mmeverse, write_unibench
from without_dagster import state_of


@pytest.mark.parametrize(
    ("lay_out", "dataset", "video", "sound"),
    [
        (
            write_unibench,
            UniBenchDataset(path="iemocap-process", set="IEMOCAP"),
            "subvideo-tgt/{}.avi",
            "subaudio/{}.WAV",
        ),
        (
            write_unibench,
            UniBenchDataset(path="mer2023-dataset-process", set="MER2023"),
            "video/{}.avi",
            None,
        ),
        (write_mmeverse, MmeverseDataset(path="CAER", set="CAER"), "video/{}.AVI", "audio/{}.flac"),
        (write_hi_ef, HiEfDataset(path="."), "video/{}.mkv", "audio/{}.wav"),
        (
            write_iemocap,
            IemocapDataset(path="."),
            "Session1/dialog/avi/DivX/Ses01F_script01_3.mp4",
            "Session1/sentences/wav/Ses01F_script01_3/{}.flac",
        ),
        (write_friends, EmoryNlpDataset(path="."), "clips/train/{}.MOV", None),
    ],
)
def test_each_adapter(tmp_path, lay_out, dataset, video, sound):
    lay_out(tmp_path)
    folder, name = dataset.location(tmp_path), dataset.read(tmp_path)[0].id
    paths = [own and folder / own.format(name) for own in (video, sound)]
    for path in filter(None, paths):
        write(path)
    first = dataset.read(tmp_path)[0]
    assert [first.media, first.audio] == paths


def test_meld_and_erato(tmp_path):
    write_friends(tmp_path)
    for folder in ("train_splits", "dev_splits_complete", "output_repeated_splits_test"):
        (tmp_path / folder).mkdir()
    usual = MeldDataset(path=".").read(tmp_path)[0].media
    write(other := usual.with_suffix(".webm"))
    assert MeldDataset(path=".").read(tmp_path)[0].media == other
    usual = EratoDataset(path=".").read(write_erato(tmp_path / "erato"))[0].audio
    other = usual.rename(usual.with_suffix(".m4a"))
    assert EratoDataset(path=".").read(tmp_path / "erato")[0].audio == other


def test_pmemos_choruses(tmp_path):
    for name in ("1.FLAC", "2.flac", "2.mp3", "3.mp3", "3.wav"):
        write(tmp_path / "chorus" / name)
    found = {song: path.name for song, path in pmemo._choruses(tmp_path).items()}
    assert found == {1: "1.FLAC", 2: "2.mp3", 3: "3.wav"}


def test_a_rerun_notices_each_new_file_and_prefers_the_usual_container(tmp_path):
    (tmp_path / "affectline.toml").write_text('[datasets.d]\nkind = "mmeverse"\nset = "CAER"\npath = "."\n')
    (tmp_path / "CAER_label.csv").write_text(
        "video_id,emotion_label,text_whisper,mode\nSad/v.7,sad,Oh.,test\n"
    )
    found = []
    for name in ("v.7.txt", "V.7.mkv", "v.7.avi", "v.7.MP4", "v.7.mp4"):
        write(tmp_path / "video/Sad" / name)
        state = state_of(tmp_path)
        assert state.dataset("d").summary is None
        state.dataset("d").save()
        found.append(state.dataset("d").samples[0].media.name)
    assert found == ["v.7.mp4", "V.7.mkv", "v.7.avi", "v.7.MP4", "v.7.mp4"]


def test_a_copy_without_the_videos_remembers_their_container(tmp_path):
    (tmp_path / "affectline.toml").write_text('[datasets.d]\nkind = "mmeverse"\nset = "CAER"\npath = "."\n')
    (tmp_path / "CAER_label.csv").write_text("video_id,emotion_label,text_whisper,mode\n7,sad,Oh.,test\n")
    write(video := tmp_path / "video/7.avi")
    state_of(tmp_path).dataset("d").save()
    video.unlink()
    assert affectline.open(tmp_path).samples("d")["media"].to_pylist() == [str(video)]
