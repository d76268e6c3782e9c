import pytest

from affectline.datasets.kinds import recognise
from generated_episodes import read_episodes, write_episode, write_srt, write_vtt

ZOOM = "GMT20250304-091500_Recording"
NAMES = [
    "Ann Lee",
    "bo",
    "Cy (she/her)",
    "Day, Di",
    "Eve's iPad",
    "14155550100",
    "Flo (Room 2)",
    "王芳",
    "bo",
]


def timed(texts):
    return [(at, at + 1, text) for at, text in enumerate(texts)]


def said(folder, texts, write=write_vtt):
    (folder / "a.mp4").touch()
    write(folder / "a.vtt", *timed(texts))
    return [(sample.speaker, sample.text) for sample in read_episodes(folder)]


@pytest.mark.parametrize(
    "form", ["{}: Item 1: the plan.", "<v {}>Item 1: the plan.</v>", "({})\nItem 1: the plan."]
)
def test_zoom_teams_and_meet_name_their_speakers(tmp_path, form):
    assert said(tmp_path, map(form.format, NAMES)) == [(name, "Item 1: the plan.") for name in NAMES]


def test_webex_names_them_in_the_identifier(tmp_path):
    (tmp_path / "a.mp4").touch()
    cues = (
        f'{at} "{name}" (77{at})\n00:0{at}.000 --> 00:0{at}.900\nYes.\n\n' for at, name in enumerate(NAMES)
    )
    (tmp_path / "a.vtt").write_text("WEBVTT\n\n" + "".join(cues), encoding="utf-8")
    assert [(s.speaker, s.text) for s in read_episodes(tmp_path)] == [(name, "Yes.") for name in NAMES]


@pytest.mark.parametrize("write", [write_vtt, write_srt])
def test_meet_changes_speaker_within_a_cue(tmp_path, caplog, write):
    texts = ["(Ann Lee)\nTea?\n-\n \n(bo)\nYes.", "(Ann Lee)\n(laughs) Good."]
    assert said(tmp_path, texts, write) == [("Ann Lee", "Tea?"), ("bo", "Yes."), ("Ann Lee", "Good.")]
    assert not caplog.text


def test_clauses_and_sounds_do_not_become_names(tmp_path):
    texts = ["Ann: Tea?", "Bo (sighs): Yes.", "Ann: Good.", "I told him: wait.", "Later."]
    expected = [("Ann", "Tea?"), ("Bo", "Yes."), ("Ann", "Good."), (None, texts[3]), (None, "Later.")]
    assert said(tmp_path, texts) == expected
    assert said(tmp_path, ["(sighs)\nFine.", "(door slams)\nGo."]) == [(None, "Fine."), (None, "Go.")]


@pytest.mark.parametrize(
    ("video", "transcript", "is_paired"),
    [
        (f"{ZOOM}_1920x1080.mp4", f"{ZOOM}.transcript.vtt", True),
        (f"{ZOOM}_gallery_1280x720.mp4", f"{ZOOM}.cc.vtt", True),
        (f"{ZOOM}.cutfile.20250305_640x360.mp4", f"{ZOOM}.cutfile.20250305.transcript.vtt", True),
        ("P01_640x360.mp4", "P01.transcript.vtt", True),
        ("Sync-20250304_091500-Meeting Recording.mp4", "Sync.vtt", True),
        ("Sync-20250304_091500-Meeting Recording.mp4", "Sync-20250304_091500-Meeting Transcript.vtt", True),
        ("Sync-20250304_091500-Meeting Recording.mp4", "Transcript_0f8e-41aa.vtt", True),
        ("Sync-20250304 0915-1.mp4", "Sync.vtt", True),
        ("Sync - 2025_03_04 09_15 CET - Recording.mp4", "Sync - 2025_03_04 09_15 CET - Transcript.vtt", True),
        ("talk.mp4", "talk_transcript.vtt", True),
        ("talk.mp4", "transcript.vtt", True),
        ("p1.mp4", "transcript_p2.vtt", False),
        (f"{ZOOM}_640x360.mp4", "GMT20250304-101500_Recording.transcript.vtt", False),
        (f"{ZOOM}_640x360.mp4", f"{ZOOM}.cutfile.20250305.transcript.vtt", False),
        (f"{ZOOM}.cutfile.20250305_640x360.mp4", f"{ZOOM}.transcript.vtt", False),
        ("Sync-20250304_091500-Meeting Recording.mp4", "Sync-20250311_091500-Meeting Transcript.vtt", False),
    ],
)
def test_a_transcript_is_paired_with_its_video(tmp_path, caplog, video, transcript, is_paired):
    write_episode(tmp_path / video)
    write_vtt(tmp_path / transcript, (0, 1, "Written."))
    for path in (".", video):
        assert [s.text for s in read_episodes(tmp_path, path=path)] == ["Written." if is_paired else "Heard."]
    assert (transcript in caplog.text) != is_paired


def test_a_title_that_two_meetings_share_pairs_with_neither(tmp_path, caplog):
    for day in ("04", "11"):
        write_episode(tmp_path / f"Sync-202503{day}_091500-Meeting Recording.mp4")
    write_vtt(tmp_path / "Sync.vtt", (0, 1, "Written."))
    assert [sample.text for sample in read_episodes(tmp_path)] == ["Heard."] * 2 and "Sync.vtt" in caplog.text


def test_of_several_views_the_speakers_is_read_with_the_transcript(tmp_path, caplog):
    views = [
        f"{ZOOM}_{view}.mp4" for view in ("1920x1080", "as_1920x1080", "avo_640x360", "gallery_1280x720")
    ]
    for view in views:
        (tmp_path / view).touch()
    write_vtt(tmp_path / f"{ZOOM}.transcript.vtt", (0, 1, "Written."))
    write_vtt(tmp_path / f"{ZOOM}.cc.vtt", (0, 1, "Live."))
    assert [(s.group, s.text) for s in read_episodes(tmp_path)] == [(views[2], "Written.")]
    assert all(view in caplog.text and view in " ".join(recognise(tmp_path).notes) for view in views)
    assert [s.text for s in read_episodes(tmp_path, path=views[3])] == ["Written."]


def test_views_that_are_each_transcribed_are_named(tmp_path, caplog):
    for view in ("640x360", "gallery_1280x720"):
        write_episode(tmp_path / f"{ZOOM}_{view}.mp4")
    assert len(read_episodes(tmp_path)) == 2 and "These show one meeting" in caplog.text


@pytest.mark.parametrize(
    "texts",
    [
        ["Ich habe nur eine Frage: Warum?", "Es gibt ein Problem: das Geld.", "Gut."],
        ["and then she said: go away", "so i told her: no"],
        ["(Whispering)\nCome here.", "(Sighs)\nFine."],
        [f"({sound})\nGo." for sound in ("whispers", "sighs", "laughs", "in Spanish", "in Spanish")],
        ["(ため息)\nそうですか", "(笑い声)\nいいですね"],
    ],
)
def test_a_short_scene_is_not_taken_for_a_meeting(tmp_path, texts):
    assert said(tmp_path, texts) == [(None, text.rpartition("\n")[2]) for text in texts]


def test_a_meeting_whose_participants_mostly_have_codes(tmp_path):
    names = ["P01", "guest two", "P01", "P02 (Room B)", "03", "JOHN SMITH"]
    texts = [*(f"{name}: OK." for name in names), "ANN (SIGHS): Fine."]
    assert said(tmp_path, texts) == [*((name, "OK.") for name in names), ("ANN", "Fine.")]


def test_a_sound_after_a_name_in_a_scene_where_all_lines_are_named(tmp_path):
    texts = ["Ann: Tea?", "Bo: Yes.", "Ann (Sighs): Good."]
    assert said(tmp_path, texts) == [("Ann", "Tea?"), ("Bo", "Yes."), ("Ann", "Good.")]


def test_a_meeting_in_which_each_speaks_once(tmp_path):
    names = ["guest two", "Jan van Dijk (Room B)"]
    assert said(tmp_path, [f"{name}: Hello." for name in names]) == [(name, "Hello.") for name in names]
