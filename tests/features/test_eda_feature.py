import pickle
from concurrent.futures import ThreadPoolExecutor

import edfio
import numpy as np
import pytest
from pydantic import ValidationError

from affectline import eda
from affectline.eda import preprocessing, responses
from affectline.eda.preprocessing import RecordingSpan
from affectline.eda.resampling import downsample
from affectline.errors import BadInputError
from affectline.features import eda as feature
from affectline.features.eda import EdaExtractor
from affectline.features.eda_sources import eda_source
from affectline.samples import Sample
from affectline.store.keys import digest
from generated_devices import write_e4
from generated_listeners import conductance

ONSETS_S = (7, 21, 38)


def planted(rate_hz=4, seconds=60, onsets_s=ONSETS_S, sizes=(0.3, 1, 0.1)):
    """Responses that rise by `sizes` microsiemens, on a slope, with a little noise."""
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    # cvxEDA's own responses begin half a sample before their driver.
    since_s = np.maximum(time_s[:, None] - onsets_s - 0.5 / rate_hz, 0)
    shapes = (np.exp(-since_s / 2) - np.exp(-since_s / 0.7)) / 0.3693
    return 5 + 0.002 * time_s + shapes @ sizes + np.random.default_rng(0).normal(0, 0.001, len(time_s))


@pytest.fixture
def extract(monkeypatch):
    """The feature of a span of a signal, past the reading of files."""
    monkeypatch.setattr(feature, "locate", lambda located: located)

    def extract(signal, rate_hz=4, span=(0, None), device_range=None, **settings):
        encoder = EdaExtractor(**settings).load(None, "cpu")
        recording = eda.Recording(signal, rate_hz, "EDA", device_range)
        (row,) = encoder.encode([encoder.decode(RecordingSpan(recording, *span))])
        if isinstance(row, Exception):
            raise row
        return row

    return extract


def z_score(values):
    return (values - values.mean()) / values.std()


def test_a_sound_recording_has_no_flags_and_can_be_put_back_in_microsiemens(extract):
    row = extract(signal := planted())
    assert row["flags"].tolist() == []
    fitted = (row["phasic"] + row["tonic"]) * row["std_microsiemens"] + row["mean_microsiemens"]
    assert np.abs(fitted - signal).mean() < 0.005
    assert row["residual_rms"] == pytest.approx((fitted - signal).std() / signal.std(), rel=0.01)
    assert 0 < row["duality_gap"] < 1e-8 and 5 < row["iterations"] < 40


@pytest.mark.parametrize(
    "setting", [{"tau0_s": 4}, {"tau1_s": 0.3}, {"knot_spacing_s": 3}, {"alpha": 0.05}, {"gamma": 5}], ids=str
)
def test_each_cvxeda_setting_reaches_the_solver(extract, setting):
    signal = conductance(np.random.default_rng(0), 60, 4)
    phasic = extract(signal, **setting)["phasic"]
    np.testing.assert_allclose(phasic, eda.decompose(z_score(signal), 4, **setting).phasic, atol=1e-5)
    assert np.abs(phasic - extract(signal)["phasic"]).max() > 0.01


def test_every_setting_is_part_of_the_fingerprint():
    changed = [EdaExtractor(**{name: info.default + 1}) for name, info in EdaExtractor.model_fields.items()]
    assert len({digest(extractor.recipe(None)) for extractor in (EdaExtractor(), *changed)}) == 11


def test_settings_that_cannot_work(extract):
    with pytest.raises(ValidationError, match="must differ"):
        EdaExtractor(tau0_s=0.7)
    with pytest.raises(BadInputError, match=r"knot_spacing_s=0.25 is under two samples at 4"):
        extract(planted(), knot_spacing_s=0.25)


@pytest.mark.parametrize("rate_hz", [4, 50])
def test_planted_responses_are_counted_and_measured(extract, rate_hz):
    row = extract(planted(rate_hz), rate_hz)
    np.testing.assert_allclose(row["response_onset_s"], ONSETS_S, atol=0.3)
    np.testing.assert_allclose(row["response_microsiemens"], (0.3, 1, 0.1), rtol=0.08)
    np.testing.assert_allclose(row["response_rise_s"], 1.13, atol=0.4)
    assert row["responses_per_min"] == 3
    later = extract(planted(rate_hz), rate_hz, span=(15, 45), min_response_microsiemens=0.2)
    np.testing.assert_allclose(later["response_onset_s"], [6], atol=0.3)
    assert (later["responses_per_min"], later["response_microsiemens_per_min"]) == pytest.approx(
        (2, 2), rel=0.08
    )


def test_the_peaks_are_those_of_eda_peaks_but_an_artefact_hides_none(extract):
    import neurokit2

    phasic = eda.decompose(planted(sizes=(0.3, 1, 0.2)), 4).phasic
    theirs = neurokit2.eda_peaks(phasic, sampling_rate=4)[1]["SCR_Peaks"]
    assert responses.find_responses(phasic, 4, 0.1).peaks.tolist() == theirs.tolist()
    row = extract(planted(sizes=(0.3, 0.3, 8)), min_response_microsiemens=0.1)
    assert all(np.abs(row["response_onset_s"] - onset_s).min() < 0.5 for onset_s in ONSETS_S)


def test_a_signal_without_responses(extract):
    row = extract(np.linspace(5, 4, 200))
    assert (len(row["response_onset_s"]), row["responses_per_min"]) == (0, 0)


@pytest.mark.parametrize("rate_hz", [1, 2, 4, 15.5])
def test_long_exact_rests_neither_lose_nor_invent_a_response(rate_hz):
    onsets_s = np.arange(20, 2000, 300)
    since_s = np.maximum(np.arange(2000 * rate_hz)[:, None] / rate_hz - onsets_s, 0)
    phasic = (np.exp(-since_s / 2) - np.exp(-since_s / 0.7)).sum(axis=1).round(6)
    found = responses.find_responses(phasic, rate_hz, 0.1)
    np.testing.assert_allclose(found.peaks / rate_hz, onsets_s + 1.13, atol=0.2)
    np.testing.assert_allclose(found.onsets / rate_hz, onsets_s, atol=0.1)


@pytest.mark.parametrize(
    "phasic", [np.zeros(8), np.arange(40.0), -np.arange(40.0), np.abs(np.arange(-20.0, 20))]
)
def test_a_phasic_component_without_a_peak(phasic):
    assert len(responses.find_responses(phasic, 4, 0.02).peaks) == 0


def spoilt(value, start_s, end_s):
    signal = planted()
    signal[round(4 * start_s) : round(4 * end_s)] = value
    return signal


@pytest.mark.parametrize(
    ("flag", "signal", "device_range", "seconds"),
    [
        ("gap", spoilt(np.nan, 30, 32), None, 2),
        ("gap", spoilt(np.nan, 0, 1), None, 1),
        ("clipped", spoilt(24.976, 30, 30.5), (0, 25), 0.5),
        ("clipped", spoilt(6.5, 30, 42), None, 12),
        ("contact_loss", spoilt(0, 30, 45), (0, 25), 15),
        ("flat", spoilt(5.1, 30, 42), None, 12),
    ],
)
def test_a_fault_is_flagged_in_the_samples_that_it_touches(extract, flag, signal, device_range, seconds):
    row = extract(signal, device_range=device_range)
    assert (row["flags"].tolist(), row[f"{flag}_share"]) == ([flag], seconds / 60)
    assert flag not in extract(signal, span=(5, 30), device_range=device_range)["flags"]


def test_the_spans_that_a_contact_loss_distorts_are_flagged(extract):
    sound = conductance(np.random.default_rng(0), 300, 4)
    lost = np.where(np.arange(1200) // 40 == 15, 0, sound)
    for start_s in (90, 100, 130, 140, 160, 170, 200, 210):
        row, truth = (extract(signal, span=(start_s, start_s + 10)) for signal in (lost, sound))
        error = np.abs(row["phasic"] * row["std_microsiemens"] - truth["phasic"] * truth["std_microsiemens"])
        is_near = 110 <= start_s < 200
        assert row["flags"].tolist() == (["near_contact_loss"] if is_near else [])
        assert error.max() > 1 if is_near else error.max() < 0.1


def extract_file(path):
    encoder = EdaExtractor().load(None, "cpu")
    return encoder.encode([encoder.decode(eda_source(Sample("", eda=path)))])[0]


def test_a_code_for_a_missing_value_is_a_gap(tmp_path):
    signal = planted()
    signal[[3, 4]] = -99, -999
    row = extract_file(write_e4(tmp_path, signal))
    assert (row["flags"].tolist(), row["gap_share"]) == (["gap"], 2 / len(signal))
    np.testing.assert_allclose(row["response_onset_s"], ONSETS_S, atol=0.3)


def test_the_warm_up_of_an_e4_is_neither_a_response_nor_contact_loss(tmp_path):
    row = extract_file(write_e4(tmp_path, np.r_[0, 3.9, 4.8, planted()[3:]]))
    assert (row["flags"].tolist(), row["gap_share"]) == (["gap"], 1 / 60)
    np.testing.assert_allclose(row["response_onset_s"], ONSETS_S, atol=0.3)
    assert (row["tonic"] * row["std_microsiemens"] + row["mean_microsiemens"]).min() > 4.9


@pytest.mark.parametrize(
    ("signal", "physical_range", "share"),
    [
        (10 + planted() / 100, None, 0),
        (planted() - 9, None, 0),
        (10 + planted() / 100, (10, 10.07), 0),
        (spoilt(6.5, 30, 42), None, 0.2),
        (np.r_[spoilt(25, 30, 30.5)[:-1], 0], (0, 25), 0.5 / 60),
    ],
)
def test_an_edf_whose_range_is_fitted_to_its_signal_is_not_saturated(tmp_path, signal, physical_range, share):
    channel = edfio.EdfSignal(signal, 4, label="EDA", physical_dimension="uS", physical_range=physical_range)
    edfio.Edf([channel]).write(tmp_path / "a.edf")
    assert extract_file(tmp_path / "a.edf")["clipped_share"] == share


def test_a_short_gap_is_bridged(extract):
    bridged, whole = (extract(signal) for signal in (spoilt(np.nan, 50, 52), planted()))
    np.testing.assert_allclose(
        *(row["phasic"] * row["std_microsiemens"] for row in (bridged, whole)), atol=0.005
    )


@pytest.mark.parametrize(
    ("signal", "cause"),
    [
        (spoilt(np.nan, 30, 32.25), "gap of 2.25 s at 30 s"),
        (spoilt(25, 0, 31), "clipped.*52%"),
        (np.full(240, 25.0), "clipped.*100%"),
        (spoilt(0.001, 20, 60), "contact loss"),
        (spoilt(5.1, 20, 60), "flat"),
        (np.full(20, 3.0), "flat, constant at 3"),
        (np.where(np.arange(240) % 3, np.nan, planted()), "missing"),
        (planted()[:3], "too short"),
        (planted()[:7], "too short"),
    ],
)
def test_an_unusable_recording_fails_by_name(extract, signal, cause):
    with pytest.raises(BadInputError, match=cause):
        extract(signal, device_range=(0, 25))


def test_the_rest_of_a_faulty_recording_can_be_used(extract):
    assert extract(spoilt(np.nan, 30, 55), span=(0, 30))["responses_per_min"] == 4
    assert extract(spoilt(np.nan, 30, 55), max_gap_s=25)["gap_share"] == 25 / 60
    assert extract(spoilt(0, 20, 60), max_faulty_percent=70)["flags"].tolist() == ["contact_loss"]


def test_a_signal_below_zero_is_sound(extract):
    assert extract(planted() - 9)["flags"].tolist() == []


def test_skipping_the_start_cuts_after_the_decomposition(extract):
    np.testing.assert_array_equal(
        extract(planted(), skip_start_s=15)["tonic"], extract(planted())["tonic"][60:]
    )
    with pytest.raises(BadInputError, match="lower `skip_start_s`"):
        extract(planted(seconds=11), skip_start_s=15)


@pytest.mark.parametrize(("rate_hz", "to_hz"), [(2000, 50), (51.2, 4), (1000, 15.5), (2000, 1), (51.2, 50)])
def test_resampling_keeps_slow_waves_in_place_and_lets_nothing_alias(rate_hz, to_hz):
    def wave(hz, at_hz):
        return np.cos(2 * np.pi * hz * np.arange(round(200 * at_hz)) / at_hz)

    slow = downsample(10 + wave(0.05, rate_hz), rate_hz, to_hz)
    np.testing.assert_allclose(slow, 10 + wave(0.05, to_hz)[: len(slow)], atol=1e-3)
    assert len(slow) == 200 * to_hz
    assert np.abs(downsample(wave(0.51 * to_hz, rate_hz), rate_hz, to_hz))[20:-20].max() < 0.002


def test_a_fast_recording_with_mains_hum_gives_the_features_of_a_clean_slow_one(extract):
    hum = 0.05 * np.sin(2 * np.pi * 49.9 * np.arange(60_000) / 1000)
    row, clean = extract(planted(1000) + hum, 1000), extract(planted(50), 50)
    assert (row["rate_hz"], len(row["phasic"]), row["responses_per_min"]) == (50, 3000, 3)
    np.testing.assert_allclose(row["response_microsiemens"], clean["response_microsiemens"], rtol=0.05)
    assert extract(planted(50), 50, max_rate_hz=4)["rate_hz"] == 4


def test_a_recording_past_the_limit_names_the_setting(extract, monkeypatch):
    monkeypatch.setattr(preprocessing, "MAX_SAMPLES", 200)
    with pytest.raises(BadInputError, match="lower `max_rate_hz`"):
        extract(planted())


def test_threads_decompose_each_shared_recording_once(extract, monkeypatch):
    solved = []
    monkeypatch.setattr(feature, "decompose", lambda *a, **k: solved.append(1) or eda.decompose(*a, **k))
    encoder = EdaExtractor().load(None, "cpu")
    recordings = [eda.Recording(conductance(np.random.default_rng(seed), 200, 8), 8, "") for seed in range(3)]
    spans = [RecordingSpan(recording, at, at + 10) for at in range(0, 200, 10) for recording in recordings]
    batches = [[pickle.loads(pickle.dumps(encoder.decode(span)))] for span in spans]
    with ThreadPoolExecutor(4) as threads:
        rows = [row for (row,) in threads.map(encoder.encode, batches)]
    assert len(solved) == 3
    joined = np.concatenate([row["phasic"] for row in rows[1::3]])
    np.testing.assert_array_equal(joined, extract(recordings[1].microsiemens, 8)["phasic"])


def test_every_hku956_trial_is_usable_and_only_z_scored(data):
    decode = EdaExtractor().load(None, "cpu").decode
    for path in (data / "hku956").glob("*/*/EDA/*.csv"):
        signal = decode(eda_source(Sample("", eda=path, eda_rate_hz=4))).recording.signal
        assert np.abs(signal - z_score(np.array(path.read_text().split(), float))).max() < 1e-9
