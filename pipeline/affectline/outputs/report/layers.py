"""The plot of a task's score by layer, above the weights that its model learnt for the layers.

Places are in the plot's own pixels, from its top left.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from affectline.models.layer_names import weighted_layer_of
from affectline.store.parts import provenance_of
from affectline.tasks.plan import Plan
from affectline.tasks.results import read_result

LEFT_PX = 62
# The layers share this width, unless each would get less than its labels need.
WIDTH_PX, MIN_LAYER_PX = 470, 28
SCORES_PX, WEIGHTS_PX, GAP_PX = 170, 56, 26

# feature -> layer -> its weight in each fit
Weights = Mapping[str, Mapping[int, Sequence[float]]]


@dataclass(frozen=True)
class Mark:
    """The heights of a value and of the ends of its range, if it has one."""

    y: float
    top: float | None = None
    bottom: float | None = None


@dataclass(frozen=True)
class LayerColumn:
    """One layer's place in the plot, its probe's score, and its mean weight."""

    layer: int
    x: float
    # As in a summary. None without a probe, and the mark also where the metric is undefined.
    figures: Mapping[str, Any] | None
    score: Mark | None
    weight: float
    bar: Mark


@dataclass(frozen=True)
class LayerPlot:
    """One feature's plot, for one dataset and protocol."""

    feature: str
    metric: str
    columns: Sequence[LayerColumn]
    # A label on the axis of scores -> its height. Empty if no layer has a score.
    ticks: Mapping[str, float]
    model: Mark | None
    # How many fits learnt weights.
    fit_count: int
    left: float
    right: float
    # The height of a weight of 0.
    bottom: float


def learnt_weights(plan: Plan, name: str) -> dict[str, Weights]:
    """Returns each of the task's protocols -> the weights of its folds and seeds. It may have none."""
    found: dict[str, Any] = {fold_by: defaultdict(lambda: defaultdict(list)) for fold_by in plan.protocols}
    if any(candidate.task_data.feature_layers for candidate in plan.candidates):
        model = plan.task.model
        provenance = provenance_of(read_result(plan.model_files.predictions, name).schema)
        protocols = [one for one in plan.protocols for _ in range(plan.fold_count(one) * model.seed_count)]
        for fold_by, choices in zip(protocols, provenance["choices"][model.name], strict=True):
            for key, weight in choices.items():
                if weighted := weighted_layer_of(key):
                    found[fold_by][weighted[0]][weighted[1]].append(weight)
    return found


def layer_plots(summary: Mapping[str, Any], weights: Weights) -> list[LayerPlot]:
    """Returns a plot of the first metric for each feature whose layers the model mixed."""
    return [_plot(summary, feature, by_layer) for feature, by_layer in weights.items()]


def _plot(summary: Mapping[str, Any], feature: str, weights: Mapping[int, Sequence[float]]) -> LayerPlot:
    metric, probes = next(iter(summary["metrics"])), summary.get("layers", {}).get(feature, {})
    scores = {layer: values for layer, figures in probes.items() if (values := _values(figures, metric))}
    own = _values(summary, metric) if scores else []
    ticks, height = _axis([value for values in (own, *scores.values()) for value in values])
    bottom = (SCORES_PX if scores else 0) + GAP_PX + WEIGHTS_PX
    step, largest = max(WIDTH_PX / len(weights), MIN_LAYER_PX), max(map(max, weights.values()))

    def mark(values: Sequence[float] | None) -> Mark | None:
        return Mark(*map(height, values)) if values else None

    def bar(values: Sequence[float]) -> Mark:
        ends = fmean(values), max(values), min(values)
        return Mark(*(round(bottom - WEIGHTS_PX * value / largest, 1) for value in ends))

    columns = [
        LayerColumn(
            layer,
            round(LEFT_PX + (at + 0.5) * step, 1),
            probes.get(str(layer)),
            mark(scores.get(str(layer))),
            fmean(values),
            bar(values),
        )
        for at, (layer, values) in enumerate(weights.items())
    ]
    right, fit_count = round(LEFT_PX + step * len(weights)), len(next(iter(weights.values())))
    return LayerPlot(feature, metric, columns, ticks, mark(own), fit_count, LEFT_PX, right, bottom)


def _values(figures: Mapping[str, Any], metric: str) -> list[float]:
    """Returns a system's score and its interval's upper and lower end, as far as it has them."""
    value = figures["metrics"][metric]
    return [] if value is None else [value, *reversed(figures["intervals"][metric] or ())]


def _axis(values: Sequence[float]) -> tuple[dict[str, float], Callable[[float], float]]:
    """Returns the ticks of an axis that holds the values, and the function that gives a value's height."""
    from matplotlib.ticker import MaxNLocator

    if not values:
        return {}, float
    margin = 0 if max(values) > min(values) else abs(values[0]) / 20 or 1
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(values) - margin, max(values) + margin)

    def height(value: float) -> float:
        return round(float(SCORES_PX * (ticks[-1] - value) / (ticks[-1] - ticks[0])), 1)

    return {f"{tick:zg}": height(tick) for tick in ticks}, height
