import datetime as dt
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from affectline.formats.tables.grid import read_grid
from affectline.formats.tables.numbers import parse_numbers, parse_seconds
from affectline.formats.tables.rows import MAX_BYTES, TableError


@pytest.fixture
def cells(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(saved_as))
        return [row.cells for row in read_grid(tmp_path / "t.csv", **options)]

    return read


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{index}")
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n"x, y","1,5"\n',
        "a;b\r\nx, y;1,5\r\n",
        "a\tb\rx, y\t1,5",
        "a|b\nx, y|1,5\n",
        '"sep=;"\na;b\nx, y;1,5\n',
        "sep=:\na:b\nx, y:1,5\n",
        ' a , b \n,\n\n "x, y" , "1,5" \n',
    ],
)
def test_separators_and_padding(cells, text):
    assert cells(text) == [["a", "b"], ["x, y", "1,5"]]


def test_a_mark_inside_every_row_is_not_the_separator(cells):
    assert cells("id,label\n1,joy|fear\n2,joy|anger\n")[1] == ["1", "joy|fear"]
    assert cells("Study 1, May\nBy A, B\nid;x\n1;0,5\n2;0,7\n")[3] == ["1", "0,5"]


def test_lines_are_those_of_the_file(tmp_path):
    (tmp_path / "t.csv").write_text('sep=,\na,b\n\n1,"Hi, Ann\nBye, Bob"\n2,c\n')
    assert read_grid(tmp_path / "t.csv") == [
        (2, ["a", "b"]),
        (4, ["1", "Hi, Ann\nBye, Bob"]),
        (6, ["2", "c"]),
    ]


@pytest.mark.parametrize("above", ["", "EDA\n", "Study 1, May\nEDA\n", "0\n" * 300])
def test_one_column_of_decimal_commas_stays_whole(cells, above):
    assert cells(above + "0,512\n1\n1,25\n")[-3:] == [["0,512"], ["1"], ["1,25"]]


def test_two_columns_of_integers_need_a_header(cells):
    counted = "".join(f"{n},512\n" for n in range(20))
    assert cells("n,raw\n" + counted)[1] == ["0", "512"]
    with pytest.raises(TableError, match="Add a header row"):
        cells(counted)


@pytest.mark.parametrize("rest", ["2,b,joy\n", '2,"b, c",joy\n', '2,b",joy\n'])
def test_a_stray_quote_swallows_no_row(cells, tmp_path, rest):
    with pytest.raises(TableError) as caught:
        cells('id,text,label\n1,"a,fear\n' + rest)
    assert caught.value.cause.startswith("line 2: a quote")
    assert str(caught.value) == f"{tmp_path / 't.csv'}: {caught.value.cause}"


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["Núñez", "It\u2019s", "µS", "Ça va très bien"])
def test_short_western_files(cells, word, saved_as):
    assert cells(f"{word},a\n1,{word}\n", saved_as) == [[word, "a"], ["1", word]]


@pytest.mark.parametrize("word", ["缉挎酚核缉挎酚核", "he\x92s off\x85", "😀😀!!!", "# coding: cp1252 é"])
def test_valid_utf8_is_utf8_however_odd_it_looks(cells, word):
    assert cells(f"{word},a\n" + "some plain words,1\n" * 20)[0] == [word, "a"]


def test_a_named_encoding(cells):
    assert cells("text\n你好\n", "gbk", encoding="gbk")[1] == ["你好"]
    for wrong in ("utf-8", "no-such-codec"):
        with pytest.raises(TableError, match="Correct `encoding`"):
            cells("text\n你好\n", "gbk", encoding=wrong)
    with pytest.raises(TableError, match="NUL"):
        cells("a,b\n", "utf-16-le")


def test_workbook_cells(tmp_path):
    row = [7, 7.0, 0.1, "007", dt.time(0, 0, 12, 500000), dt.timedelta(hours=25), "#DIV/0!"]
    path = workbook(tmp_path / "t.xlsx", [[], [None, *row]])
    spelled = ["7", "7", "0.1", "007", "00:00:12.500000", "25:00:00.000000", "#DIV/0!"]
    assert read_grid(path) == [(2, spelled)]


def test_a_formula_with_no_value_is_not_an_empty_cell(tmp_path):
    with pytest.raises(TableError, match="formula in B2"):
        read_grid(workbook(tmp_path / "t.xlsx", [["a", "b"], [1, "=A2+1"]]))


def test_merged_cells_fill_their_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["ann", 1])
    book.active.append([None, 2])
    book.active.merge_cells("A1:A2")
    book.save(tmp_path / "t.xlsx")
    assert read_grid(tmp_path / "t.xlsx")[1].cells == ["ann", "2"]


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [["a"]], [["b"]])
    with pytest.raises(TableError, match=r"several sheets have content \(s0, s1\)"):
        read_grid(path)
    assert read_grid(path, sheet="s1") == [(1, ["b"])]
    with pytest.raises(TableError, match="Did you mean 's1'"):
        read_grid(path, sheet="S1")


def test_parquet(tmp_path):
    columns = {"id": ["007", None], "n": [7.0, None], "x": pa.array([0.1, 2], pa.float32())}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert read_grid(tmp_path / "t.parquet") == [
        (1, ["id", "n", "x"]),
        (2, ["007", "7", "0.1"]),
        (3, ["", "", "2"]),
    ]


@pytest.mark.parametrize(("start", "message"), [(b"PK\x03\x04", "workbook"), (b"PAR1", "Parquet")])
def test_a_cut_off_file(tmp_path, start, message):
    (tmp_path / "t").write_bytes(start + bytes(40))
    with pytest.raises(TableError, match=f"not a readable {message}"):
        read_grid(tmp_path / "t")


def test_size_limit(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(TableError, match="over the limit"):
        read_grid(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["1.234", "-2e-3", "\u22121"], [1.234, -0.002, -1]),
        (["1,234", "0,512"], [1.234, 0.512]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1 234,5", "12,5", "12.5", "1,6E+03"], [1234.5, 12.5, 12.5, 1600]),
    ],
)
def test_numbers(column, expected):
    assert parse_numbers(column, range(len(column)), Path("t")) == expected


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["2", "1,234"], "'1,234' may be 1234 or 1.234"),
        (["2,5", "1.234"], "'1.234' may be 1234 or 1.234"),
        (["2", ""], "a number is missing"),
        *[(["2", cell], f"'{cell}' is not a number") for cell in ("nan", "1e999", "1_0", "1,2,3")],
    ],
)
def test_doubtful_numbers(column, message):
    with pytest.raises(TableError, match=f"line 8: {message}"):
        parse_numbers(column, [7, 8], Path("t"))


def test_every_spelling_of_a_time_is_the_same_float():
    column = ["62.1", "62,1", "1:02.1", "00:01:02,100", "62.1 s", "", "1:00:00"]
    assert parse_seconds(column, range(7), Path("t")) == [62.1] * 5 + [None, 3600]


@pytest.mark.parametrize("cell", ["00:00:12:15", "0:75", "2024-03-14 10:00:00"])
def test_timecodes_and_dates_are_not_times(cell):
    with pytest.raises(TableError, match="not a time"):
        parse_seconds([cell], [2], Path("t"))
