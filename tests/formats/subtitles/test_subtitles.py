import re

import pysubs2
import pytest

from affectline.formats.subtitles.cue_lines import spoken_lines
from affectline.formats.subtitles.cues import MAX_CUES, MAX_SUBTITLE_BYTES, Cue, SubtitleError
from affectline.formats.subtitles.files import read_cues

SRT = "1\n00:00:01,000 --> 00:00:02,500\nGrüße, Zoë.\n\n2\n00:01:03,040 --> 00:01:04,000\n42\n"
SRT_CUES = [(1000, 2500, "Grüße, Zoë."), (63040, 64000, "42")]
ASS = "[Script Info]\n\n[Events]\nFormat: Start, End, Name, Text\n"


def read(tmp_path, content, encoding=None):
    path = tmp_path / "a.srt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    remarks = []
    return [(cue.start_ms, cue.end_ms, cue.text) for cue in read_cues(path, remarks, encoding)], remarks


def said(*texts, **fields):
    cues = [Cue(at * 1000, at * 1000 + 900, text, at, **fields) for at, text in enumerate(texts)]
    return [(line.speaker, line.text, line.sound) for line in spoken_lines(cues)]


@pytest.mark.parametrize(
    "content",
    [
        SRT,
        SRT.encode("utf-8-sig"),
        SRT.encode("utf-16"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", "\r\r\n"),
        SRT.replace("\n", " \t\r\n") + "\x1a",
        SRT.replace("\n\n", "\n"),
        SRT.replace("\n", "\n\n"),
        SRT.replace("\n\n2", "\n\n\ufeff1"),
        SRT.replace(" --> ", "\u2014>"),
        SRT.replace("00:00:01,000", "0:01").replace("03,040", "03.04").replace("04,000", "04:000 X1:4 Y1:9"),
        SRT.removeprefix("1\n").replace("\n2\n", "\n"),
        "WEBVTT\nKind: captions\n\n" + SRT.replace("\n2\n", "\nNOTE 0:01 -- > 0:02\nmore\n\nsecond\n"),
    ],
)
def test_every_spelling_of_a_file_gives_the_same_cues(tmp_path, content):
    assert read(tmp_path, content) == (SRT_CUES, [])


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (SRT + "\n3\nLost words\n", 9, "has no times"),
        ("1\nLost words\n\n" + SRT, 1, "has no times"),
        ("WEBVTT\n\n" + SRT + "\nLost words\n", 11, "has no times"),
        (SRT.replace(" 00:01:04,000", ""), 6, "not a start and an end"),
        (SRT.replace("040 --> ", "040 "), 6, "not a start and an end"),
        (SRT.replace("04,000\n", "04,000 "), 6, "not a start and an end"),
        (SRT.replace("01:04,000", "01:94,000"), 6, "not a time"),
        (SRT + "\0\0\0\0", 8, "NUL"),
        ("\n<html>Not found</html>", 2, "no cue has times"),
        (ASS + "Dialogue: 0:00:01.00,0:00:0", 5, "2 of its 4 fields"),
        (ASS + "Dialogue: soon,0:00:02.00,,Hi", 5, "not a time"),
        (ASS.replace("End, ", ""), 4, "must name Start and End"),
    ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, content, line, cause):
    with pytest.raises(SubtitleError, match=rf"a\.srt: line {line}: .*{cause}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "count", "remark"),
    [
        (SRT + "\n3\n", 2, "line 9: the file ends"),
        (SRT + "\nand more\n", 2, "line 9: this text has no times"),
        ("A title\n\n" + SRT, 2, "line 1: this text comes before"),
        (ASS + "Dialog: 0:00:01.00,0:00:02.00,,Hi\nComment: 0:00:01.00,0:00:02.00,,No", 0, "line 5: "),
    ],
)
def test_what_is_odd_but_readable_is_remarked_on(tmp_path, content, count, remark):
    cues, (only,) = read(tmp_path, content)
    assert len(cues) == count and only.startswith(remark)


def test_a_named_encoding_is_used(tmp_path):
    content = SRT.replace("Grüße, Zoë.", "Καλημέρα").encode("cp1253")
    assert read(tmp_path, content, "cp1253") == ([(1000, 2500, "Καλημέρα"), SRT_CUES[1]], [])
    for unicode in ("utf-8", "utf-16"):
        assert read(tmp_path, SRT.encode(unicode), "cp1253") == (SRT_CUES, [])


@pytest.mark.parametrize("text", ["♪♪ ♪", "彧龘𠮷！", "Я", "aBcDéFgH", "¿É?", "“…”"])  # noqa: RUF001
def test_valid_utf8_is_never_taken_for_a_code_page(tmp_path, text):
    cues, remarks = read(tmp_path, f"0:01 --> 0:02\n{text * 20}\n")
    assert (cues, remarks) == ([(1000, 2000, text * 20)], [])


def test_limits_are_refused_by_name(tmp_path):
    with pytest.raises(SubtitleError, match="MAX_CUES"):
        read(tmp_path, "0:01 --> 0:02\nHi\n\n" * (MAX_CUES + 1))
    with (tmp_path / "a.srt").open("wb") as file:
        file.truncate(MAX_SUBTITLE_BYTES + 1)
    with pytest.raises(SubtitleError, match="MAX_SUBTITLE_BYTES"):
        read_cues(tmp_path / "a.srt", [])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('{\\an8}<font color="#fff"><i>Over\nhere</i></font>', [(None, "Over here", None)]),
        ("a < n > c, {x} &amp; R&D&notes &lt;i&gt;", [(None, "a < n > c, {x} & R&D&notes <i>", None)]),
        ("<c.loud>Go</c><00:00:01.500> <ruby>on<rt>oh-n</rt></ruby><br>now", [(None, "Go on now", None)]),
        ("<v.a Ann Lee>Tea?</v>\n<v Bo>Yes.", [("Ann Lee", "Tea?", None), ("Bo", "Yes.", None)]),
        ("- <v Ann>Tea?\n- <v Bo>Yes.", [("Ann", "Tea?", None), ("Bo", "Yes.", None)]),
        ("DR. McKAY (on phone):\nSit down.", [("DR. McKAY", "Sit down.", "on phone")]),
        ("ANN: Tea?\nMAN #2: Yes.", [("ANN", "Tea?", None), ("MAN #2", "Yes.", None)]),
        ("- Tea?\n-BO: Yes,\nplease.", [(None, "Tea?", None), ("BO", "Yes, please.", None)]),
        ("- Tea? - Yes.", [(None, "Tea?", None), (None, "Yes.", None)]),
        ("Tea?\n\u2013 Yes.", [(None, "Tea?", None), (None, "Yes.", None)]),
        ("-How many?\n-30.", [(None, "How many?", None), (None, "30.", None)]),
        ("ANN/BO: Yes.", [("ANN/BO", "Yes.", None)]),
        ("It is - well -\n-5 out there.", [(None, "It is - well - -5 out there.", None)]),
        ("- [door slams]\n- Who is it?", [(None, "Who is it?", "door slams")]),
        ("(sighs) Fine. (laughs) Go [bang]", [(None, "Fine. Go", "sighs; laughs; bang")]),
        ("My aunt (the rich one) left.", [(None, "My aunt (the rich one) left.", None)]),
        ("AT 7:35 SHARP", [(None, "AT 7:35 SHARP", None)]),
        ("I TOLD HIM: GO", [(None, "I TOLD HIM: GO", None)]),
        ("[wind\nhowling]", []),
        ("♪ la la\nla ♪", []),
        ("♪\nla la\n♪", []),
        ("♪♪\nCome in.", [(None, "Come in.", "♪♪")]),
        ("♪ [jazz]\nCome in.", [(None, "Come in.", "♪ [jazz]")]),
        ("ANN: (screams)", []),
        ("...", []),
    ],
)
def test_speakers_words_and_sounds_are_told_apart(text, lines):
    assert said(text) == lines


def test_a_label_in_mixed_case_is_a_name_only_where_the_file_uses_such_names():
    plain = [f"Line {number}." for number in range(20)]
    assert said("Listen: no.", *plain)[0] == (None, "Listen: no.", None)
    assert said("Ann: Tea?", "Bo: Yes.", "Good.")[:2] == [("Ann", "Tea?", None), ("Bo", "Yes.", None)]
    assert said("Ann: One.", "Ann: Two.", "Ann: Three.", *plain)[2] == ("Ann", "Three.", None)


def test_substation_comments_drawings_and_layers_are_not_lines():
    texts = (r"{\i1}Tea{a note},\Nor\hnot?", r"{\an7\p1}m 0 0 l 9 9", r"{\p1}m 0 0 l 9 9{\p0}Go", "{a note}")
    assert said(*texts, is_substation=True, name="Ann") == [
        ("Ann", "Tea, or not?", None),
        ("Ann", "Go", None),
    ]
    layers = [Cue(0, 900, tag + "Tea?", 1, is_substation=True) for tag in (r"{\bord3}", r"{\bord0}")]
    assert len(spoken_lines(layers)) == 1


# Cues, spoken lines, and the start and end of the last cue in ms, for the files that each pattern matches.
REAL = {
    r"overlapping_timecodes\.ass": (7, 7, 13220, 14220),
    r"positioning\.ass": (6, 6, 16560, 19900),
    r"style_bold_italic\.ass": (3, 3, 9000, 11000),
    r"typical(_utf16..)?\.ass": (3, 3, 4560, 8900),
    r"typical(_extra.*|_missing_seq.*|_negative.*|_no_hours.*|_utf16..|_with_byte.*)?\.srt": (
        3,
        3,
        7204567,
        7208901,
    ),
    r"typical_unexpected_end\.srt|typical.*\.vtt|with_bom\.vtt": (2, 2, 2345, 3456),
    r"typical_with_tags\.srt": (14, 14, 24567, 24901),
    r"with_css_styles\.vtt": (4, 5, 25000, 28000),
    r"with_overlapping_timestamps\.vtt": (4, 4, 5000, 7000),
    r"with_positioning\.vtt": (8, 8, 14000, 15000),
    r"with_rubies\.vtt": (4, 4, 7000, 8000),
    r"with_tags\.vtt": (4, 4, 6000, 7000),
    r"with_x-timestamp.*": (2, 2, 958717433, 958718276),
    r"gbk\.srt": (3, 3, 10000, 11100),
    r"example-in-carriage-return.*": (3, 3, 10733, 14066),
    r"example-in-html-entities.*": (3, 3, 6331, 9675),
    r"example-in(-non-utf8)?\..*|missing-sequence-in\.srt": (6, 4, 151400, 153440),
    r"example-in-styled\.srt": (10, 5, 720000, 780000),
    r"subtitle_with_attached.*": (1, 0, 0, 5000),
    r"ttml_example\.ass": (11, 11, 53500, 58700),
    r"ttml_example2\.ass": (10, 11, 45330, 50040),
    r"TOS-.*": (76, 76, 566000, 567000),
    r"header-.*": (1, 1, 0, 1000),
    r"ids\.vtt": (5, 5, 0, 1000),
    r"newlines\.vtt": (4, 4, 0, 1000),
    r"settings-multiple\.vtt": (2, 2, 0, 1000),
    r"stylesheets\.vtt": (2, 1, 0, 1000),
    r"timings-omitted-hours\.vtt": (3, 3, 0, 1000),
    r"signature-.*": (0, 0),
}


def test_the_public_test_suites_files(data):
    files = [file for file in (data / "subtitle-formats").glob("*/*") if file.name != "LICENSE.txt"]
    assert len(files) == 55
    for file in files:
        if file.name == "typical_missing_timecode.srt":
            with pytest.raises(SubtitleError, match=r"typical_missing_timecode\.srt: line 5: "):
                read_cues(file, [])
            continue
        cues = read_cues(file, [])
        lines = spoken_lines(cues)
        (expected,) = (facts for pattern, facts in REAL.items() if re.fullmatch(pattern, file.name))
        span_ms = (cues[-1].start_ms, cues[-1].end_ms) if cues else ()
        assert (len(cues), len(lines), *span_ms) == expected, file.name
        leftovers = r"[{}\\\n]|</|&\w+;|-->|NOTE|STYLE|\s\d+$(?<!100)(?<!632)"
        assert not [line.text for line in lines if re.search(leftovers, line.text)], file.name


def test_whole_films_agree_with_pysubs2_in_every_encoding(data):
    formats = data / "subtitle-formats"
    files = dict.fromkeys((data / "drama-scenes/full-film-subtitles").iterdir(), "utf-8-sig")
    files |= {file: "utf-16" for file in files if file.stem == "TOS-no"}
    files |= {file: file.suffixes[0][1:] for file in formats.glob("tears-of-steel/*")}
    files[formats / "aspasia/gbk.srt"] = "gbk"
    for file, encoding in files.items():
        theirs = [
            (cue.start, cue.end, " ".join(cue.plaintext.split())) for cue in pysubs2.load(file, encoding)
        ]
        ours = [(line.cue.start_ms, line.cue.end_ms, line.text) for line in spoken_lines(read_cues(file, []))]
        assert ours == theirs, file.name
