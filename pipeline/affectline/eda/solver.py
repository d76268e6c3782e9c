"""Solves the cvxEDA quadratic programme in time and memory linear in the signal's length.

The outer loop is Mehrotra's predictor-corrector interior-point method. Its Newton systems are solved by
a Riccati recursion, because a sample depends only on its own driver value and on a state of eight numbers:

    0, 1    the slow and the fast exponential, whose difference is the phasic component
    2 .. 5  the weights of the four splines that overlap the sample, earliest first
    6, 7    the trend's offset and slope

The unknowns are the driver and the `weights`: the state at the start, then each later spline as it enters.

The paper's banded matrices are never formed. They take second differences, so the condition of their
normal equations grows with the fourth power of the rate, and at 1000 Hz few digits would be left.

The kernels share one file because numba's cache does not notice an edit to a callee in another.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray, njit, types, uintp
from numba.core.cgutils import alloca_once
from numba.extending import intrinsic

_STATE = 8
_EARLIEST, _LATEST = 2, 5
# The first two samples have no driver and no phasic part. The exponentials start after them, at any value.
_START = 2
# The arrays as long as the signal that `solve` works in.
SCRATCH_ROWS = _STATE + 7

# For a signal of unit variance.
_RELATIVE_GAP = 1e-10
_GAP_PER_SAMPLE = 1e-16
_GRADIENT = 1e-8
# The least share of a value that a bold step leaves. Less saves a step or two, but recordings with jumps in
# their level then often stall, unless the gap is already within `_NEAR` times its tolerance.
_FLOOR_FAR, _FLOOR_NEAR = 0.2, 0.01
_NEAR = 1e4

# Of the fast-math flags only fused multiply-add: the others would let NaN pass the convergence test.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
# These are compiled into `solve`, and cached with it.
_INNER = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inner = njit(**_INNER)
# A sum that may be taken in any order is taken several terms at a time.
_summing = njit(**_INNER | {"fastmath": {"contract", "reassoc"}})


@intrinsic
def _stack(_: Any) -> tuple[Any, Any]:
    """Makes room for [8, 8] zeros on the caller's stack, which unlike an array can stay in registers."""
    pointer, block = types.CPointer(types.float64), types.UniTuple(types.float64, _STATE * _STATE)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        room = alloca_once(builder, context.get_data_type(block), zfill=True)
        return builder.bitcast(room, context.get_value_type(pointer))

    return pointer(), generate


class _Model(NamedTuple):
    # From one sample to the next, exponential = decay * exponential + gain * driver, as (slow, fast).
    decay: tuple[float, float]
    gain: tuple[float, float]
    # The share of a driver value that shows in its own sample.
    direct: float
    # [samples in a knot interval, 4]: the heights of the overlapping splines.
    heights: np.ndarray
    # [weights]: gamma for a spline, else 0.
    ridge: np.ndarray
    # [weights]: 0 for a spline whose knot lies outside the signal, which pins it at zero, else 1.
    free: np.ndarray


class _Factors(NamedTuple):
    """For each unknown, its coupling to the state when it was eliminated, and 1 / its pivot."""

    driver_rows: np.ndarray  # [samples, 8]
    driver_scale: np.ndarray
    weight_rows: np.ndarray  # [weights, 8]
    weight_scale: np.ndarray


@_inner
def _spline(distance: int, knot_samples: int) -> float:
    """Returns four boxes of `knot_samples` ones convolved, at `distance` samples from the peak."""
    outer = max(2.0 * knot_samples - distance, 1.0)
    inner = max(1.0 * knot_samples - distance, 1.0)
    return (outer * outer - 1) * outer - 4 * (inner * inner - 1) * inner


@_inner
def _model(samples: int, slow: float, fast: float, step_s: float, knot_samples: int, gamma: float) -> _Model:
    """Returns the bilinear transform of exp(-slow t) - exp(-fast t), and the splines."""
    heights = np.empty((min(knot_samples, samples), 4))
    for phase in range(len(heights)):
        for j in range(4):
            distance = abs(phase - (j - 1) * knot_samples)
            heights[phase, j] = _spline(distance, knot_samples) / _spline(0, knot_samples)
    knots = (samples - 1) // knot_samples + 1
    ridge, free = np.empty(_STATE + knots - 1), np.empty(_STATE + knots - 1)
    for w in range(len(ridge)):
        is_spline = _EARLIEST <= w <= _LATEST or w >= _STATE
        knot = w - _EARLIEST - 1 if w < _STATE else w - _STATE + 3
        ridge[w] = gamma if is_spline else 0.0
        free[w] = 1.0 if not is_spline or 0 <= knot < knots else 0.0
    a, b = 2 + slow * step_s, 2 + fast * step_s
    gain = (4 * step_s / (a * a), 4 * step_s / (b * b))
    return _Model((4 / a - 1, 4 / b - 1), gain, step_s / a - step_s / b, heights, ridge, free)


@_inner
def _loadings(heights: np.ndarray, phase: int, i: int, ramp: float) -> tuple[float, ...]:
    """Returns what each number of the state adds to sample `i`."""
    on, at = 1.0 if i >= _START else 0.0, uintp(phase)
    return on, -on, heights[at, 0], heights[at, 1], heights[at, 2], heights[at, 3], 1.0, i * ramp


@_inner
def _decay(exponentials: tuple[float, float], i: int) -> tuple[float, ...]:
    """Returns the share of each number of the state that is left after sample `i`."""
    slow, fast = exponentials if i >= _START else (1.0, 1.0)
    return slow, fast, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0


@_inner
def _eliminate(cost: np.ndarray, slot: int, w: int, model: _Model, factors: _Factors) -> None:
    scale = factors.weight_scale[w] = model.free[w] / (cost[slot, slot] + model.ridge[w])
    rows = factors.weight_rows
    for j in range(_STATE):
        rows[w, j] = cost[max(slot, j), min(slot, j)]
    for j in range(_STATE):
        for k in range(j + 1):
            cost[j, k] -= rows[w, j] * rows[w, k] * scale


@_inner
def _factor(model: _Model, driver: np.ndarray, dual: np.ndarray, factors: _Factors) -> None:
    """Eliminates the unknowns from the last sample to the first."""
    n, span = len(driver), len(model.heights)
    (slow, fast), direct, rows = model.gain, model.direct, factors.driver_rows
    # The lower triangle of the Hessian, over the state, of what all later samples cost at best.
    cost, row = carray(_stack(), (_STATE, _STATE)), carray(_stack(), _STATE)
    for knot in range((n - 1) // span, -1, -1):
        for phase in range(min(span, n - knot * span) - 1, -1, -1):
            i = uintp(knot * span + phase)
            load = _loadings(model.heights, phase, i, 1 / n)
            decay = _decay(model.decay, i)
            by_slow, by_fast = cost[0, 0] * slow + cost[1, 0] * fast, cost[1, 0] * slow + cost[1, 1] * fast
            pivot = dual[i] / driver[i] + direct * direct + by_slow * slow + by_fast * fast
            scale = factors.driver_scale[i] = 1 / pivot if i >= _START else 0.0
            row[0] = direct * load[0] + decay[0] * by_slow
            row[1] = direct * load[1] + decay[1] * by_fast
            for j in range(2, _STATE):
                row[j] = direct * load[j] + cost[j, 0] * slow + cost[j, 1] * fast
            for j in range(_STATE):
                rows[i, j] = row[j]
                for k in range(2):
                    if k <= j:
                        kept = load[j] * load[k] + decay[j] * decay[k] * cost[j, k]
                        cost[j, k] = kept - row[j] * (scale * row[k])
        # The tonic block feeds nothing back within an interval. Apart, each loop fits the registers.
        for phase in range(min(span, n - knot * span) - 1, -1, -1):
            i = uintp(knot * span + phase)
            load = _loadings(model.heights, phase, i, 1 / n)
            for k in range(2, _STATE):
                scaled = factors.driver_scale[i] * rows[i, k]
                # Constant bounds let the compiler unroll the triangle.
                for j in range(2, _STATE):
                    if k <= j:
                        cost[j, k] = cost[j, k] + load[j] * load[k] - rows[i, j] * scaled
        if knot:
            # The latest spline reaches no further back. The others move up to make room for an earlier one.
            _eliminate(cost, _LATEST, _STATE + knot - 1, model, factors)
            for j in range(_STATE - 1, -1, -1):
                for k in range(j, -1, -1):
                    moved = cost[j - (_EARLIEST < j <= _LATEST), k - (_EARLIEST < k <= _LATEST)]
                    cost[j, k] = 0.0 if j == _EARLIEST or k == _EARLIEST else moved
    for slot in range(_STATE - 1, -1, -1):
        _eliminate(cost, slot, slot, model, factors)


@_inner
def _sweep_back(
    model: _Model,
    factors: _Factors,
    residual: np.ndarray,
    price: np.ndarray,
    weights: np.ndarray,
    driver_out: np.ndarray,
    weights_out: np.ndarray,
) -> None:
    """Writes each unknown's gradient once all later ones have responded. `price` is the driver's cost."""
    n, span = len(residual), len(model.heights)
    slope = carray(_stack(), _STATE)
    for knot in range((n - 1) // span, -1, -1):
        for phase in range(min(span, n - knot * span) - 1, -1, -1):
            i = uintp(knot * span + phase)
            load = _loadings(model.heights, phase, i, 1 / n)
            decay = _decay(model.decay, i)
            error = residual[i]
            gradient = price[i] + model.direct * error + model.gain[0] * slope[0] + model.gain[1] * slope[1]
            driver_out[i] = gradient
            response = factors.driver_scale[i] * gradient
            for j in range(_STATE):
                slope[j] = decay[j] * slope[j] + load[j] * error - factors.driver_rows[i, j] * response
        for slot in range(_LATEST, _LATEST - 1, -1) if knot else range(_STATE - 1, -1, -1):
            w = _STATE + knot - 1 if knot else slot
            weights_out[w] = model.free[w] * (slope[slot] + model.ridge[w] * weights[w])
            for j in range(_STATE):
                slope[j] -= factors.weight_rows[w, j] * factors.weight_scale[w] * weights_out[w]
        slope[2], slope[3], slope[4], slope[5] = 0.0, slope[2], slope[3], slope[4]


@_inner
def _sweep_forward(model: _Model, factors: _Factors, driver: np.ndarray, weights: np.ndarray) -> None:
    """Turns the gradients of `_sweep_back` into the Newton step, in place."""
    n, span = len(driver), len(model.heights)
    state = carray(_stack(), _STATE)
    for knot in range((n - 1) // span + 1):
        state[2], state[3], state[4], state[5] = state[3], state[4], state[5], 0.0
        for slot in range(_LATEST, _LATEST + 1) if knot else range(_STATE):
            w = _STATE + knot - 1 if knot else slot
            for j in range(_STATE):
                weights[w] += factors.weight_rows[w, j] * state[j]
            state[slot] = weights[w] = -factors.weight_scale[w] * weights[w]
        for i in range(uintp(knot * span), uintp(min(knot * span + span, n))):
            gradient = driver[i]
            for j in range(_STATE - 1, -1, -1):
                gradient += factors.driver_rows[i, j] * state[j]
            step = driver[i] = -factors.driver_scale[i] * gradient
            if i >= _START:
                state[0] = model.decay[0] * state[0] + model.gain[0] * step
                state[1] = model.decay[1] * state[1] + model.gain[1] * step


@_inner
def _render(
    model: _Model, driver: np.ndarray, weights: np.ndarray, phasic: np.ndarray, tonic: np.ndarray
) -> None:
    n, span = len(driver), len(model.heights)
    state = carray(_stack(), _STATE)
    for j in range(_STATE):
        state[j] = weights[j]
    for knot in range((n - 1) // span + 1):
        if knot:
            state[2], state[3], state[4], state[5] = state[3], state[4], state[5], weights[_STATE + knot - 1]
        for phase in range(min(span, n - knot * span)):
            i = uintp(knot * span + phase)
            load = _loadings(model.heights, phase, i, 1 / n)
            level = 0.0
            for j in range(2, _STATE):
                level += load[j] * state[j]
            phasic[i], tonic[i] = 0.0, level
            if i >= _START:
                phasic[i] = state[0] - state[1] + model.direct * driver[i]
                state[0] = model.decay[0] * state[0] + model.gain[0] * driver[i]
                state[1] = model.decay[1] * state[1] + model.gain[1] * driver[i]


@_inner
def _within(values: np.ndarray, first: int, tolerance: float) -> bool:
    passed = True
    for i in range(first, len(values)):
        passed &= abs(values[i]) <= tolerance
    return passed


@_summing
def _progress(
    residual: np.ndarray, driver: np.ndarray, dual: np.ndarray, alpha: float
) -> tuple[float, float]:
    """Returns the duality gap, and the objective without its ridge."""
    gap = objective = 0.0
    for i in range(len(driver)):
        gap += driver[i] * dual[i]
        objective += residual[i] * residual[i] / 2 + alpha * driver[i]
    return gap, objective


@_inner
def _step_length(driver: np.ndarray, d_driver: np.ndarray, dual: np.ndarray, d_dual: np.ndarray) -> float:
    """Returns the longest step, up to a full one, that leaves every value a hundredth of what it was."""
    shrink = 0.99
    for i in range(_START, len(driver)):
        shrink = max(shrink, max(-d_driver[i] / driver[i], -d_dual[i] / dual[i]))
    return 0.99 / shrink


@_summing
def _aim(
    driver: np.ndarray,
    d_driver: np.ndarray,
    dual: np.ndarray,
    d_dual: np.ndarray,
    length: float,
    gap: float,
    alpha: float,
    bold: bool,
    price: np.ndarray,
) -> None:
    """Sets the corrector's `price` from the predictor's step: the smaller the gap left, the lower."""
    n, left = len(driver), 0.0
    for i in range(_START, n):
        if bold:
            d_driver[i], d_dual[i] = max(d_driver[i], -driver[i]), max(d_dual[i], -dual[i])
        left += (driver[i] + length * d_driver[i]) * (dual[i] + length * d_dual[i])
    target = max((left / gap) ** 3.0, 1e-3 if bold else 0.0) * gap / n
    for i in range(_START, n):
        price[i] = alpha - (target - d_driver[i] * d_dual[i]) / driver[i]


@njit(cache=True, **_OPTIONS)
def solve(
    signal: np.ndarray,
    slow: float,
    fast: float,
    step_s: float,
    knot_samples: int,
    alpha: float,
    gamma: float,
    bold: bool,
    iterations: int,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, float]:
    """Returns phasic, tonic, driver, the steps taken and the duality gap. `slow` and `fast` are 1 / tau.

    They meet the optimality conditions if the steps are fewer than `iterations`. The arrays are views
    of `scratch`, which is zeros [SCRATCH_ROWS, n].

    An ordinary step is truncated for all samples when one nears its bound, so longer signals need more of
    them. A `bold` solve takes full steps, and holds back only the values that would
    lose too large a share. Its number of steps hardly grows with the length, but it may not converge.
    """
    n = len(signal)
    model = _model(n, slow, fast, step_s, knot_samples, gamma)
    count = len(model.ridge)
    driver_rows, vectors = scratch[:_STATE].reshape(n, _STATE), scratch[_STATE:]
    factors = _Factors(driver_rows, vectors[0], np.zeros((count, _STATE)), np.zeros(count))
    driver, dual, d_driver, d_dual, residual, price = (
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
        vectors[6],
    )
    weights, d_weights = np.zeros(count), np.zeros(count)
    # The components are needed only between steps, and fewer arrays stay in the processor's cache longer.
    phasic, tonic = d_driver, d_dual
    for i in range(_START, n):
        driver[i], dual[i] = 3.0, 0.002 + alpha

    for iteration in range(iterations):
        _render(model, driver, weights, phasic, tonic)
        for i in range(n):
            residual[i] = phasic[i] + tonic[i] - signal[i]
        gap, objective = _progress(residual, driver, dual, alpha)
        allowed = _RELATIVE_GAP * objective + _GAP_PER_SAMPLE * n
        if iteration and gap <= allowed:
            # With every scale at zero nothing responds, and the sweep gives the Lagrangian's own gradient.
            for i in range(n):
                factors.driver_scale[i], price[i] = 0.0, alpha - dual[i]
            for w in range(count):
                factors.weight_scale[w] = 0.0
            _sweep_back(model, factors, residual, price, weights, price, d_weights)
            tolerance = min(_GRADIENT, 1e-3 * alpha) + 1e-12 * alpha
            if _within(price, _START, tolerance) and _within(d_weights, 0, tolerance * n):
                return phasic, tonic, driver, iteration, gap
        # With no gap left to close, full steps would only circle.
        bold = bold and gap > allowed / 100

        for i in range(n):
            price[i] = alpha
        _factor(model, driver, dual, factors)
        for predicting in (True, False):
            _sweep_back(model, factors, residual, price, weights, d_driver, d_weights)
            _sweep_forward(model, factors, d_driver, d_weights)
            for i in range(_START, n):
                d_dual[i] = alpha - price[i] - dual[i] - dual[i] / driver[i] * d_driver[i]
            length = 1.0 if bold else _step_length(driver, d_driver, dual, d_dual)
            if predicting:
                _aim(driver, d_driver, dual, d_dual, length, gap, alpha, bold, price)
        kept = (_FLOOR_FAR if gap > _NEAR * allowed else _FLOOR_NEAR) if bold else 0.0
        for i in range(_START, n):
            driver[i] = max(driver[i] + length * d_driver[i], kept * driver[i])
            dual[i] = max(dual[i] + length * d_dual[i], kept * dual[i])
        for w in range(count):
            weights[w] += length * d_weights[w]
    return phasic, tonic, driver, iterations, np.inf
