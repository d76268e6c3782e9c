from itertools import permutations

import pytest

from affectline.formats.subtitles.cue_lines import spoken_lines
from affectline.formats.subtitles.files import read_cues
from generated_episodes import read_episodes, write_ass, write_srt, write_vtt

SAID = {
    "en": ["Where did you leave the keys?", "They are under the chair.", "No.", "We will be late again."],
    "es": ["¿Dónde dejaste las llaves?", "Están debajo de la silla.", "No.", "Llegaremos tarde otra vez."],
    "zh": ["你把钥匙放在哪里了", "它们在 Anna 的椅子下面", "不", "我们又要迟到了"],
    "de": ["Wo hast du die Schlüssel gelassen?", "Sie sind unter dem Stuhl.", "Nein.", "Wir kommen zu spät."],
}


def timed(texts, late_s=0):
    return [(4 * at + 1 + late_s, 4 * at + 4 + late_s, text) for at, text in enumerate(texts)]


def write(folder, layout, sides, name="a"):
    (folder / "a.mp4").touch()
    if layout == "styles":
        cues = [(*cue, f"S{at}") for at, side in enumerate(sides) for cue in timed(side)]
        write_ass(folder / f"{name}.ass", *sorted(cues, key=lambda cue: (cue[0], cue[2])))
        return
    cues = {
        "cues": [cue for moment in zip(*map(timed, sides), strict=True) for cue in moment],
        "rows": timed(map("\n".join, zip(*sides, strict=True))),
        "halves": [cue for side in sides for cue in timed(side)],
    }
    write_srt(folder / f"{name}.srt", *cues[layout])


def said(folder, **settings):
    return [(sample.start_s, sample.end_s, sample.text) for sample in read_episodes(folder, **settings)]


@pytest.mark.parametrize("languages", [("en", "zh"), ("zh", "en"), ("es", "en"), ("de", "en", "zh")])
@pytest.mark.parametrize("layout", ["cues", "rows", "halves", "styles"])
def test_each_moment_is_read_once_in_the_language_that_is_set(tmp_path, caplog, layout, languages):
    write(tmp_path, layout, [SAID[language] for language in languages])
    for language in languages:
        assert said(tmp_path, language=language) == timed(SAID[language])
    assert not caplog.text
    assert said(tmp_path) == timed(SAID["en"])
    assert "and en is read. Set `language` to choose." in caplog.text
    assert {sample.extras["text_language"] for sample in read_episodes(tmp_path)} == {"en"}


def test_without_english_the_first_is_read_and_a_language_that_is_not_there_is_named(tmp_path, caplog):
    write(tmp_path, "rows", [SAID["zh"], SAID["es"]])
    assert said(tmp_path) == said(tmp_path, language="ko") == timed(SAID["zh"])
    assert "None seems to be ko" in caplog.text


@pytest.mark.parametrize("name", ["a.chs&eng", "a.zh-en"])
def test_a_name_may_give_both_languages(tmp_path, name):
    write(tmp_path, "rows", [SAID["zh"], SAID["en"]], name)
    assert said(tmp_path, language="en") == timed(SAID["en"])
    assert said(tmp_path) == timed(SAID["zh"])


def test_languages_that_are_timed_apart_or_wrapped(tmp_path):
    (tmp_path / "a.mp4").touch()
    write_srt(tmp_path / "a.srt", *timed(SAID["en"]), *timed(SAID["es"], 0.25), (30, 31, "Vale."))
    assert said(tmp_path, language="en") == timed(SAID["en"])
    rows = [f"{zh}\n" + en.replace(" the ", "\nthe ") for zh, en in zip(SAID["zh"], SAID["en"], strict=True)]
    write_srt(tmp_path / "a.srt", *timed(rows))
    assert said(tmp_path, language="en") == timed(SAID["en"])
    assert said(tmp_path, language="zh") == timed(SAID["zh"])


def test_two_people_at_once_stay_two_samples(tmp_path, caplog):
    write(tmp_path, "cues", [SAID["en"], SAID["en"][::-1]])
    assert len(said(tmp_path, language="en")) == 8 and not caplog.text
    at_once = [(20, 22, "Open the window, please."), (20, 22, "I think that it is raining.")]
    translated = [(20, 22, "请把窗户打开"), (20, 22, "我觉得在下雨")]
    write_srt(tmp_path / "a.srt", *timed(SAID["en"]), *at_once, *timed(SAID["zh"]), *translated)
    assert said(tmp_path, language="en") == timed(SAID["en"]) + at_once


def test_what_cannot_be_told_is_kept_and_said(tmp_path, caplog):
    (tmp_path / "a.mp4").touch()
    speakers = [
        timed(f"<v {name}>{text}" for text in SAID[own]) for name, own in (("Ann", "en"), ("Bo", "es"))
    ]
    write_vtt(tmp_path / "a.srt", *speakers[0], *speakers[1])
    assert len(said(tmp_path, language="en")) == 8
    assert "may be two speakers or two languages. Both are read." in caplog.text
    write_srt(tmp_path / "a.srt", *timed(SAID["en"] * 3), *timed(SAID["zh"]))
    assert len(said(tmp_path)) == 16 and "4 of 12 moments hold two scripts" in caplog.text


def test_any_two_translations_of_a_film_are_told_apart(data, tmp_path):
    texts = {}
    for file in (data / "drama-scenes/full-film-subtitles").iterdir():
        texts[file.stem[4:6]] = {line.cue.start_ms: line.text for line in spoken_lines(read_cues(file, []))}
    for nth, (first, second) in enumerate(permutations(sorted(texts), 2)):
        starts = sorted(texts[first].keys() & texts[second].keys())
        sides = [[texts[language][start] for start in starts] for language in (first, second)]
        write(tmp_path, ("cues", "rows", "halves")[nth % 3], sides)
        assert said(tmp_path, language=second) == timed(sides[1]), (first, second)


def test_two_scripts_in_one_row_are_named(tmp_path, caplog):
    (tmp_path / "a.mp4").touch()
    write_srt(tmp_path / "a.srt", *timed(SAID["zh"]))
    assert len(said(tmp_path)) == 4 and not caplog.text
    write_srt(tmp_path / "a.srt", *timed(map(" ".join, zip(SAID["zh"], SAID["en"], strict=True))))
    assert len(said(tmp_path)) == 4 and "3 of 4 moments hold two scripts" in caplog.text


def test_a_quoted_script_and_a_swapped_pair_change_nothing(tmp_path):
    english = [*SAID["en"][:3], "We will be late again, Юля."]
    write(
        tmp_path,
        "cues",
        [[english[0], SAID["zh"][1], *english[2:]], [SAID["zh"][0], english[1], *SAID["zh"][2:]]],
    )
    assert said(tmp_path) == timed(english)


def test_rows_with_a_dash_each_are_two_speakers(tmp_path):
    write(tmp_path, "rows", [[f"- {text}" for text in SAID[own]] for own in ("es", "en")])
    assert len(said(tmp_path, language="en")) == 8


def test_a_name_with_two_languages_over_text_in_one_is_doubted(tmp_path, caplog):
    """As yt-dlp names German captions that were translated from English."""
    write(tmp_path, "rows", [SAID["de"]], "a.de-en")
    assert said(tmp_path, language="de") == timed(SAID["de"]) and not caplog.text
    said(tmp_path, language="en")
    assert "a.de-en.srt: the text seems to be in one language, which may be de and not en" in caplog.text
