import math
from collections import defaultdict

import pytest

from affectline.datasets.kinds import recognise
from affectline.datasets.video.hi_ef import HiEfDataset, random_splits
from affectline.errors import ProjectError
from affectline.samples import samples_from_table, samples_table
from generated_corpora import write, write_hi_ef

DATASET = HiEfDataset(path=".")


def append(path, line):
    path.write_text(path.read_text() + line + "\n")


@pytest.mark.parametrize("count", [13, 100, 2830])
def test_the_random_split_is_torchs(count):
    import torch

    train, dev = int(0.7 * count), math.ceil(0.15 * count)
    parts = torch.utils.data.random_split(
        range(count), [train, dev, count - train - dev], torch.Generator().manual_seed(0)
    )
    theirs = {row: split for split, part in zip(("train", "dev", "test"), parts, strict=True) for row in part}
    assert dict(enumerate(random_splits(count))) == theirs


def test_only_the_leak_free_split_keeps_clips_on_one_side(tmp_path):
    samples = DATASET.read(write_hi_ef(tmp_path))
    assert samples_from_table(samples_table(samples)) == samples
    leaks = {}
    for name, task in recognise(tmp_path).tasks.items():
        sides = defaultdict(set)
        for sample in samples:
            assert bool(sample.history) == bool(sample.extras[task["split"]])
            for clip in (*sample.history, sample.id) if sample.history else ():
                sides[clip].add(sample.extras[task["split"]])
        assert set().union(*sides.values()) == {"train", "dev", "test"}
        benchmark = DATASET.benchmark("label", task["split"], samples)
        leaks[name, benchmark.name, benchmark.test_size] = any(len(side) > 1 for side in sides.values())
    assert leaks == {
        ("hi_ef_random", "Hi-EF, random split", 425): True,
        ("hi_ef_leak_free", "Hi-EF, leak-free split", 409): False,
    }


def test_a_clip_that_ends_two_samples_is_there_twice(tmp_path):
    append(write_hi_ef(tmp_path) / "sample.csv", "again,01/00000,01/00001,01/00002,01/00004")
    write(tmp_path / "video/01/00004.mp4")
    samples = {sample.id: sample for sample in DATASET.read(tmp_path)}
    first, second = samples["01/00004"], samples["01/00004#again"]
    assert (first.history[0], second.history[0]) == ("01/00001", "01/00000")
    assert (first.label, first.media, first.audio) == ("happy", tmp_path / "video/01/00004.mp4", None)
    assert (second.label, second.media) == (first.label, first.media)
    assert "27 of 28 clips are not in" in recognise(tmp_path).notes[0]


def test_an_added_header_changes_nothing(tmp_path):
    samples = DATASET.read(write_hi_ef(tmp_path))
    path = tmp_path / "annotation.csv"
    path.write_text("id,text,a,b,scene,polarity,intensity,emotion,u\n" + path.read_text())
    assert DATASET.read(tmp_path) == samples


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("annotation", "05/00001,a,Nan,Nan,work,negative,weak,anger,1", "line 29: unknown emotion 'anger'"),
        ("annotation", "05/00001,a,b,Nan,Nan,work,negative,weak,sad,1", "line 29: '1' lies beyond"),
        ("annotation", "05/00001,a,Nan,Nan,wo", "line 29: .* ends before"),
        ("annotation", "01/00001,a,,,,,,,", "line 29: the id '01/00001' is also on line 2"),
        ("sample", "s,01/00001,01/00002,01/00003,01/00009", "'01/00009', the target of s, has no emotion"),
        ("sample", "s,01/00001,01/00002,01/00003,Jan-59", "line 18: 'Jan-59' is not a clip id"),
        ("sample", "s,01/00001,01/00002,01/00003,01/00003", "line 18: .* both an input and the target"),
        ("sample", "s,01/00001,01/00002,01/00003,02/00004", "line 18: .* different source folders"),
    ],
)
def test_faults(tmp_path, name, line, message):
    append(write_hi_ef(tmp_path) / f"{name}.csv", line)
    with pytest.raises(ProjectError, match=message):
        DATASET.read(tmp_path)


def test_real_rows(data):
    assert recognise(data / "hi-ef-excerpt").settings == {"kind": "hi_ef"}
    samples = DATASET.read(data / "hi-ef-excerpt")
    # The first line is not a header, and a clip without a label is not neutral.
    assert (samples[0].id, samples[0].label) == ("01/00059", None)
    assert samples[0].text
    targets = [sample for sample in samples if sample.history]
    assert len(targets) == 13
    assert targets[-1].history == ("01/00093", "01/00094", "01/00095")
    assert (targets[-1].id, targets[-1].label) == ("01/00096", "angry")
