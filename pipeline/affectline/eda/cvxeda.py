"""cvxEDA: skin conductance as a slow level plus the responses to a sparse, non-negative driver."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from affectline.errors import BadInputError

MIN_SAMPLES = 8
# A solve holds about 160 bytes a sample.
MAX_SAMPLES = 5_000_000

# (bold, iterations): the quick way first, then the sure one. See `solver.solve`.
_ATTEMPTS = ((True, 40), (False, 100))


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Three float64 arrays as long as the signal. What phasic + tonic leaves of the signal is noise."""

    phasic: np.ndarray
    tonic: np.ndarray
    driver: np.ndarray
    # The solver's steps, and the most by which the objective can exceed its minimum.
    iterations: int
    duality_gap: float


def decompose(
    signal: ArrayLike,
    rate_hz: float,
    *,
    tau0_s: float = 2.0,
    tau1_s: float = 0.7,
    knot_spacing_s: float = 10.0,
    alpha: float = 8e-4,
    gamma: float = 1e-2,
) -> Decomposition:
    """Splits a signal [n], used as given, into its components. The default `alpha` suits z-scores.

    `tau0_s` and `tau1_s` are a response's time constants of decay and rise. `alpha` penalises the driver,
    and `gamma` the tonic splines, which are `knot_spacing_s` apart. An unusable signal raises
    BadInputError, a wrong parameter ValueError.
    """
    check_positive(
        rate_hz=rate_hz, tau0_s=tau0_s, tau1_s=tau1_s, knot_spacing_s=knot_spacing_s, alpha=alpha, gamma=gamma
    )
    check_time_constants(tau0_s, tau1_s)
    slow_s, fast_s, step_s = float(max(tau0_s, tau1_s)), float(min(tau0_s, tau1_s)), 1 / float(rate_hz)
    knot_samples = round(min(float(knot_spacing_s) / step_s, 2.0**53))
    if knot_samples < 2:
        raise ValueError(f"knot_spacing_s={knot_spacing_s} is under two samples at {rate_hz} Hz. Raise it.")
    values = np.asarray(signal, dtype=np.float64)
    if values.ndim != 1:
        raise ValueError(f"signal must have one dimension, not the shape {values.shape}.")
    _check_signal(values, float(rate_hz), slow_s)

    # Imported here because numba is slow to load, and processes that only read recordings never need it.
    from affectline.eda.solver import SCRATCH_ROWS, solve

    # The same problem, since the trend takes up the mean and alpha is scaled along. It lets the solver use
    # one starting point and one tolerance for signals in any unit.
    mean, spread = float(values.mean()), float(values.std())
    standard = (values - mean) / spread
    model = (1 / slow_s, 1 / fast_s, step_s, knot_samples, float(alpha) / spread, float(gamma))
    spent = 0
    for bold, allowed in _ATTEMPTS:
        # NumPy asks for huge pages and numba does not, which tells on long signals.
        scratch = np.zeros((SCRATCH_ROWS, len(values)))
        phasic, tonic, driver, iterations, gap = solve(standard, *model, bold, allowed, scratch)
        spent += iterations
        if iterations < allowed:
            return Decomposition(
                phasic * spread, tonic * spread + mean, driver * spread, spent, gap * spread**2
            )
    raise BadInputError(
        f"cvxEDA did not converge on {len(values):,} samples at {rate_hz:g} Hz with a standard deviation of "
        f"{spread:.3g}. Z-score the signal, lower its rate, or move the parameters nearer their defaults."
    )


def check_time_constants(tau0_s: float, tau1_s: float) -> None:
    if max(tau0_s, tau1_s) < 1.01 * min(tau0_s, tau1_s):
        raise ValueError(f"tau0_s and tau1_s must differ by 1% or more, not be {tau0_s} and {tau1_s}.")


def check_positive(**parameters: float) -> None:
    for name, value in parameters.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be a finite number above 0, not {value}.")


def _check_signal(values: np.ndarray, rate_hz: float, slow_s: float) -> None:
    n = len(values)
    if n > MAX_SAMPLES:
        raise BadInputError(
            f"The EDA signal is too long: {n:,} samples, and the limit is {MAX_SAMPLES:,}. "
            "Lower its rate or split it."
        )
    if n < MIN_SAMPLES or n / rate_hz < slow_s:
        raise BadInputError(
            f"The EDA signal is too short: {n} samples, {n / rate_hz:.3g} s. cvxEDA needs at least "
            f"{MIN_SAMPLES} samples and {slow_s:g} s. Check the rate, or give a longer recording."
        )
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        first = int(np.isfinite(values).argmin())
        raise BadInputError(
            f"The EDA signal is not finite: {values[first]} at {first / rate_hz:g} s (sample {first}). "
            "Fill the gap or cut the recording there."
        )
    size = max(-low, high)
    if high - low <= 1e-12 * size:
        raise BadInputError(f"The EDA signal is constant at {low:g}. Check that the sensor had skin contact.")
    if not 1e-100 < size < 1e100:
        raise BadInputError(f"The EDA signal is out of range: it reaches {size:g}. Check its unit.")
