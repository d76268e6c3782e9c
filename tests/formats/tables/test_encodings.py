# ruff: noqa: RUF001
import logging

import pytest

from affectline.formats.tables.encoding import decode_text
from affectline.formats.tables.grid import parse_grid, read_grid
from affectline.formats.tables.rows import TableError

LINES = {
    "zh-CN": ["今天的会议在三楼举行。", "请把窗户关上,外面很冷。", "我们明天早上再讨论这个问题。"],
    "zh-TW": ["今天的會議在三樓舉行。", "請把窗戶關上,外面很冷。", "我們明天早上再討論這個問題。"],
    "ja": ["今日の会議は三階で行われます。", "窓を閉めてください。", "明日の朝もう一度話しましょう。"],
    "ko": ["오늘 회의는 삼층에서 열립니다.", "창문을 닫아 주세요.", "내일 아침에 다시 이야기합시다."],
    "ru": ["Поезд приходит в девять часов.", "Закройте окно, пожалуйста.", "Мы поговорим об этом завтра."],
    "pl": ["Pociąg przyjeżdża o dziewiątej.", "Proszę zamknąć okno.", "Właśnie się dowiedziałem."],
    "cs": ["Vlak přijíždí v devět hodin.", "Zavřete prosím okno.", "Ještě jsem to neviděl, děkuji."],
    "el": ["Το τρένο φτάνει στις εννέα.", "Άνοιξε το παράθυρο.", "Θα μιλήσουμε αύριο το πρωί."],
    "vi": ["Tôi không đi đâu ca\u0309.", "Ca\u0309m ơn anh nhiê\u0300u.", "Hôm nay trơ\u0300i đe\u0323p."],
}  # fmt: skip
CODE_PAGES = [
    *(("zh-CN", "gbk"), ("zh-TW", "big5"), ("ja", "cp932"), ("ko", "euc_kr"), ("ru", "cp1251")),
    *(("ru", "koi8_r"), ("pl", "cp1250"), ("cs", "cp1250"), ("el", "cp1253")),
    *(("ru", "cp866"), ("ru", "iso8859_5"), ("el", "iso8859_7"), ("vi", "cp1258")),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.csv"


def table(texts):
    return "id\ttext\n" + "".join(f"{row}\t{text}\n" for row, text in enumerate(texts))


def texts(path, content, **options):
    path.write_bytes(content)
    return [row.cells[1] for row in read_grid(path, **options)[1:]]


@pytest.mark.parametrize("plain_rows", [0, 30_000])
@pytest.mark.parametrize(("language", "saved_as"), CODE_PAGES)
def test_code_pages_are_found_however_far_down_their_letters_are(path, language, saved_as, plain_rows):
    written = ["plain"] * plain_rows + LINES[language]
    assert texts(path, table(written).encode(saved_as)) == written
    assert texts(path, table(written).encode(saved_as), language=language[:2]) == written


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_whatever_is_named_for_other_files(path, saved_as):
    text = table(LINES["ru"])
    assert decode_text(path, text.encode(saved_as)) == text
    assert decode_text(path, text.encode(saved_as), "koi8_r", or_unicode=True) == text
    assert decode_text(path, text.encode("koi8_r"), "koi8_r", or_unicode=True) == text


@pytest.mark.parametrize("language", [None, "en", "zh"])
@pytest.mark.parametrize("word", ["café", "Zoë", "5 µS", "£5", "it\u2019s", "è", "½", "naïve", "ID3 ação"])
def test_one_word_in_windows_1252(path, word, language):
    text = "a plain line\n" * 5 + word + "\n"
    assert decode_text(path, text.encode("cp1252"), language=language) == text


@pytest.mark.parametrize(
    ("word", "language", "saved_as"),
    [("高兴", "zh", "gbk"), ("悲傷", "zh", "big5"), ("Иван", "ru", "cp1251")],
)
def test_too_few_letters_need_the_language_or_the_encoding(path, word, language, saved_as):
    written = [f"a rather long line of plain words and then {word}"]
    content = table(written).encode(saved_as)
    assert texts(path, content, language=language) == written == texts(path, content, encoding=saved_as)


def test_an_unclear_encoding_is_asked_for_but_not_of_a_recording(path):
    content = "clip_0001.mp4\t高兴\nclip_0002.mp4\t悲伤\n".encode("gbk")
    with pytest.raises(TableError, match=r"t\.csv: the encoding is unclear.*`encoding`"):
        texts(path, content)
    assert parse_grid(path, content)[1].cells[0] == "clip_0002.mp4"


@pytest.mark.parametrize("text", ["Oh -Désolé! pardon.", "a\ncafé", "a\nsüß\n", "5 µS\nGröße\n", "a\né\x1a"])
def test_short_windows_1252_that_resembles_something_else(path, text):
    assert decode_text(path, text.encode("cp1252")) == text


def test_a_tie_is_settled_aloud(path, caplog):
    with caplog.at_level(logging.WARNING):
        texts(path, table(["clip_001.mp4, as spoken by Dvořák"]).encode("cp1250"))
    assert "t.csv: the encoding is taken to be cp1252" in caplog.text


@pytest.mark.parametrize(("most", "last", "line"), [("utf-8", "cp1252", 502), ("cp1252", "utf-8", 2)])
def test_rows_in_two_encodings_are_refused(path, most, last, line):
    content = table(["Schöne Grüße", "plain"] * 250).encode(most) + "500\tcafé\n".encode(last)
    with pytest.raises(TableError, match=f"line {line}: this line is not UTF-8.*`encoding`"):
        texts(path, content)


def test_windows_1252_against_the_language_is_never_chosen_in_silence(path, caplog):
    texts(path, table(["おはよう", "こんにちは"]).encode("cp932"), language="ja")
    assert "may be cp932" in caplog.text
