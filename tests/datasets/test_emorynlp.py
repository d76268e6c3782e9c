import json
from collections import Counter

import pytest

from affectline.datasets.dialogue.emorynlp import EmoryNlpDataset, read_json, read_tsv
from affectline.datasets.dialogue.meld import MeldDataset
from affectline.datasets.kinds import recognise
from affectline.errors import ProjectError
from affectline.samples import Sample

HEADER = "Utterance,Speaker,Emotion,Scene_ID,Utterance_ID,Season,Episode,Start_Time,End_Time\n"


def write_subset(folder):
    for episode, split in enumerate(("train", "dev", "test"), 1):
        (folder / f"emorynlp_{split}_final.csv").write_text(
            f'{HEADER}No.,"[""Bo\'s Aunt"", \'Cy\']",Mad,2,10,9,{episode},00:01:04.000,00:01:05.000\n'
            f"Hi.,['Ann\xa0Lee'],Joyful,2,9,9,{episode},00:01:02.500,00:01:04.000\n"
            f"So?,['Ann Lee'],Sad,2,1,10,{episode},00:01:02.500,00:01:04.000\n",
            encoding="utf-8",
        )


def write_official(folder, **changes):
    for episode, name in enumerate(("trn", "dev", "tst"), 1):
        turn = {"utterance_id": f"s09_e0{episode}_c02_u009", "speakers": ["Ann Lee", "Bo"]}
        turn |= {"transcript": "Hi.", "emotion": "Joyful"} | changes
        document = {"season_id": name, "episodes": [{"scenes": [{"utterances": [turn]}]}]}
        (folder / f"emotion-detection-{name}.json").write_text(json.dumps(document))


def test_the_subset_is_ordered_and_its_scenes_are_told_apart(tmp_path):
    write_subset(tmp_path)
    samples = EmoryNlpDataset(path=".").read(tmp_path)
    assert samples[0] == Sample(
        id="sea9_ep1_sc2_utt9",
        text="Hi.",
        speaker="Ann Lee",
        dialogue="sea9_ep1_sc2",
        split="train",
        label="joyful",
        extras={"version": "subset", "episode": "s09e01"},
    )
    assert samples[1].speaker == "Bo's Aunt"
    assert len({sample.dialogue for sample in samples}) == 6


def test_clips_are_found_in_folders_of_any_name_and_a_missing_one_is_kept(tmp_path):
    write_subset(tmp_path)
    for name in ("a/sea9_ep1_sc2_utt9", "a/._sea9_ep1_sc2_utt10", "b/c/sea9_ep2_sc2_utt9"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.mp4").touch()
    samples = EmoryNlpDataset(path=".").read(tmp_path)
    assert [sample.media.name for sample in samples] == [f"{sample.id}.mp4" for sample in samples]
    assert [sample.id for sample in samples if sample.media.exists()] == [
        "sea9_ep1_sc2_utt9",
        "sea9_ep2_sc2_utt9",
    ]


def test_the_version_is_never_guessed(tmp_path):
    write_subset(tmp_path)
    with pytest.raises(ProjectError, match=r"lacks emotion-detection-trn\.json"):
        EmoryNlpDataset(path=".", version="official").read(tmp_path)
    write_official(tmp_path)
    with pytest.raises(ProjectError, match="both versions"):
        EmoryNlpDataset(path=".").read(tmp_path)
    proposal = recognise(tmp_path)
    for each, version, count in ((proposal, "subset", 9), (*proposal.others, "official", 3)):
        dataset = EmoryNlpDataset(path=".", **each.settings)
        samples = dataset.read(tmp_path)
        assert len(samples) == count
        assert version in each.name
        assert version in dataset.benchmark("label", "split", samples).name
    assert recognise(tmp_path / "emotion-detection-dev.json") == proposal.others[0]


def test_an_incomplete_download_is_not_taken_for_a_table(tmp_path):
    write_subset(tmp_path)
    (tmp_path / "emorynlp_dev_final.csv").unlink()
    with pytest.raises(ProjectError, match=r"lacks emorynlp_dev_final\.csv"):
        recognise(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"emotion": "Joy"}, "unknown emotion 'Joy'. Did you mean 'joyful'"),
        ({"utterance_id": "u1"}, "'u1' is not an id"),
        ({"utterance_id": "s01_e01_c01_u001"}, "is in two splits"),
        ({"transcript": None}, "not EmoryNLP's JSON"),
    ],
)
def test_faults_in_the_json(tmp_path, changes, message):
    write_official(tmp_path, **changes)
    with pytest.raises(ProjectError, match=message):
        EmoryNlpDataset(path=".").read(tmp_path)


def test_in_the_conversion_quotes_are_text_and_blank_lines_end_scenes(tmp_path):
    path = tmp_path / "EMORY_dev.txt"
    path.write_bytes(b'\r\nAnn\t"Hi\tJoyful\r\nBo\tNo".\tMad\r\n\t\t\r\n\r\nAnn\tSo?\tSad')
    assert [(sample.id, sample.text) for sample in read_tsv(path, "dev", None)] == [
        ("dev_scene1_utt1", '"Hi'),
        ("dev_scene1_utt2", 'No".'),
        ("dev_scene2_utt1", "So?"),
    ]
    path.write_text("Ann\tHi\tJoyful\nBo,No,Mad\n")
    with pytest.raises(ProjectError, match="line 2: this is not a speaker"):
        read_tsv(path, "dev", None)


@pytest.mark.parametrize(
    ("version", "sizes", "scenes", "neutral"),
    [("subset", (7551, 954, 984), 659 + 89 + 79, 288), ("official", (9934, 1344, 1328), 713 + 99 + 85, 349)],
)
def test_the_published_counts(data, version, sizes, scenes, neutral):
    dataset = EmoryNlpDataset(path="emorynlp", version=version)
    samples = dataset.read(data)
    assert tuple(Counter(sample.split for sample in samples).values()) == sizes
    assert len({sample.dialogue for sample in samples}) == scenes
    assert sum(sample.label == "neutral" for sample in samples if sample.split == "test") == neutral
    assert dataset.benchmark("label", "split", samples).test_size == sizes[-1]


def test_the_three_forms_agree(data):
    def turns(samples):
        return [(sample.speaker, sample.text, sample.label) for sample in samples]

    official = read_json(data / "emorynlp/json/emotion-detection-tst.json", "test", None)
    assert turns(read_tsv(data / "emorynlp/tsv/EMORY_test.txt", "test", None)) == turns(official)
    subset = [sample for sample in EmoryNlpDataset(path="emorynlp/csv").read(data) if sample.split == "test"]
    by_id = {sample.id: sample for sample in official}
    assert turns(subset) == turns(by_id[sample.id] for sample in subset)
    in_meld = {sample.extras["episode"] for sample in MeldDataset(path="meld").read(data)}
    assert in_meld & {sample.extras["episode"] for sample in subset}
