import csv
import gzip
import json
import shutil
import zipfile

import edfio
import fastavro
import numpy as np
import pytest

from affectline import eda
from affectline.datasets.recordings import RecordingsDataset
from affectline.errors import BadInputError
from affectline.features.eda import EdaExtractor
from generated_devices import write_avro, write_bids, write_e4


def e4(path):
    if path.suffix == ".zip":
        return np.loadtxt(zipfile.ZipFile(path).read("EDA.csv").splitlines())[2:]
    return np.loadtxt(path)[2:]


def avro(path):
    with path.open("rb") as file:
        return next(fastavro.reader(file))["rawData"]["eda"]["values"]


def shimmer(path):
    """From the resistance, which the reader does not use."""
    rows = list(csv.reader(path.read_text().splitlines(), delimiter=";"))
    return [1000 / float(row[11]) for row in rows[3:]]


def neurokit(path):
    return np.genfromtxt(path, delimiter=",", names=True)["EDA"]


def counts(volts, volts_per_microsiemens, bits):
    return lambda path: np.loadtxt(path, ndmin=2)[:, -1] / 2**bits * volts / volts_per_microsiemens


def edf(path):
    """Records of 100 samples and 57 of annotations; 0 to 32767 stands for -1.5 to 1.5."""
    return np.fromfile(path, "<i2", offset=768).reshape(29, 157)[:, :100].ravel() / 32767 * 3 - 1.5


# file -> its samples by other means, its rate, and the settings without which it is refused
EXPORTS = {
    "empatica-e4/flirt/EDA.csv": (e4, 4, {}),
    "empatica-e4/devicely/EDA.csv": (e4, 4, {}),
    "empatica-e4/1635148245_A00204.zip": (e4, 4, {}),
    "embraceplus/test_data.avro": (avro, 4, {}),
    "shimmer/read_test_data.csv": (shimmer, pytest.approx(51.2, abs=0.15), {}),
    "opensignals/eda_hot_surface.txt": (counts(3.3, 0.132, 10), 1000, {}),
    "opensignals/eda_slow_signal.txt": (counts(3, 0.12, 16), 100, {}),
    "edf/eda_slow_signal.edf": (edf, 100, {}),
    "biosppy/eda.txt": (counts(3, 0.12, 12), 1000, {"device": "biosignalsplux"}),
    "neurokit/bio_eventrelated_100hz.csv": (neurokit, 100, {"rate_hz": 100}),
    "neurokit/bio_resting_8min_100hz.csv": (neurokit, 100, {"rate_hz": 100}),
}
ACQ = ("biopac/physio-5.0.1.acq", "biopac/physio-5.0.1-c.acq", "biopac/physio-3.8.1-c.acq")


@pytest.fixture
def devices(data):
    return data / "eda-devices"


@pytest.mark.parametrize("name", EXPORTS)
def test_real_exports_give_microsiemens_or_name_the_missing_setting(devices, name):
    expected, rate_hz, settings = EXPORTS[name]
    for setting in settings:
        with pytest.raises(BadInputError, match=f"Set `{setting}`"):
            eda.read(devices / name)
    (recording,) = eda.read(devices / name, **settings)
    assert recording.rate_hz == rate_hz
    np.testing.assert_allclose(recording.microsiemens, expected(devices / name), rtol=1e-9, atol=1e-12)


def test_every_other_real_file_is_refused(devices):
    names = {path.relative_to(devices).as_posix() for path in devices.rglob("*.*")}
    assert names >= {*EXPORTS, *ACQ}
    for name in names - {*EXPORTS, *ACQ}:
        with pytest.raises(BadInputError):
            eda.read(devices / name, rate_hz=4)


@pytest.mark.parametrize("name", ACQ)
def test_biopac_gives_the_measured_channel_and_its_marks(devices, name):
    (recording,) = eda.read(devices / name)
    assert (recording.name, recording.rate_hz, len(recording.microsiemens)) == ("EDA - GSR100C", 2000, 123787)
    # The amplifier's 16 bits span 100 microsiemens, and the counts lie between 2213 and 2738.
    assert recording.range_microsiemens == pytest.approx((-50, 50), abs=0.02)
    intact = recording.microsiemens[:123392]
    assert (intact.min(), intact.max()) == pytest.approx(np.array([2213, 2738]) / 655.36 + 0.01068, abs=1e-4)
    marks = dict(recording.marks)
    assert (marks["Segment 1"], marks["Breathe In"], marks["Deep Breath 3"]) == (0, 4.309, 36.766)


def test_the_feature_takes_every_sound_export_and_names_the_fault_of_the_others(devices):
    extractor = EdaExtractor()
    decode, excerpts, faults = extractor.load(None, "cpu").decode, {}, {}
    for sample in RecordingsDataset(path=".", eda_rate_hz=100, eda_device="biosignalsplux").read(devices):
        try:
            excerpts[sample.id] = decode(extractor.source(sample))
        except BadInputError as error:
            faults[sample.id] = str(error)
    assert {*excerpts, *faults} == {*EXPORTS, *ACQ}
    assert "saturated" in faults.pop("edf/eda_slow_signal.edf")
    assert "contact loss" in faults.pop("empatica-e4/devicely/EDA.csv")
    assert all("too short" in cause and "shimmer" in name for name, cause in faults.items())
    # The oldest copy of the BIOPAC recording ends in 0.2 s of noise between -50 and 50 microsiemens.
    np.testing.assert_allclose(excerpts[ACQ[2]].recording.signal, excerpts[ACQ[0]].recording.signal, atol=0.1)


def test_biopac_channels_of_other_quantities_are_refused(devices):
    with pytest.raises(BadInputError, match="'volts', which is not a conductance"):
        eda.read(devices / ACQ[0], column="RESP - RSP100C")


def test_real_marks_ranges_and_a_stated_rate(devices):
    (zipped,) = eda.read(devices / "empatica-e4/1635148245_A00204.zip")
    assert (len(zipped.marks), zipped.marks[0]) == (10, ("1", 26.3))
    (saturated,) = eda.read(devices / "edf/eda_slow_signal.edf")
    assert (saturated.microsiemens == saturated.range_microsiemens[1]).sum() == 2820
    assert eda.read(devices / "shimmer/read_test_data.csv", rate_hz=51.2)[0].rate_hz == 51.2


@pytest.mark.parametrize("share", [0.002, 0.5, 0.97])
@pytest.mark.parametrize("name", [*ACQ, *(n for n in EXPORTS if n.endswith((".zip", ".avro", ".edf")))])
def test_a_file_that_is_cut_short_is_refused_unless_its_eda_is_whole(devices, tmp_path, name, share):
    content = (devices / name).read_bytes()
    (path := tmp_path / "participant7").write_bytes(content[: int(len(content) * share)])
    try:
        (recording,) = eda.read(path)
    except BadInputError as error:
        # Only `read` adds the name.
        assert str(error).count("participant7") == 1
    else:
        np.testing.assert_equal(recording.microsiemens, eda.read(devices / name)[0].microsiemens)


def test_an_e4_session_is_the_same_as_a_file_a_folder_or_a_zip(tmp_path):
    path = write_e4(tmp_path / "p1", [0.5, 1.5, 2.25], tags_s=[0.25, 0.6])
    zipped = shutil.make_archive(tmp_path / "session", "zip", tmp_path, "p1")
    for form in (path, path.parent, zipped):
        (recording,) = eda.read(form)
        assert (recording.microsiemens.tolist(), recording.rate_hz) == ([0.5, 1.5, 2.25], 4)
        assert recording.marks == (("1", 0.25), ("2", 0.6))


def test_a_zip_of_several_sessions_or_none_is_refused(tmp_path):
    for name in ("p1", "p2"):
        write_e4(tmp_path / "all" / name, [0.5, 1.5])
    with pytest.raises(BadInputError, match="2 sessions"):
        eda.read(shutil.make_archive(tmp_path / "both", "zip", tmp_path / "all"))
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("HR.csv", "1\n")
    with pytest.raises(BadInputError, match=r"no EDA\.csv"):
        eda.read(tmp_path / "other.zip")


def test_avro_files_join_by_their_times(tmp_path):
    write_avro(tmp_path / "day2/a.avro", 30.01, [3] * 40, tags_s=[35])
    write_avro(tmp_path / "day1/z.avro", 0, [1] * 40, rate_hz=3.99997, tags_s=[2])
    write_avro(tmp_path / "day1/b.avro", 10, [2] * 40)
    write_avro(tmp_path / "day1/b (1).avro", 10, [2] * 40)
    write_avro(tmp_path / "day1/empty.avro", -1.6e9, [], rate_hz=0)
    (recording,) = eda.read(tmp_path)
    np.testing.assert_equal(recording.microsiemens, np.repeat([1, 2, np.nan, 3], 40))
    assert (recording.rate_hz, recording.marks) == (4, (("1", 2), ("2", 35)))
    with pytest.raises(BadInputError, match="no EDA samples"):
        eda.read(tmp_path / "day1/empty.avro")
    write_avro(tmp_path / "other.avro", 40, [1] * 40, serial="B")
    with pytest.raises(BadInputError, match="several devices"):
        eda.read(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        '"sep=\t"\r\nS1_TimestampSync_Unix_CAL\tS1_GSR_Skin_Resistance_CAL\t\r\nms\tkOhms\t\r\n'
        "1.6E12\t400\t\r\n1.60000000025E12\t250\t\r\n1.6000000005E12\t200\t\r\n",
        '"sep=,"\nLeft_Timestamp_FormattedUnix_CAL,Left_GSR_Range_CAL,Left_GSR_Skin_Conductance_CAL,\n'
        "yyyy/mm/dd hh:mm:ss.000,no_units,uS,\n"
        "2020/07/28 23:59:59.750,2,2.5,\n2020/07/29 00:00:00.000,2,4,\n2020/07/29 00:00:00.250,2,5,\n",
        "a.acq\r\n250 msec/sample\r\n2 channels\r\nEDA filtered\r\nmicrosiemens\r\nEDA100C\r\n\xb5S\r\n"
        "min,CH1,CH8,\r\n,3 samples,3 samples,\r\n0,9,2.5,\r\n0.004,9,4,\r\n0.008,9,5,\r\n",
        "a.acq\nRecording on: 2025-02-21 11:05:38.634\n250 msec/sample\n2 channels\nECG\nmV\nGSR\numho\n"
        "CH1\tCH2\t\n3\t3\t\n9\t2.5\t\n9\t4\t\n9\t5\t\n",
        "a.acq\n250 msec/sample\n1 channels\nEDA\nmicrosiemens\nsec\tCH2\t\n0\t2,5\t\n0,25\t4\t\n0,5\t5\t\n",
        "a.acq\n125 msec/sample\n2 channels\nECG\nmV\nEDA\nuS\nsec,CH1,CH2,\n,6 samples,3 samples,\n"
        "0,9,2.5,\n.125,9,,\n.25,9,4,\n.375,9,,\n.5,9,5,\n.625,9,,\n",
        "# Simple Text Format\n# Sampling Rate (Hz):= 4.00\n# Units:= uS\n# Labels:= ECG\tEDA\n"
        "9\t2.5\n9\t4\n9\t5\n",
    ],
    ids=[
        "shimmer resistance",
        "shimmer dates",
        "biopac",
        "biopac tabs",
        "biopac commas",
        "slower",
        "biosppy",
    ],
)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_text_exports(tmp_path, text, encoding):
    (tmp_path / "export").write_bytes(text.encode(encoding))
    (recording,) = eda.read(tmp_path / "export")
    assert (recording.microsiemens.tolist(), recording.rate_hz) == ([2.5, 4, 5], 4)


def opensignals(path, rows, *changes):
    usual = {"device": "bitalino", "sampling rate": 100, "sensor": ["EDA"], "label": ["A1"]}
    usual |= {"column": ["nSeq", "A1"], "resolution": [4, 10]}
    header = json.dumps({f"00:{nth}": usual | change for nth, change in enumerate(changes or [{}])})
    body = "".join("".join(f"{cell}\t" for cell in row) + "\n" for row in rows)
    path.write_text(f"# OpenSignals Text File Format\n# {header}\n# EndOfHeader\n{body}")
    return path


def test_opensignals_converts_by_device_and_notices_lost_frames(tmp_path):
    path = opensignals(tmp_path / "a.txt", [(14, 512), (15, 768), (0, 512), (2, 768)])
    np.testing.assert_allclose(eda.read(path)[0].microsiemens, [2, 4, 2, np.nan, 4])
    (revolution,) = eda.read(path, device="bitalino_rev")
    np.testing.assert_allclose(revolution.microsiemens, [12.5, 18.75, 12.5, np.nan, 18.75])
    assert revolution.range_microsiemens == pytest.approx((0, 25 * 1023 / 1024))


def test_opensignals_fractions_are_not_counts(tmp_path):
    path = opensignals(tmp_path / "a.txt", [(0, 2.5), (1, 4)])
    with pytest.raises(BadInputError, match="eda_unit"):
        eda.read(path)
    assert eda.read(path, unit="uS")[0].microsiemens.tolist() == [2.5, 4]


def test_opensignals_asks_for_what_its_header_leaves_open(tmp_path):
    rows = [(0, 1, 0, 512), (1, 1, 1, 768)]
    path = opensignals(tmp_path / "a.txt", rows, {"sensor": ["ECG"]}, {"sensor": ["RAW"], "device": "new"})
    with pytest.raises(BadInputError, match="eda_column"):
        eda.read(path)
    with pytest.raises(BadInputError, match=r"'new'.*eda_device"):
        eda.read(path, column="A1#2")
    assert eda.read(path, column="A1#2", device="bitalino")[0].microsiemens.tolist() == [2, 4]


@pytest.mark.parametrize(("kind", "signal"), [(edfio.Edf, edfio.EdfSignal), (edfio.Bdf, edfio.BdfSignal)])
def test_edf_channels_have_their_own_rate_and_unit(tmp_path, kind, signal):
    signals = [
        signal(np.arange(32.0), 16, label="EEG Fz", physical_dimension="uV"),
        signal(np.arange(8) * 1000.0, 4, label="GSR1", physical_dimension="nS", physical_range=(0, 25000)),
    ]
    kind(signals, annotations=[edfio.EdfAnnotation(1.5, None, "Film")]).write(tmp_path / "a")
    (recording,) = eda.read(tmp_path / "a")
    np.testing.assert_allclose(recording.microsiemens, np.arange(8), atol=1e-3)
    assert (recording.rate_hz, recording.range_microsiemens) == (4, (0, 25))
    assert recording.marks == (("Film", 1.5),)


def test_a_discontinuous_edf_is_not_read_as_if_it_had_no_pause(tmp_path):
    signals = [edfio.EdfSignal(np.arange(8.0), 4, label="EDA", physical_dimension="uS")]
    content = edfio.Edf(signals, annotations=[]).to_bytes()
    (tmp_path / "a").write_bytes(content.replace(b"EDF+C", b"EDF+D").replace(b"+1\x14\x14", b"+7\x14\x14"))
    with pytest.raises(BadInputError, match="discontinuous"):
        eda.read(tmp_path / "a")


def test_bids_sidecars_are_inherited_and_overridden(tmp_path):
    top = tmp_path / "study"
    path = write_bids(top, [500, "n/a", 2250], SamplingFrequency=100, StartTime=0, GSR={"Units": "nS"})
    path.with_name("sub-01_task-film_physio.json").write_text('{"SamplingFrequency": 4, "StartTime": -2.5}')
    for stranger in (path.with_name("sub-01_task-rest_physio.json"), tmp_path / "physio.json"):
        stranger.write_text("not for this file")
    (recording,) = eda.read(path)
    np.testing.assert_equal(recording.microsiemens, [0.5, np.nan, 2.25])
    assert (recording.rate_hz, recording.marks) == (4, (("StartTime", 2.5),))


@pytest.mark.parametrize(
    ("sidecar", "cause"),
    [
        ("{", "JSON sidecar"),
        ('{"SamplingFrequency": 4}', '"Columns"'),
        ('{"Columns": ["a", "eda"]}', "eda_rate_hz"),
        ('{"Columns": ["eda"], "SamplingFrequency": 4}', "2 columns"),
        (None, "JSON sidecar"),
    ],
)
def test_faults_in_bids_sidecars(tmp_path, sidecar, cause):
    path = write_bids(tmp_path, [1, 2])
    (tmp_path / "task-film_physio.json").unlink()
    if sidecar:
        (tmp_path / "task-film_physio.json").write_text(sidecar)
    with pytest.raises(BadInputError, match=cause):
        eda.read(path)


def test_a_gzipped_table_is_read_up_to_the_limit(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"eda\n" + b"1.5\n" * 100))
    assert len(eda.read(path, rate_hz=4)[0].microsiemens) == 100
    monkeypatch.setattr("affectline.eda.readers.MAX_BYTES", 100)
    with pytest.raises(BadInputError, match="over the limit"):
        eda.read(path, rate_hz=4)
