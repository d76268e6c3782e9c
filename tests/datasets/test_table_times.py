import csv
import logging

import pytest

from affectline.datasets.kinds import recognise
from affectline.datasets.table import TableDataset
from affectline.errors import ProjectError


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.WARNING)

    def read(text, **keys):
        (tmp_path / "t.txt").write_text(text, encoding="utf-8")
        return TableDataset(path="t.txt", **keys).read(tmp_path)

    return read


@pytest.fixture
def after_init(tmp_path, read):
    def after_init(text, **keys):
        (tmp_path / "t.txt").write_text(text, encoding="utf-8")
        proposal = recognise(tmp_path / "t.txt")
        return read(text, **proposal.settings, **keys), proposal

    return after_init


def spans(samples):
    return [(sample.start_s, sample.end_s) for sample in samples]


def table(header, *rows):
    return "".join(f"{row}\n".replace("|", "\t") for row in (f"file|{header}", *(f"a.mp4|{r}" for r in rows)))


@pytest.mark.parametrize("name", ["one_clip", "three_clips"])
def test_elans_export(data, name):
    proposal = recognise(data / f"lab-files/tables/08_elan/{name}.txt")
    samples = TableDataset(path=str(proposal.path), **proposal.settings).read(data)
    assert spans(samples) == [(1, 3.5), (5.25, 8), (12, 15.75)]
    assert [sample.label for sample in samples] == ["neutral", "happy", "sad"]
    assert proposal.tasks


ALL_FORMS = "|".join(
    f"{name} - {form}"
    for name in ("Begin Time", "End Time", "Duration")
    for form in ("hh:mm:ss.ms", "ss.msec", "msec", "PAL")
)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Begin Time - msec|End Time - msec|Duration - msec", "61200|63600|2400"),
        ("Begin Time - ss.msec|End Time - ss.msec", "61.2|63.6"),
        ("Begin Time - hh:mm:ss.ms|Duration - hh:mm:ss.ms", "00:01:01.200|00:00:02.400"),
        ("Begin Time - PAL|End Time - PAL", "00:01:01:05|00:01:03:15"),
        (
            ALL_FORMS,
            "00:01:01.200|61.2|61200|00:01:01:05|00:01:03.600|63.6|63600|00:01:03:15|"
            "00:00:02.400|2.4|2400|00:00:02:10",
        ),
        ("start_ms|end_ms", "61200|63600"),
        ("startTimeMs|endTimeMs", "61200|63600"),
        ("Onset (ms)|Offset (ms)", "61200|63600"),
        ("Start [s]|Length in ms", "61,2|2400"),
        ("start|stop", "61200 ms|63600ms"),
        ("onset|duration", "61.2|2.4"),
        ("start_s|duration_s", "61.2|2.4"),
        ("tmin|tmax", "61.2|63.6"),
        ("t_min|t_max", "61.2|63.6"),
        ("Time In|Time Out", "1:01.2|1:03.6"),
        ("clip_start (min)|clip_end (min)", "1.02|1.06"),
        ("Start (sec.ms)|End (s.ms)", "61.2|63.6"),
        ("Start (min:sec)|End (min:sec)", "1:01.2|1:03.6"),
        ("starts|ends", "61.2|63.6"),
        ("start_us|end_us", "61200000|63600000"),
    ],
)
def test_init_finds_spans_in_their_units(after_init, caplog, header, row):
    samples, proposal = after_init(table(header, row))
    assert spans(samples) == [(61.2, 63.6)]
    assert samples[0].id == "a.mp4@61.2-63.6"
    assert "not used" not in caplog.text + "".join(proposal.notes)


def test_elans_times_need_no_mapping_unless_they_are_set_aside(read):
    text = table("Begin Time - msec|End Time - msec", "1000|3500")
    assert spans(read(text, columns={"media": "file"})) == [(1, 3.5)]
    aside = ["Begin Time - msec", "End Time - msec"]
    assert spans(read(text, columns={"media": "file"}, unused_times=aside)) == [(None, None)]


@pytest.mark.parametrize(
    ("header", "row", "rate_hz", "span"),
    [
        ("start_frame|end_frame", "25|75", 25, (1, 3)),
        ("frame_start|frame_end", "25|75", 50, (0.5, 1.5)),
        ("TC In|TC Out", "00:00:01:12|00:00:03:00", 24, (1.5, 3)),
        # Frames 1,800 and 17,982.
        ("start|end", "00:01:00;02|00:10:00;00", 30 / 1.001, (60.06, 599.9994)),
    ],
)
def test_frames_need_a_rate(after_init, header, row, rate_hz, span):
    with pytest.raises(ProjectError, match=r"line 2: .*`frame_rate_hz`"):
        after_init(table(header, row))
    samples, proposal = after_init(table(header, row), frame_rate_hz=rate_hz)
    assert spans(samples) == [span]
    assert "`frame_rate_hz`" in "".join(proposal.notes)


def test_a_unit_can_be_set(after_init):
    assert spans(after_init(table("start|end", "1000|3500"), time_unit="ms")[0]) == [(1, 3.5)]


@pytest.mark.parametrize(
    ("header", "row", "said"),
    [
        ("start_ms|end_ms", "1.000|3.500", r"may be 1000 or 1 ms. Write 1000 or 1\.0000"),
        ("onset|duration", "1|0", "duration '0'"),
        ("Onset (ms)|Duration", "1000|2500", "'Onset \\(ms\\)' states its unit, but 'Duration' does not"),
        ("Start (mm.ss)|End (mm.ss)", "1.05|1.20", "'1.05' .* minutes and seconds. Write 1:05"),
    ],
)
def test_doubtful_times_are_refused(after_init, header, row, said):
    with pytest.raises(ProjectError, match=said):
        after_init(table(header, row))


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("timestamp", "12.5"),
        ("stimulus_onset", "3"),
        ("where", "0:01-0:03"),
        ("Zeit (ms)", "20"),
        ("frame", "4"),
        ("segment", "1.5-2.5"),
        *((header, "1.5") for header in ("from", "started_at", "stime", "tiempo_inicial", "начало")),
    ],
)
def test_an_unused_time_is_named_until_it_is_meant(after_init, caplog, header, cell):
    samples, proposal = after_init(table(header, cell))
    assert samples[0].id == "a.mp4"
    for said in (caplog.text, "".join(proposal.notes)):
        assert f'"{header}" looks like a time, but is not used, so each row is a whole file' in said
    caplog.clear()
    assert after_init(table(header, cell), unused_times=[header])[0] == samples
    assert not caplog.text


def test_columns_that_an_earlier_project_file_left_out_are_named(read, caplog):
    samples = read(table("onset|duration", "1|2"), columns={"media": "file", "start_s": "onset"})
    assert spans(samples) == [(1, None)]
    assert "so each row runs to the end of its file" in caplog.text


def test_a_duration_beside_an_end_stays_a_column_and_is_named_if_it_disagrees(read, caplog):
    text = table("start_s|end_s|duration_s", "1|3|2")
    assert read(text, columns={"media": "file"})[0].extras == {"duration_s": "2"}
    assert not caplog.text
    read(text.replace("\t2", "\t9"), columns={"media": "file"})
    assert '"duration_s" looks like a time' in caplog.text


def test_a_time_that_face_boxes_leave_unused_is_named(read, tmp_path, caplog):
    (tmp_path / "b.csv").write_text("id,person,time_ms,x0,y0,x1,y1\na.mp4,ann,500,0,0,1,1\n")
    read("media\na.mp4\n", boxes="b.csv")
    assert "b.csv: 'time_ms' looks like a time" in caplog.text


def test_other_numbers_are_not_times(after_init, caplog):
    header = "age|from|to|length|valence_min|sample|SCL (µS)|sentiment|time_of_day|times_seen|duration_s"
    samples, _ = after_init(table(header, "31|1|2|12|0.2|4|2.5|1|morning|3|4.5"))
    assert spans(samples) == [(None, None)]
    assert not caplog.text


def test_elans_export_without_a_header_is_told_what_it_needs(after_init):
    with pytest.raises(ProjectError, match=r"line 1: '00:00:01.000' is a value.*Separate column"):
        after_init(
            "mood\t\t00:00:01.000\t1.0\t00:00:03.500\t3.5\thappy\nmood\t\t00:00:05.000\t5.0\t00:00:08.000\t8.0\tsad\n"
        )


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("eda,eda_mark\na.csv,one\na.csv,two\nb.csv,one\n", ["a.csv#one", "a.csv#two", "b.csv"]),
        ("eda,eda_mark,end_s\na.csv,one,5\na.csv,two,5\n", ["a.csv@-5#one", "a.csv@-5#two"]),
        ("eda,eda_mark,end_s\na.csv,one,5\na.csv,two,6\n", ["a.csv@-5", "a.csv@-6"]),
        ("eda,eda_offset_s,start_s\na.csv,0,1\na.csv,60.5,1\n", ["a.csv@1-", "a.csv@1-#+60.5"]),
        ("eda,eda_column\na.csv,left\na.csv,right\n", ["a.csv#left", "a.csv#right"]),
        ("media,eda\nv.mp4,a.csv\nv.mp4,b.csv\n", ["v.mp4#a.csv", "v.mp4#b.csv"]),
    ],
)
def test_default_ids_grow_only_where_they_would_collide(read, text, ids):
    assert [sample.id for sample in read(text)] == ids


def test_rows_that_read_the_same_signal_still_collide(read):
    with pytest.raises(ProjectError, match=r"'a.csv#one\+5' is also on line 2"):
        read("eda,eda_mark,eda_offset_s,label\na.csv,one,5,joy\na.csv,one,5.0,fear\n")


@pytest.mark.parametrize(
    "cell", ["word " * 29_000 + "end", "Well, yes.\n" * 14_000 + "end"], ids=["line", "lines"]
)
def test_a_very_long_cell(read, cell):
    limit = csv.field_size_limit()
    samples = read(f'id,text,label\n1,"{cell}",joy\n2,short,fear\n')
    assert [sample.text for sample in samples] == [cell, "short"]
    assert csv.field_size_limit() == limit < len(cell)


@pytest.mark.parametrize("last", ["9,b,joy\n", '# a note\n9,b",joy\n'])
def test_a_stray_quote_far_from_the_end_is_refused(read, last):
    rows = "".join(f"r{row},some words,joy\n" for row in range(20_000))
    with pytest.raises(ProjectError, match="line 2: a quote"):
        read('id,text,label\n1,"a,fear\n' + rows + last)


def test_init_gets_past_an_unclear_encoding(tmp_path):
    (tmp_path / "t.csv").write_bytes("file,label\nclip_0001.mp4,高兴\nclip_0002.mp4,悲伤\n".encode("gbk"))
    proposal = recognise(tmp_path / "t.csv")
    assert 'Add encoding = "gb18030"' in proposal.notes[0]
    with pytest.raises(ProjectError, match="`encoding`"):
        TableDataset(path="t.csv", **proposal.settings).read(tmp_path)
    for keys in ({"encoding": "gb18030"}, {"language": "zh"}):
        samples = TableDataset(path="t.csv", **proposal.settings, **keys).read(tmp_path)
        assert [sample.label for sample in samples] == ["高兴", "悲伤"]
