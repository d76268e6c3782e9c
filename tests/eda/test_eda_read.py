import numpy as np
import openpyxl
import pytest

from affectline import eda
from affectline.eda.readers import ReadOptions
from affectline.eda.recordings import read_recordings
from affectline.errors import BadInputError
from affectline.formats.tables.numeric_block import read_block

E4_TOP = "1600000000.000000\n4.000000\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, **settings):
        (tmp_path / "signal.csv").write_bytes(text.encode())
        return eda.read(tmp_path / "signal.csv", **settings)

    return read_text


# Each holds 0.5, 1.5 and 2.25 microsiemens at 4 Hz.
UNDERSTOOD = {
    "bare column": ("0.5\n1.5\n2.25\n\n\n", {"rate_hz": 4}),
    "decimal commas": ("0,5\r\n1,5\r\n2,25", {"rate_hz": 4}),
    "doubled line ends": ("0.5\r\r\n1.5\r\r\n2.25\r\r\n", {"rate_hz": 4}),
    "e4": (E4_TOP + "0.5\n1.5\n2.25\n", {}),
    "e4 with its rate stated": (E4_TOP + "0.5\n1.5\n2.25\n", {"rate_hz": 4}),
    "e4 through a spreadsheet": ("1,6E+09\n4\n0,5\n1,5\n2,25\n", {}),
    "e4 with a date": ("2020-09-13 12:26:40\n4.0\n0.5\n1.5\n2.25\n", {}),
    "e4 under a header": ("EDA\n" + E4_TOP + "0.5\n1.5\n2.25\n", {"rate_hz": 4}),
    "among other signals": ("ECG,Gsr,RSP\n9,0.5,7\n9,1.5,\n9,2.25,7\n", {"rate_hz": 4}),
    "seconds": ("time,Skin Conductance\n10,0.5\n10.25,1.5\n10.5,2.25\n", {}),
    "milliseconds": ("Time [ms];EDA (\u00b5S)\n0;0,5\n250;1,5\n500;2,25\n", {}),
    "unix milliseconds": ("timestamp_ms,eda\n1600000000000,.5\n1600000000250,1.5\n1600000000500,2.25\n", {}),
    "times without a unit": ("time,eda\n0,0.5\n250,1.5\n500,2.25\n", {"rate_hz": 4}),
    "row numbers as time": ("t,eda\n0,0.5\n1,1.5\n2,2.25\n", {"rate_hz": 4}),
    "clock times": ("time,eda\n0:59.75,0.5\n1:00,1.5\n1:00.25,2.25\n", {}),
    "dates": ("time,eda\n" + ("2020-01-01T10:00:00.{},{}\n" * 3).format(0, 0.5, 25, 1.5, 5, 2.25), {}),
    "title and units": ("Study 4\n\nTime,EDA\nms,nS\n0,500\n250,1500\n500,2250\n", {}),
    "unit given twice": ("Time (ms),EDA\nms,uS\n0,0.5\n250,1.5\n500,2.25\n", {}),
    "empty line between times": ("time,eda\n0,0.5\n\n0.25,1.5\n0.5,2.25\n", {}),
    "one person": ("time,eda,subject,note\n0,0.5,07,go\n0.25,1.5,07,\n0.5,2.25,,\n", {}),
    "one person, named once": ("time,eda,participant\n0,0.5,P7\n0.25,1.5,\n0.5,2.25,\n", {}),
    "index column": (",time,eda\n0,0,0.5\n1,0.25,1.5\n2,0.5,2.25\n", {}),
    "named by column": ("time,eda,left\n0,9,0.5\n0.25,9,1.5\n0.5,9,2.25\n", {"column": "Left"}),
    "unix milliseconds by their size": ("time,eda\n1.6e12,.5\n1600000000250,1.5\n1600000000500,2.25\n", {}),
    "day first": ("time;eda\n" + ("01.02.2020 10:00:00,{};{}\n" * 3).format(0, 0.5, 25, 1.5, 5, 2.25), {}),
    "spreadsheet dates": ("time,eda\n45356.5,0.5\n45356.50000289,1.5\n45356.50000579,2.25\n", {}),
    "rows of separators": ("time,eda\n0,0.5\n,\n0.25,1.5\n0.5,2.25\n,\n", {}),
    "date above the header": ("2020-01-01\ntime,eda\n0,0.5\n0.25,1.5\n0.5,2.25\n", {}),
    "raw beside derived": ("EDA_Raw,EDA_Clean,EDA_Tonic\n0.5,9,9\n1.5,9,9\n2.25,9,9\n", {"rate_hz": 4}),
    "a unit for a name": ("s,\u00b5S\n0,0.5\n0.25,1.5\n0.5,2.25\n", {}),
    "stated unit": ("500\n1500\n2250\n", {"rate_hz": 4, "unit": "nS"}),
    "mistaken unit": ("EDA (uV)\n0.5\n1.5\n2.25\n", {"rate_hz": 4, "unit": "\u00b5S"}),
    "second of a name": ("eda,eda\n9,0.5\n9,1.5\n9,2.25\n", {"rate_hz": 4, "column": "eda#2"}),
    "repeated time": ("time,eda\n0,0.5\n.25,1\n.25,2\n.5,2.25\n", {}),
    "one listener": ("time(s),101,102\n0,9,0.5\n0.25,,1.5\n0.5,9,2.25\n", {"column": "102"}),
}


@pytest.mark.parametrize("case", UNDERSTOOD)
def test_each_layout_gives_the_same_recording(read, case):
    text, settings = UNDERSTOOD[case]
    (recording,) = read(text, **settings)
    assert recording.microsiemens.dtype == np.float64
    assert (recording.microsiemens.tolist(), recording.rate_hz) == ([0.5, 1.5, 2.25], 4)


REFUSED = {
    "no rate": ("0.5\n1.5\n", {}, "eda_rate_hz"),
    "no rate under a header": ("eda\n0.5\n1.5\n", {}, "eda_rate_hz"),
    "thousands or decimals": ("time (ms);EDA\n0;2,137\n250;2,141\n", {}, r"2137 or 2.137.*'EDA \(uS\)'"),
    "2 or 2000 Hz": ("time,eda\n0,1\n0.5,2\n1,3\n", {}, "no unit.*eda_rate_hz"),
    "1.024 or 1024 Hz": ("timestamp,eda\n0,1\n0.9766,2\n1.9531,3\n", {}, "no unit.*eda_rate_hz"),
    "seconds or milliseconds": ("time,eda\n0,1\n20,2\n40,3\n", {}, "no unit.*eda_rate_hz"),
    "rate against times": ("time,eda\n0,1\n0.5,2\n1,3\n", {"rate_hz": 4}, "2 or 2000 Hz, not the stated 4"),
    "rate against e4": (E4_TOP + "0.5\n1.5\n", {"rate_hz": 8}, "4 Hz, not the stated 8 Hz"),
    "e4 without samples": (E4_TOP, {"rate_hz": 4}, "samples do not follow"),
    "e4 without its rate": ("1600000000\n0.5\n1.5\n", {"rate_hz": 4}, "line 1"),
    "two e4 files joined": (E4_TOP + "0.5\n" + E4_TOP + "1.5\n", {}, "line 4.*another recording"),
    "e4 pulse": ("1600000000\n64\n0.5\n1.5\n", {}, "blood volume"),
    "e4 temperature": (E4_TOP + "33.41\n33.43\n", {}, "temperature"),
    "empty line": ("0.5\n1.5\n\n2.5\n", {"rate_hz": 4}, "line 3: the line is empty"),
    "word": ("0.5\n1.5\noff\n2.5\n", {"rate_hz": 4}, "line 3: 'off'"),
    "blank time": ("time,eda\n0,1\n,1\n.5,1\n", {}, "line 3: 'time' has no time"),
    "unknown channels": ("time,ecg,ch2\n0,1,2\n.5,1,2\n", {}, "'ecg', 'ch2'.*eda_column"),
    "one unknown channel": ("time,value\n0,1\n.5,1\n", {}, "eda_column"),
    "a derived channel": ("time,EDA_Phasic\n0,1\n.5,1\n", {}, "eda_column"),
    "two channels": ("eda,GSR\n1,2\n1,2\n", {"rate_hz": 4}, "'eda' and 'GSR'.*eda_column"),
    "misspelt column": ("left,right\n1,2\n", {"rate_hz": 4, "column": "lft"}, "Did you mean 'left'"),
    "column without a header": ("1.5\n2.5\n", {"rate_hz": 4, "column": "eda"}, "no header"),
    "columns without a header": ("0.0,1.5\n0.25,1.5\n", {"rate_hz": 4}, "no header"),
    "unquoted decimal commas": ("ecg,eda\n1,0,5\n1,1,5\n", {"rate_hz": 4}, "line 2.*without a heading"),
    "unnamed listener": ("time,,102\n0,1,2\n.5,1,2\n", {}, "line 2.*without a heading"),
    "volts below the header": ("t,EDA\ns,mV\n0,1\n.5,2\n", {"column": "EDA"}, "not a conductance"),
    "volts alone below the header": ("EDA\nmV\n1\n2\n", {"rate_hz": 4}, "'mv'.*eda_unit"),
    "counts": ("EDA\n512\n515\n", {"rate_hz": 4}, "raw counts"),
    "siemens": ("0.0000021\n0.0000022\n", {"rate_hz": 4}, "another unit"),
    "resistance without a unit": ("Skin resistance\n40\n41\n", {"rate_hz": 4}, "no unit.*eda_unit"),
    "unit against the header": ("EDA (uS)\n4\n5\n", {"rate_hz": 4, "unit": "kohm"}, "in uS, not the stated"),
    "two units": ("t,EDA (uS)\ns,nS\n0,1\n.5,2\n", {}, "'us or ns'"),
    "time goes back": ("time,eda\n" + "0,1\n.25,1\n.5,1\n.75,1\n" * 2, {}, "line 6: the time goes back"),
    "time leaps by years": ("time,eda\n0,1\n.25,1\n.5,1\n1e9,1\n", {}, "line 5: the time leaps"),
    "day or month": ("time,eda\n01/02/24 23:59:59,1\n02/02/24 00:00:00,1\n", {}, "line 3.*ambiguous"),
    "only gaps": ("time,eda\n0,\n.5,nan\n", {}, "no samples"),
    "infinite": ("time,eda\n0,1\n.5,1e999\n", {}, "line 3: '1e999' is not a number"),
    "empty": ("", {"rate_hz": 4}, "no samples"),
    "header alone": ("time,eda\n", {}, "no samples"),
    "binary": ("\0\1\2\3\0\0\7" * 9, {}, "no device's format"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_doubtful_files_are_refused_with_the_cause(read, case):
    text, settings, cause = REFUSED[case]
    with pytest.raises(BadInputError, match=cause):
        read(text, **settings)


def test_a_wide_table_gives_a_recording_for_each_listener(read):
    recordings = read("time(s),100901,200902\n0.0,4.1,-9.5\n0.02,4.2,-9.6\n0.04,4.3,\n")
    assert [(r.name, r.rate_hz, r.microsiemens.tolist()) for r in recordings] == [
        ("100901", 50, [4.1, 4.2, 4.3]),
        ("200902", 50, [-9.5, -9.6]),
    ]


@pytest.mark.parametrize(("rate_hz", "start_s"), [(128, 0), (51.2, 3), (32, 1.6e9), (512, 0)])
def test_times_rounded_to_milliseconds_give_the_true_rate(read, rate_hz, start_s):
    rows = "".join(f"{start_s + i / rate_hz:.3f},1.5\n" for i in range(3001))
    assert read("time,eda\n" + rows)[0].rate_hz == rate_hz


@pytest.mark.parametrize(
    ("header", "scale", "settings"),
    [
        ("GSR (k\u2126)", 1, {}),
        ("Skin Resistance [Ohms]", 1000, {}),
        ("eda_MOhm", 0.001, {}),
        ("resistance", 1, {"unit": "k ohm"}),
    ],
)
def test_resistance_becomes_conductance(read, header, scale, settings):
    rows = "".join(f"{kohm * scale}\n" for kohm in (400, -1, 0, 250))
    (recording,) = read(f"{header}\n{rows}", rate_hz=4, **settings)
    np.testing.assert_allclose(recording.microsiemens, [2.5, np.nan, np.nan, 4])


@pytest.mark.parametrize(
    "text",
    [
        "ecg,eda\n1,1\n1,\n1,3\n1,4\n1,5\n1,\n",
        "1\nNaN\n3\n4\n5\n",
        "time;eda\n0;1\n0,25;n/a\n0,5;3\n0,75;4\n1;5\n",
        "time,eda\n0,1\n.5,3\n.75,4\n1,5\n",
    ],
)
def test_a_gap_keeps_later_samples_in_their_place(read, text):
    np.testing.assert_equal(read(text, rate_hz=4)[0].microsiemens, [1, np.nan, 3, 4, 5])


def timed(times_s, values):
    rows = zip(times_s, values, strict=True)
    return "time (s),eda\n" + "".join(f"{time_s:.3f},{value}\n" for time_s, value in rows)


@pytest.mark.parametrize("rate_hz", [4, 51.2, 128])
def test_lost_rows_leave_gaps_of_their_own_length(read, rate_hz):
    kept = np.random.default_rng(0).random(6000) > 0.05
    kept[2000:3000], kept[[0, -1]] = False, True
    values = 1 + np.arange(6000) / 1000
    (recording,) = read(timed(np.flatnonzero(kept) / rate_hz, values[kept]))
    assert recording.rate_hz == rate_hz
    np.testing.assert_equal(recording.microsiemens, np.where(kept, values, np.nan))


@pytest.mark.parametrize(
    "stamp",
    [
        lambda times_s: np.sort(times_s + np.random.default_rng(0).uniform(0, 0.04, len(times_s))),
        lambda times_s: np.floor(times_s),
        lambda times_s: np.ceil(times_s * 10) / 10,
    ],
    ids=["jitter", "whole seconds", "packets"],
)
def test_rough_times_of_even_samples_leave_the_values_as_they_are(read, stamp):
    ticks = np.r_[0:3200, 3840:6400]
    values = np.full(6400, np.nan)
    values[ticks] = 1 + ticks / 1000
    (recording,) = read(timed(stamp(ticks / 64), values[ticks]))
    assert recording.rate_hz == 64
    np.testing.assert_equal(recording.microsiemens, values)


def test_a_rate_that_changes_keeps_every_value_at_its_time(read):
    times_s = np.r_[np.arange(200) * 0.25, 50 + np.arange(200) * 0.1, 80 + np.arange(50) * 0.1]
    (recording,) = read(timed(times_s, 1 + times_s / 10))
    grid_s = np.arange(len(recording.microsiemens)) / recording.rate_hz
    paused = (grid_s > 69.9) & (grid_s < 80)
    assert grid_s[-1] == pytest.approx(times_s[-1], abs=0.2)
    np.testing.assert_allclose(recording.microsiemens, np.where(paused, np.nan, 1 + grid_s / 10))


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_path_for_plain_numbers_agrees_with_the_general_one(read, monkeypatch, seed):
    random = np.random.default_rng(seed)
    separator, end = random.choice([",", ";", "\t"]), random.choice(["\n", "\r\n"])
    trailing, spelling = random.choice([separator, ""]), random.choice(["{:.3f}", "{:.6e}", "{}"])
    rows = [["Study 4"], [], ["time", "ecg", "eda"], ["s", "mV", "uS"]][random.choice([0, 2]) :]
    for at, value in enumerate(random.uniform(-1, 20, 50)):
        rows.append([f"{at / 8}", "-1", spelling.format(value) if random.random() > 0.1 else ""])
    text = "".join(separator.join(row) + trailing + end for row in rows)
    assert read_block(text.encode())
    (quick,) = read(text)
    monkeypatch.setattr("affectline.eda.signal_table.read_block", lambda content: None)
    (general,) = read(text)
    np.testing.assert_equal((quick.microsiemens, quick.rate_hz), (general.microsiemens, 8))


def test_a_workbook_is_read_like_text(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Session 1"], [], ["Time (ms)", "GSR (k\u2126)"], [0, 400], [250, 250], [500, 200]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "signal.xlsx")
    (recording,) = eda.read(tmp_path / "signal.xlsx")
    assert (recording.microsiemens.tolist(), recording.rate_hz) == ([2.5, 4, 5], 4)


@pytest.mark.parametrize("content", [b"0.5\n1.5\n", b"1.5\nx\n", b"\0\1\0\0\2\3\4", b"PK\3\4"])
def test_only_the_public_reader_names_the_file(tmp_path, content):
    path = tmp_path / "participant7.csv"
    path.write_bytes(content)
    with pytest.raises(BadInputError) as inner:
        read_recordings([path], ReadOptions())
    with pytest.raises(BadInputError) as public:
        eda.read(str(path))
    assert "participant7" not in str(inner.value)
    assert str(public.value) == f"{path}: {inner.value}"


def test_faults_that_are_not_in_the_content_are_not_bad_input(tmp_path, read):
    with pytest.raises(FileNotFoundError):
        eda.read(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="rate_hz"):
        read("0.5\n1.5\n", rate_hz=0)
    with pytest.raises(ValueError, match="not a unit"):
        read("0.5\n1.5\n", unit="volts")


@pytest.mark.parametrize(
    "text",
    [
        "time (ms);EDA (uS)\n0;2,137\n250;12,500\n",
        "time (s);EDA\n0,000;2,137\n0,250;12,500\n",
        "EDA (uS)\n2,137\n12,500\n",
        "a.acq\n250 msec/sample\n1 channels\nEDA\nmicrosiemens\nCH2\t\n2,137\t\n12,500\t\n",
    ],
)
def test_three_digits_after_a_comma_are_decimals_by_their_unit_or_by_another_column(read, text):
    (recording,) = read(text, rate_hz=4)
    assert recording.microsiemens.tolist() == [2.137, 12.5]


@pytest.mark.parametrize("people", [("1", "2"), ("ann", "bo")])
def test_a_long_table_of_several_people_is_not_one_recording(read, people):
    rows = "".join(f"{person},{at / 4},2.5\n" for at in range(40) for person in people)
    with pytest.raises(BadInputError, match="line 3: 'Subject ID' changes"):
        read("Subject ID,time,EDA\n" + rows)


@pytest.mark.parametrize(("rate_hz", "tick_s", "length_s"), [(4, 60, 300), (51.2, 1, 30), (128, 1, 5)])
@pytest.mark.parametrize("phase", [0, 0.3, 0.77])
def test_times_that_are_cut_to_the_second_or_minute_give_the_true_rate(
    read, rate_hz, tick_s, length_s, phase
):
    ticks = np.floor(np.arange(round(rate_hz * length_s)) / rate_hz / tick_s + phase + 1e-9)
    (recording,) = read("time (s),EDA\n" + "".join(f"{tick * tick_s},2.5\n" for tick in ticks))
    assert (recording.rate_hz, len(recording.microsiemens)) == (rate_hz, len(ticks))
