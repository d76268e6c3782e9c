import tomllib

import pympi
import pytest

from affectline.config.project_file import read_project_file
from affectline.config.scaffold import write_project_file
from affectline.datasets.kinds import recognise
from affectline.errors import ProjectError
from generated_episodes import read_episodes, write_episode, write_srt
from generated_tiers import write_eaf, write_textgrid

ANN = [(1, 3.5, 'She said "café" [twice].'), (3.5, 8, ""), (8, 11, "Take the 5e-05\nor the -5.")]
BO = [(2, 2.5, "Mhm."), (4, 6.25, "Which way is it?")]
LINES = [
    (1, 3.5, "Ann", 'She said "café" [twice].'),
    (2, 2.5, "Bo", "Mhm."),
    (4, 6.25, "Bo", "Which way is it?"),
    (8, 11, "Ann", "Take the 5e-05 or the -5."),
]
FELT = [(1, 3.5, "Happy"), (4, 6.25, "sad")]
LABELS = ["happy", None, "sad", None]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.mp4").touch()
    return tmp_path


def lines(folder, **settings):
    return [(s.start_s, s.end_s, s.speaker, s.text) for s in read_episodes(folder, **settings)]


def labels(folder, **settings):
    return [sample.label for sample in read_episodes(folder, **settings)]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"short": True},
        {"encoding": "utf-16", "newline": "\r\n"},
        {"encoding": "latin-1"},
        "binary",
        "eaf",
    ],
)
def test_tiers_are_speakers_and_labels(folder, caplog, form):
    tiers = {"Ann": ANN, "Bo": BO, "emotion": FELT}
    if form == "eaf":
        write_eaf(folder / "a.eaf", tiers)
    else:
        write_textgrid(folder / "a.TextGrid", tiers, **({} if form == "binary" else form))
    if form == "binary":
        pympi.TextGrid(folder / "a.TextGrid").to_file(folder / "a.TextGrid", mode="binary")
    assert lines(folder) == LINES and labels(folder) == LABELS and not caplog.text


@pytest.mark.parametrize("short", [False, True])
def test_signs_and_exponents_in_times_count(folder, short):
    write_textgrid(
        folder / "a.TextGrid", {"A": [(-2, 1, "One."), (2, 3, "Two.")], "B": [(5e-05, 1, "Go.")]}, short=short
    )
    assert lines(folder) == [(0, 1, "A", "One."), (0, 1, "B", "Go."), (2, 3, "A", "Two.")]


def test_dependent_tiers_fill_one_column_for_all_speakers(folder, caplog):
    tiers = {"ref@A": [(1, 3, "a.001")], "tx@A": [(0, "Come in.")], "ft@A": [(0, "Komm rein.")]}
    tiers |= {"Face@A": [(0, "smile")], "tx@B": [(1, 3, "No.")], "Face@B": [(0, "frown"), (0, "nod")]}
    parents = {"tx@A": "ref@A", "ft@A": "ref@A", "Face@A": "tx@A", "Face@B": "tx@B"}
    attributes = {name: {"PARENT_REF": parent} for name, parent in parents.items()}
    write_eaf(folder / "a.eaf", tiers, **attributes, **{"ref@A": {"PARTICIPANT": "Ann"}})
    assert [(s.speaker, s.text, s.extras["face"], s.extras["ft"]) for s in read_episodes(folder)] == [
        ("Ann", "Come in.", "smile", "Komm rein."),
        ("B", "No.", "frown, nod", None),
    ]
    assert not caplog.text


def test_aligned_tiers_and_points_label_their_speakers_lines(folder, caplog):
    tiers = {"Ann": ANN, "Bo": BO, "Bo_emotion": [(0, 7, "calm")], "EmotionAnn": [(7.8, 10, "proud")]}
    write_textgrid(folder / "a.TextGrid", tiers | {"peak": [(5, "high"), (20, "low")]})
    assert [(s.label, s.extras["peak"]) for s in read_episodes(folder)] == [
        (None, None),
        ("calm", None),
        ("calm", "high"),
        ("proud", None),
    ]
    assert "1 annotations label no line" in caplog.text and "'peak' at 20 s" in caplog.text


def test_a_doubtful_tier_is_named_and_can_be_settled(folder, caplog):
    write_textgrid(folder / "a.TextGrid", {"Ann": ANN, "Cy": [(2, 2.5, "mhm")], "tone": [(1, 3.5, "dry")]})
    assert [(s.speaker, s.extras["tone"]) for s in read_episodes(folder)] == [
        ("Ann", "dry"),
        ("Cy", None),
        ("Ann", None),
    ]
    assert "'Cy' is taken for speech" in caplog.text and "'tone' is taken for labels" in caplog.text
    caplog.clear()
    assert [s.extras["cy"] for s in read_episodes(folder, speech_tiers=["a*"])] == ["mhm", None]
    assert not caplog.text


def test_one_tier_of_speech_takes_its_speakers_from_another(folder):
    tiers = {"utterance": BO, "speaker": [(2, 2.5, "P1"), (4, 6.25, "P2")], "words": [(4, 5, "which")]}
    write_textgrid(folder / "a.TextGrid", tiers)
    assert [line[2:] for line in lines(folder)] == [("P1", "Mhm."), ("P2", "Which way is it?")]


def test_an_aligners_words_are_joined_at_their_pauses(folder):
    words = [(0, 0.5, "come"), (0.5, 1, "in"), (1, 2, "sil"), (2, 3, "now")]
    write_textgrid(folder / "a.TextGrid", {"Ann - words": words, "Ann - phones": [(0, 0.2, "k")]})
    assert lines(folder) == [(0, 1, "Ann", "come in"), (2, 3, "Ann", "now")]


def test_unaligned_and_backward_annotations_are_named(folder, caplog):
    write_eaf(
        folder / "a.eaf", {"A": [(1, None, "One."), (None, 5, "Two."), (7, 6, "Back."), (8, None, "Lost.")]}
    )
    assert lines(folder) == [(1, 3, "A", "One."), (3, 5, "A", "Two.")]
    assert all(
        words in caplog.text for words in ("spaced evenly", "are left out", "at 7 s: the cue ends before")
    )


def test_a_linked_video_is_found_and_has_its_own_origin(folder, caplog):
    (folder / "side view.mp4").touch()
    media = [
        ("file:///C:/lab/a.wav.bak", 0),
        ("file:///C:/lab/side%20view.mp4", 2000),
        ("file:///C:/lab/a.mp4", 500),
    ]
    write_eaf(folder / "coding/session 1.eaf", {"Bo": BO, "emotion": FELT[1:]}, media)
    assert [(s.group, s.start_s, s.label) for s in read_episodes(folder)] == [
        ("side view.mp4", 4, None),
        ("side view.mp4", 6, "sad"),
    ]
    assert "left out: a.mp4" in caplog.text
    (folder / "side view.mp4").unlink()
    assert [line[0] for line in lines(folder)] == [2.5, 4.5]


@pytest.mark.parametrize("name", ["a.eaf", "coded/a.TextGrid"])
def test_a_file_or_a_folder_labels_the_lines_of_subtitles(folder, caplog, name):
    write_srt(folder / "a.srt", *((start, end, text) for start, end, _, text in LINES))
    (write_eaf if name == "a.eaf" else write_textgrid)(folder / name, {"Bo": BO, "emotion": FELT})
    assert labels(folder, labels=name) == labels(folder, labels=".") == LABELS and not caplog.text
    assert labels(folder) == [None] * 4 and name in caplog.text
    assert len(lines(folder, speech_tiers=["Bo"])) == 2
    assert labels(folder, labels=recognise(folder).settings["labels"]) == LABELS
    written = write_project_file(folder / "project", [recognise(folder)], "lite", "fp32")
    assert 'labels = ".."' in written.read_text()


def test_a_file_of_labels_alone_labels_what_is_transcribed(tmp_path, caplog):
    write_episode(tmp_path / "a.mp4")
    write_eaf(tmp_path / "a.eaf", {"coder": [(0, 1, "bored")]}, coder={"LINGUISTIC_TYPE_REF": "coded"})
    assert [(s.text, s.extras["coder"]) for s in read_episodes(tmp_path, labels="a.eaf")] == [
        ("Heard.", "bored")
    ]
    assert not caplog.text
    assert lines(tmp_path)[0][3] == "Heard." and "no tier of a.eaf is taken for speech" in caplog.text


@pytest.mark.parametrize("videos", ["a", "ab"])
def test_init_proposes_a_task_on_the_labels(tmp_path, videos):
    for name in videos:
        write_eaf(tmp_path / f"lab/{name}.eaf", {"Ann": ANN, "Bo": BO, "emotion": FELT})
        (tmp_path / f"lab/{name}.mp4").touch()
    path = write_project_file(tmp_path, [recognise(tmp_path / "lab")], "lite", "fp32")
    task = {"datasets": ["lab"], "model": "fusion", "folds": 2} | (
        {} if videos == "ab" else {"fold_by": ["id"]}
    )
    assert tomllib.loads(path.read_text())["tasks"] == {"lab_emotion": task}
    assert read_project_file(tmp_path).datasets["lab"].kind == "episodes"
    assert recognise(tmp_path / "lab/a.eaf").path == tmp_path / "lab/a.mp4"


@pytest.mark.parametrize("name", ["a.eaf", "a.TextGrid"])
def test_a_file_that_is_cut_short_is_refused(folder, name):
    (write_eaf if name == "a.eaf" else write_textgrid)(folder / name, {"Ann": ANN, "Bo": BO})
    (folder / name).write_bytes((folder / name).read_bytes()[:-60])
    with pytest.raises(ProjectError, match=f"{name}: this is not a whole"):
        lines(folder)


@pytest.mark.parametrize("is_bomb", [False, True])
def test_entities_neither_read_other_files_nor_fill_the_memory(folder, is_bomb):
    (folder / ".other").write_text("Private words.")
    entities = f'<!ENTITY e9 SYSTEM "{(folder / ".other").as_uri()}">'
    if is_bomb:
        entities = '<!ENTITY e0 "ha">' + "".join(
            f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(9)
        )
    write_eaf(folder / "a.eaf", {"A": [(1, 2, "WORDS")]})
    text = (
        (folder / "a.eaf").read_text().replace("?>", f"?><!DOCTYPE d [{entities}]>").replace("WORDS", "&e9;")
    )
    (folder / "a.eaf").write_text(text)
    with pytest.raises(ProjectError, match="amplification" if is_bomb else "undefined entity"):
        lines(folder)


def test_labels_in_elans_default_tier_and_described_behaviour_are_not_speech(folder, caplog):
    write_eaf(folder / "a.eaf", {"Bo": BO, "facial expression": [(4, 6, "raises both eyebrows")]})
    assert [s.extras["facial_expression"] for s in read_episodes(folder)] == [None, "raises both eyebrows"]
    write_episode(folder / "a.mp4")
    write_eaf(folder / "a.eaf", {"default": [(at, at + 1, "bored") for at in range(3)]})
    assert lines(folder)[0][3] == "Heard." and "no tier of a.eaf is taken for speech" in caplog.text
