import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cvxopt
import numpy as np
import pytest
from scipy.signal import lfilter

from affectline import eda
from affectline.eda import cvxeda
from affectline.errors import BadInputError


def z_score(values):
    return (values - values.mean()) / values.std()


def responses(rate_hz, seconds=40, onsets_s=(7, 18, 29), noise=0.01):
    """A rising level with one response at each onset, and those responses alone."""
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    since = np.maximum(time_s[:, None] - np.array(onsets_s), 0)
    phasic = 3 * (np.exp(-since / 2) - np.exp(-since / 0.7)).sum(axis=1)
    return 5 + 0.02 * time_s + phasic + noise * np.random.default_rng(0).normal(size=len(time_s)), phasic


def bands(rate_hz, tau0_s=2.0, tau1_s=0.7):
    """Lags 0, 1 and 2 of the paper's matrix A."""
    a, b, step = 1 / max(tau0_s, tau1_s), 1 / min(tau0_s, tau1_s), 1 / rate_hz
    lags = [(2 + a * step) * (2 + b * step), 2 * a * b * step**2 - 8, (2 - a * step) * (2 - b * step)]
    return np.array(lags) / ((b - a) * step**2)


def tonic_basis(n, rate_hz, knot_spacing_s=10.0):
    """The paper's matrices B [n, knots] and C [n, 2]."""
    spacing = round(knot_spacing_s * rate_hz)
    triangle = spacing - np.abs(np.arange(1.0 - spacing, spacing))
    spline = np.convolve(triangle, triangle)
    offsets = np.arange(len(spline)) - len(spline) // 2
    from_knots = np.arange(n)[:, None] - np.arange(0, n, spacing)
    splines = np.interp(from_knots, offsets, spline / spline.max(), left=0, right=0)
    return splines, np.c_[np.ones(n), np.arange(1, n + 1) / n]


def dense_solution(signal, rate_hz, tau0_s=2.0, tau1_s=0.7, knot_spacing_s=10.0, alpha=8e-4, gamma=1e-2):
    """Phasic, tonic and driver from the programme as the paper states it, by a general solver."""
    n = len(signal)
    lags = np.array([np.eye(n, k=-lag) for lag in range(3)])
    lags[:, :2] = 0
    to_driver, to_phasic = (
        np.tensordot(bands(rate_hz, tau0_s, tau1_s), lags, 1),
        np.tensordot([1, 2, 1], lags, 1),
    )
    splines, trend = tonic_basis(n, rate_hz, knot_spacing_s)
    fit = np.c_[to_phasic, splines, trend]
    driver = np.c_[to_driver, np.zeros((n, fit.shape[1] - n))]
    ridge = np.diag(np.r_[np.zeros(n), np.full(splines.shape[1], gamma), 0, 0])
    problem = fit.T @ fit + ridge, alpha * driver.sum(axis=0) - fit.T @ signal, -driver[2:], np.zeros(n - 2)
    options = {"show_progress": False, "abstol": 1e-11, "reltol": 1e-13}
    unknowns = np.ravel(cvxopt.solvers.qp(*map(cvxopt.matrix, problem), options=options)["x"])
    return to_phasic @ unknowns[:n], fit[:, n:] @ unknowns[n:], driver @ unknowns


def difference_from_neurokit(signal, rate_hz):
    import neurokit2

    ours = eda.decompose(signal, rate_hz)
    theirs = neurokit2.eda_phasic(signal, sampling_rate=rate_hz, method="cvxeda")
    return np.abs(np.c_[ours.phasic, ours.tonic] - theirs[["EDA_Phasic", "EDA_Tonic"]].to_numpy()).max()


def test_every_hku956_trial_agrees_with_neurokit(data):
    trials = [eda.read(path, rate_hz=4)[0] for path in (data / "hku956").glob("*/*/EDA/*.csv")]
    assert len(trials) == 956
    assert max(difference_from_neurokit(z_score(trial.microsiemens), 4) for trial in trials) < 2e-3


def test_pmemo_traces_agree_with_neurokit(data):
    traces = [trace for path in (data / "pmemo/PMEmo2019/EDA").glob("*.csv") for trace in eda.read(path)]
    assert [trace.rate_hz for trace in traces] == [50] * 30
    assert max(difference_from_neurokit(z_score(trace.microsiemens), 50) for trace in traces) < 1e-4


@pytest.mark.parametrize(("rate_hz", "samples"), [(4, 160), (4, 161), (4, 179), (4, 33), (100, 4000)])
def test_edges_are_those_of_neurokit_wherever_the_last_knot_falls(rate_hz, samples):
    signal, _ = responses(rate_hz, seconds=50)
    assert difference_from_neurokit(z_score(signal[:samples]), rate_hz) < 2e-3


@pytest.mark.parametrize(
    "parameters",
    [
        {"tau0_s": 4},
        {"tau1_s": 0.125},
        {"knot_spacing_s": 3.3},
        {"knot_spacing_s": 0.5},
        {"knot_spacing_s": 90},
        {"alpha": 0.05},
        {"gamma": 0.0001},
        {"tau0_s": 0.9, "tau1_s": 1.0},
    ],
    ids=str,
)
def test_each_parameter_gives_the_solution_of_the_stated_programme(parameters):
    signal, _ = responses(4, noise=0.03)
    result = eda.decompose(signal, 4, **parameters)
    expected = dense_solution(signal, 4, **parameters)
    for ours, dense in zip((result.phasic, result.tonic, result.driver), expected, strict=True):
        np.testing.assert_allclose(ours, dense, atol=1e-4 * max(1, np.abs(dense).max()))
    default = eda.decompose(signal, 4)
    assert np.abs(result.driver - default.driver).max() > 0.01


@pytest.mark.parametrize("rate_hz", [4, 51.2, 100, 1000])
def test_the_result_is_optimal_at_any_rate(rate_hz):
    signal, _ = responses(rate_hz)
    result = eda.decompose(signal, rate_hz)
    error = result.phasic + result.tonic - signal
    assert result.driver.min() >= 0

    # Away from the start, whose state is free, phasic is the driver's response.
    late = round(30 * rate_hz)
    response = lfilter([1, 2, 1], bands(rate_hz), result.driver)
    np.testing.assert_allclose(result.phasic[late:], response[late:], atol=1e-5)

    # No driver value can rise with profit, and none above zero can fall with profit.
    gradient = 8e-4 + lfilter([1, 2, 1], bands(rate_hz), error[::-1])[::-1]
    assert gradient[2:].min() > -1e-7
    assert np.abs(gradient * result.driver).mean() < 1e-8

    splines, trend = tonic_basis(len(signal), rate_hz)
    np.testing.assert_allclose(trend.T @ error / len(signal), 0, atol=1e-8)
    left = result.tonic - splines @ (splines.T @ error / -1e-2)
    np.testing.assert_allclose(left, trend @ np.linalg.lstsq(trend, left)[0], atol=1e-3)


@pytest.mark.parametrize("rate_hz", [4, 50, 1000])
def test_planted_responses_are_recovered(rate_hz):
    signal, phasic = responses(rate_hz, noise=0.002)
    result = eda.decompose(signal, rate_hz, alpha=0.01)
    time_s = np.arange(len(signal)) / rate_hz
    for onset_s in (7, 18, 29):
        assert result.driver[np.abs(time_s - onset_s) < 0.6].sum() / rate_hz == pytest.approx(3, rel=0.05)
    # The discrete response starts half a sample before the continuous one.
    assert np.abs(result.phasic - phasic).max() < 0.05 + 0.7 / rate_hz


def random_case(seed):
    """A rate, a z-scored signal, and the time and area of each response planted in it."""
    random = np.random.default_rng(seed)
    rate_hz, seconds = random.choice([4, 8, 15.5, 32, 50]), random.uniform(25, 70)
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    slots_s = np.arange(4, seconds - 8, 7)
    onsets_s, areas = slots_s + random.uniform(0, 2, len(slots_s)), random.uniform(1, 4, len(slots_s))
    since_s = np.maximum(time_s[:, None] - onsets_s, 0)
    signal = (np.exp(-since_s / 2) - np.exp(-since_s / 0.7)) @ areas + random.normal(0, 0.02) * time_s
    signal += random.normal(0, random.uniform(0.001, 0.01), len(time_s))
    return rate_hz, z_score(signal), onsets_s, areas / signal.std()


@pytest.mark.parametrize("seed", range(15))
def test_any_signal_gets_a_feasible_solution_that_is_no_worse_than_neurokits(seed, monkeypatch):
    import neurokit2

    rate_hz, signal, _, _ = random_case(seed)
    if seed % 3 == 0:
        # Nothing like skin: heavy-tailed jumps.
        signal = z_score(np.random.default_rng(seed).standard_t(2, len(signal)).cumsum())
    solutions, qp = [], cvxopt.solvers.qp
    monkeypatch.setattr(cvxopt.solvers, "qp", lambda *a, **k: solutions.append(qp(*a, **k)) or solutions[0])
    neurokit2.eda_phasic(signal, sampling_rate=rate_hz, method="cvxeda")
    theirs = solutions[0]["primal objective"] + signal @ signal / 2

    result = eda.decompose(signal, rate_hz)
    assert result.driver.min() >= 0
    implied = np.convolve(result.phasic[2:], bands(rate_hz), "valid")
    np.testing.assert_allclose(implied, np.convolve(result.driver[2:], [1, 2, 1], "valid"), atol=1e-8)
    basis = np.hstack(tonic_basis(len(signal), rate_hz))
    weights = np.linalg.lstsq(basis, result.tonic)[0]
    np.testing.assert_allclose(basis @ weights, result.tonic, atol=1e-9)
    error = result.phasic + result.tonic - signal
    ours = error @ error / 2 + 8e-4 * result.driver.sum() + 1e-2 / 2 * weights[:-2] @ weights[:-2]
    assert theirs * (1 - 1e-4) < ours <= theirs + result.duality_gap
    assert result.duality_gap < 2e-10 * ours


@pytest.mark.parametrize("seed", range(20))
def test_any_planted_response_is_found_at_its_time_and_size(seed):
    rate_hz, signal, onsets_s, areas = random_case(seed)
    driver = eda.decompose(signal, rate_hz, alpha=0.01).driver / rate_hz
    near = np.abs(np.arange(len(signal)) / rate_hz - onsets_s[:, None]) < 0.6
    np.testing.assert_allclose(near @ driver, areas, rtol=0.1)
    assert driver[~near.any(axis=0)].sum() < 0.1 * areas.sum()


def test_threads_give_the_same_results():
    cases = [random_case(seed)[:2] for seed in range(16)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda case: eda.decompose(case[1], case[0]), cases))
    for (rate_hz, signal), result in zip(cases, results, strict=True):
        np.testing.assert_array_equal(result.driver, eda.decompose(signal, rate_hz).driver)


def test_the_signal_is_used_as_given():
    signal, _ = responses(4)
    before = signal.copy()
    result, scaled = eda.decompose(signal, 4), eda.decompose(100 * signal + 7, 4, alpha=100 * 8e-4)
    np.testing.assert_allclose(scaled.tonic, 100 * result.tonic + 7, atol=1e-3)
    assert np.abs(eda.decompose(100 * signal, 4).phasic - 100 * result.phasic).max() > 0.1
    np.testing.assert_array_equal(signal, before)


AWKWARD = {
    "line": lambda t: t,
    "step": lambda t: t > 20,
    "spike": lambda t: t == 20,
    "first sample only": lambda t: t == 0,
    "zigzag": lambda t: np.arange(len(t)) % 2,
}


@pytest.mark.parametrize("rate_hz", [1, 4, 100])
@pytest.mark.parametrize("shape", AWKWARD)
def test_bold_and_ordinary_steps_reach_the_same_solution(shape, rate_hz, monkeypatch):
    signal = z_score(AWKWARD[shape](np.arange(40 * rate_hz) / rate_hz))
    usual = eda.decompose(signal, rate_hz)
    monkeypatch.setattr(cvxeda, "_ATTEMPTS", ((True, 1), (False, 100)))
    np.testing.assert_allclose(eda.decompose(signal, rate_hz).phasic, usual.phasic, atol=1e-4)


def test_ten_hours_with_jumps_need_few_steps(data, monkeypatch):
    paths = sorted((data / "hku956").glob("*/*/EDA/*.csv"))
    joined = np.concatenate([np.loadtxt(path) for path in paths])[: 10 * 3600 * 4]
    monkeypatch.setattr(cvxeda, "_ATTEMPTS", ((True, 20),))
    result = eda.decompose(z_score(joined), 4)
    assert (result.phasic + result.tonic - z_score(joined)).std() < 0.1


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(cvxeda, "_ATTEMPTS", ((True, 5), (False, 5)))
    with pytest.raises(BadInputError, match="did not converge"):
        eda.decompose(responses(4)[0], 4)


@pytest.mark.parametrize(
    ("signal", "rate_hz", "cause"),
    [
        (np.full(100, 0.1), 4, "constant at 0.1"),
        (np.zeros(100), 4, "constant at 0"),
        ([], 4, "too short"),
        (np.arange(7), 1, "too short"),
        (np.arange(1999), 1000, "too short"),
        (np.r_[np.arange(50), np.nan], 4, r"not finite: nan at 12.5 s"),
        (np.r_[-np.inf, np.arange(50)], 4, "not finite"),
        (np.arange(50) * 1e300, 4, "out of range"),
        (np.broadcast_to(1.0, cvxeda.MAX_SAMPLES + 1), 4, "too long"),
    ],
)
def test_unusable_signals_name_their_cause(signal, rate_hz, cause):
    with pytest.raises(BadInputError, match=cause):
        eda.decompose(signal, rate_hz)


@pytest.mark.parametrize(
    "wrong",
    [
        {"rate_hz": 0},
        {"rate_hz": np.nan},
        {"tau0_s": 0.7},
        {"tau1_s": -1},
        {"knot_spacing_s": 0.2},
        {"alpha": 0},
        {"gamma": np.inf},
        {"signal": np.eye(9)},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_wrong_parameters_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        eda.decompose(**{"signal": responses(4)[0], "rate_hz": 4} | wrong)


def test_importing_the_feature_loads_neither_numba_nor_neurokit():
    code = "import sys, affectline.features.eda; sys.exit(bool({'numba', 'neurokit2'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
