"""A task's model, and the reduced models that it is compared with, fitted on one fold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from affectline.config.task import Task
from affectline.models.examples import Examples
from affectline.models.fusion import Fusion, fit_fusion
from affectline.models.networks import NETWORKS
from affectline.models.networks.contract import Blueprint
from affectline.models.networks.layers import Output, Standardise
from affectline.models.probe import Probe, choose_probe
from affectline.models.trainer import Lesson, descend, seeded
from affectline.scoring.splits import Fold, Rows

# Enough training samples to standardise a network's inputs by.
MOMENT_ROWS = 2048


@dataclass(frozen=True)
class System:
    name: str
    seed: int
    model: nn.Module
    # The streams that it reads.
    examples: Examples
    # What validation chose: a penalty, or an epoch.
    choices: dict[str, float]
    # Outputs for the fold's `validation_rows`. A network has none: it is validated on the `holdout`.
    held_out: Tensor | None = None


def count_systems(task: Task, examples: Examples) -> int:
    """How many `fit_systems` yields."""
    if task.architecture in NETWORKS:
        return task.seeds * len(_variants(task, examples))
    return 1 + len(examples.features)


def step_bytes(task: Task, examples: Examples) -> int:
    """The inputs of one training step, for torch to divide between its threads. A probe divides its own."""
    network = NETWORKS.get(task.architecture)
    return network.schedule.batch_rows * examples.row_bytes if network else 0


def fit_systems(task: Task, lesson: Lesson, fold: Fold) -> Iterator[System]:
    if task.architecture not in NETWORKS:
        yield from _fit_linear(task, lesson, fold)
        return
    for name, (examples, ablation) in _variants(task, lesson.examples).items():
        blueprint = Blueprint(task, examples.shapes, lesson.targets.shape[1], ablation)
        for seed in task.seed_list:
            network, epoch = _fit_network(blueprint, replace(lesson, examples=examples), fold, seed)
            yield System(name, seed, network, examples, {"epoch": epoch})


def blank_model(task: Task, shapes: Mapping[str, Sequence[int]], outputs: int) -> nn.Module:
    """The task's own model, for stored weights to be loaded into."""
    if task.architecture in NETWORKS:
        return NETWORKS[task.architecture](Blueprint(task, shapes, outputs))
    if task.model == "fusion":
        return Fusion({name: Probe({name: shape}, outputs) for name, shape in shapes.items()})
    return Probe(shapes, outputs)


def _fit_linear(task: Task, lesson: Lesson, fold: Fold) -> Iterator[System]:
    probes = {}
    for name in lesson.examples.features:
        examples = lesson.examples.only(name)
        probes[name] = chosen = choose_probe(replace(lesson, examples=examples), fold)
        yield System(
            f"{name} alone", task.seed, chosen.probe, examples, {"penalty": chosen.penalty}, chosen.held_out
        )
    if task.model == "fusion":
        fusion, held_out = fit_fusion(probes, lesson, fold)
        yield System(task.model, task.seed, fusion, lesson.examples, {}, held_out)
    else:
        joint = choose_probe(lesson, fold) if len(probes) > 1 else chosen
        yield System(
            task.model, task.seed, joint.probe, lesson.examples, {"penalty": joint.penalty}, joint.held_out
        )


def _variants(task: Task, examples: Examples) -> dict[str, tuple[Examples, str | None]]:
    """system -> the streams that it reads, and the network's ablation"""
    kind, features = NETWORKS[task.architecture], examples.features
    variants: dict[str, tuple[Examples, str | None]] = {task.model: (examples, None)}
    if task.ablations:
        variants |= {name: (examples, name) for name in kind.ablations(Blueprint(task, examples.shapes, 0))}
    if task.ablations and len(features) > 1:
        for name, omitted in kind.omissions.items():
            if omitted in features:
                variants[name] = examples.only(*(set(features) - {omitted})), None
        variants |= {f"{name} alone": (examples.only(name), None) for name in features}
    return variants


def _fit_network(blueprint: Blueprint, lesson: Lesson, fold: Fold, seed: int) -> tuple[nn.Module, int]:
    task, (fit, held) = blueprint.task, fold.holdout
    kind = NETWORKS[task.architecture]
    with seeded(seed):
        network = kind(blueprint)
        set_buffers(network, lesson, fit, seed)
        schedule = replace(kind.schedule, epochs=task.epochs)
        return network, descend(network.to(lesson.examples.device), lesson, fit, held, schedule)


def set_buffers(network: nn.Module, lesson: Lesson, fit: Rows, seed: int) -> None:
    """What a network takes from its training rows before it is trained."""
    moments = lesson.examples.moments(np.random.default_rng(seed).permutation(fit)[:MOMENT_ROWS])
    for part in network.modules():
        if isinstance(part, Standardise):
            part.centre, part.spread = (own.clone() for own in moments[part.stream])
        elif isinstance(part, Output):
            part.prior = lesson.head.prior(lesson.targets[fit])
