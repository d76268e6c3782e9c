import shutil
import subprocess

import pytest

from generated_episodes import read_episodes, write_episode, write_srt, write_vtt

ROWS = ["we walk to the mill", "no", "no", "no", "then over the bridge", "2020", "and home again"]


def youtube(rows):
    cues = []
    for at, (above, row) in enumerate(zip([" ", *rows], rows, strict=False)):
        timed = row.replace(" ", f"<00:00:{2 * at + 1:02}.500><c> ", 1) + "</c>" * (" " in row)
        cues += [(2 * at + 1, 2 * at + 2.99, f"{above}\n{timed}"), (2 * at + 2.99, 2 * at + 3, f"{row}\n ")]
    return cues


def roll_up(rows, height):
    screens = (rows[max(0, at + 1 - height) : at + 1] for at in range(len(rows)))
    return [(2 * at + 1, 2 * at + 2.99, "\n".join(screen)) for at, screen in enumerate(screens)]


def said(folder, cues, write=write_srt):
    (folder / "a.mp4").touch()
    write(folder / "a.srt", *cues)
    return [(sample.start_s, sample.end_s, sample.text) for sample in read_episodes(folder)]


def once(rows):
    return [(2 * at + 1, pytest.approx(2 * at + 2.99), row) for at, row in enumerate(rows)]


@pytest.mark.parametrize("count", [1, 2, len(ROWS)])
@pytest.mark.parametrize("write", [write_vtt, write_srt])
def test_youtubes_captions_give_each_line_as_often_as_it_is_said(tmp_path, caplog, write, count):
    assert said(tmp_path, youtube(ROWS[:count]), write) == once(ROWS[:count]) and not caplog.text


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
@pytest.mark.parametrize("suffix", ["srt", "ass"])
def test_so_do_those_that_ffmpeg_converted(tmp_path, suffix):
    (tmp_path / "a.mp4").touch()
    write_vtt(tmp_path / ".a.vtt", *youtube(ROWS))
    subprocess.run(["ffmpeg", "-v", "error", "-i", ".a.vtt", f"a.{suffix}"], cwd=tmp_path, check=True)
    assert [(s.start_s, s.end_s, s.text) for s in read_episodes(tmp_path)] == once(ROWS)


@pytest.mark.parametrize("height", [2, 3, 4])
def test_roll_up_captions(tmp_path, height):
    assert said(tmp_path, roll_up(ROWS, height)) == once(ROWS)


def test_roll_up_captions_with_a_cue_for_each_row(tmp_path):
    rows = list(dict.fromkeys(ROWS))
    cues = [(start, end, row) for start, end, text in roll_up(rows, 3) for row in text.split("\n")]
    assert said(tmp_path, cues) == once(rows)


def test_a_track_that_rolls(tmp_path):
    write_episode(tmp_path / "a.mkv", tracks=[({}, youtube(ROWS))])
    assert [(s.start_s, s.end_s, s.text) for s in read_episodes(tmp_path)] == once(ROWS)


def test_captions_that_grow_word_by_word(tmp_path):
    screens = [
        "we",
        "we walk",
        "we walk on\nthen",
        "we walk on\nthen rest",
        "then rest\nwe",
        "then rest\nwe eat",
    ]
    assert said(tmp_path, [(at, at + 1, text) for at, text in enumerate(screens)]) == [
        (0, 3, "we walk on"),
        (2, 4, "then rest"),
        (4, 6, "we eat"),
    ]


def test_only_the_live_part_of_a_broadcast_is_unrolled(tmp_path):
    texts = ["Stop.", "Stop.", "Stop.\nPlease.", "Wait", "Wait for me.", *(f"Line {at}." for at in range(20))]
    pop_on = [(20 + at, 21 + at, text) for at, text in enumerate(texts)]
    expected = [(start, end, text.replace("\n", " ")) for start, end, text in pop_on]
    assert said(tmp_path, roll_up(ROWS, 2) + pop_on) == once(ROWS) + expected


def test_a_line_that_is_said_again_stays(tmp_path):
    cues = [
        (at, at + 1, text) for at, text in enumerate(["Help!", "Help!", "Help!", "Go\naway.", "Go\naway."])
    ]
    assert [text for *_, text in said(tmp_path, cues)] == ["Help!"] * 3 + ["Go away."] * 2


@pytest.mark.parametrize(
    "texts",
    [
        ["I...", "I... I don't know.", "Mom.", "Mom. Look at me.", "Okay.", "Go."],
        ["Row your boat\ndown the stream", "down the stream\nmerrily", "merrily\nall day", "Hello."],
    ],
)
def test_two_repeats_do_not_make_a_short_scene_roll(tmp_path, texts):
    cues = [(at, at + 1, text) for at, text in enumerate(texts)]
    assert [text for *_, text in said(tmp_path, cues)] == [text.replace("\n", " ") for text in texts]
