from collections import Counter

import pytest

from affectline.config.project_file import read_project_file
from affectline.config.scaffold import write_project_file
from affectline.datasets.contract import Proposal
from affectline.datasets.dialogue.meld import MeldDataset
from affectline.datasets.kinds import recognise
from affectline.errors import ProjectError
from affectline.samples import Sample

HEADER = "Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID,Season,Episode\n"


def read(folder, rows):
    for split in ("train", "dev", "test"):
        (folder / f"{split}_sent_emo.csv").write_text(HEADER + rows, encoding="utf-8")
    return MeldDataset(path=".").read(folder)


def test_order_and_repair(tmp_path):
    samples = read(
        tmp_path, "1,No,Bo,anger,negative,3,10,2,11\n2,It\x92s new\x85,Ann,joy,positive,3,9,2,11\n"
    )
    assert [sample.id for sample in samples] == [
        f"{split}_dia3_utt{n}" for split in ("train", "dev", "test") for n in (9, 10)
    ]
    assert samples[0] == Sample(
        id="train_dia3_utt9",
        text="It\u2019s new\u2026",
        speaker="Ann",
        dialogue="train_dia3",
        split="train",
        label="joy",
        extras={"sentiment": "positive", "episode": "s02e11"},
    )
    assert recognise(tmp_path / "dev_sent_emo.csv") == recognise(tmp_path)
    # Beside a dataset with another text encoder, the task must still get the feature that it tunes.
    other = Proposal("other", tmp_path, {"kind": "table"})
    write_project_file(tmp_path, [other, recognise(tmp_path)], "lite", "fp32")
    file = read_project_file(tmp_path)
    (feature,) = map(file.extractor, file.datasets["meld"].features)
    assert file.tasks["meld_emotion"].model.name == "finetune"
    assert feature.token_states and not file.extractor("text").token_states


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,Bo,angry,negative,3,1,2,11\n", "line 2: unknown Emotion 'angry'. Did you mean 'anger'"),
        ("1,a,Bo,joy,positive,3,x,2,11\n", "line 2: Utterance_ID is 'x'"),
        ("1,a,Bo,joy,positive,3,1,2,11\n" * 2, "line 3: the id 'train_dia3_utt1' is also on line 2"),
    ],
)
def test_faults(tmp_path, rows, message):
    with pytest.raises(ProjectError, match=message):
        read(tmp_path, rows)


def test_missing_files_are_named(tmp_path):
    (tmp_path / "train_sent_emo.csv").write_text(HEADER)
    with pytest.raises(ProjectError, match=r"lacks dev_sent_emo\.csv, test_sent_emo\.csv"):
        MeldDataset(path=".").read(tmp_path)


def test_the_published_counts_from_both_editions(data):
    dataset = MeldDataset(path="meld")
    samples = dataset.read(data)
    assert Counter(sample.split for sample in samples) == {"train": 9989, "dev": 1109, "test": 2610}
    assert len({sample.dialogue for sample in samples}) == 1038 + 114 + 280
    assert sum(sample.label == "neutral" for sample in samples if sample.split == "test") == 1256
    assert MeldDataset(path="meld/pre-2020-mojibake").read(data) == samples
    assert dataset.benchmark("label", "split", samples).test_size == 2610
    assert not dataset.benchmark("sentiment", "split", samples).published
    assert dataset.benchmark("speaker", "split", samples) is None


def test_clips_of_the_raw_archive(tmp_path):
    top = tmp_path / "MELD.Raw"
    for name in ("train/train_splits", "dev_splits_complete", "output_repeated_splits_test"):
        (top / name).mkdir(parents=True)
    rows = HEADER + "1,a,Bo,joy,positive,38,3,2,11\n2,b,Bo,joy,positive,38,4,2,11\n"
    for name in ("train/train", "dev", "test"):
        (top / f"{name}_sent_emo.csv").write_text(rows)
    for name in ("dia38_utt3", "._dia38_utt3", "final_videos_testdia38_utt3", "dia38_utt4", "dia9_utt9"):
        (top / "output_repeated_splits_test" / f"{name}.mp4").touch()
    (top / "output_repeated_splits_test/._final_videos_testdia38_utt4.mp4").touch()
    samples = MeldDataset(path=str(recognise(tmp_path).path)).read(tmp_path)
    assert [(str(sample.media.relative_to(top)), sample.end_s) for sample in samples] == [
        ("train/train_splits/dia38_utt3.mp4", None),
        ("train/train_splits/dia38_utt4.mp4", None),
        ("dev_splits_complete/dia38_utt3.mp4", None),
        ("dev_splits_complete/dia38_utt4.mp4", None),
        ("output_repeated_splits_test/final_videos_testdia38_utt3.mp4", None),
        ("output_repeated_splits_test/dia38_utt4.mp4", 30),
    ]
    (top / "dev_splits_complete").rmdir()
    with pytest.raises(ProjectError, match="lacks dev_splits_complete"):
        MeldDataset(path="MELD.Raw").read(tmp_path)


def test_inner_archives_that_are_still_packed_are_named(tmp_path):
    for name in ("dev_sent_emo.csv", "test_sent_emo.csv", "train.tar.gz", "dev.tar.gz"):
        (tmp_path / name).touch()
    with pytest.raises(ProjectError, match=r"lacks train_sent_emo\.csv\. Unpack train\.tar\.gz, dev"):
        recognise(tmp_path)
    (tmp_path / "train_sent_emo.csv").touch()
    assert "Unpack train.tar.gz, dev.tar.gz" in recognise(tmp_path).notes[0]
