"""A task's stored models, and what they answer for new samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from affectline.config.project_file import ProjectFile
from affectline.errors import ProjectError, StaleError
from affectline.extraction.survey import Survey
from affectline.features.encoders.devices import choose_device
from affectline.models.examples import Examples, Stream
from affectline.models.heads import Head
from affectline.models.spool import Spool
from affectline.models.systems import blank_model
from affectline.models.trainer import infer
from affectline.scoring.spellings import respelt
from affectline.store.layout import ModelFiles
from affectline.store.seals import is_seal_broken
from affectline.tasks.fitting import head_of
from affectline.tasks.inputs import open_examples
from affectline.tasks.language import apply_language
from affectline.tasks.plan import Plan
from affectline.tasks.rounds import Answers, Round, rounds_of
from affectline.tasks.rows import Row

Shapes = Mapping[str, Sequence[int]]


@dataclass(frozen=True, kw_only=True)
class _NewPlan(Plan):
    """Other rows, with the classes of the plan that was trained."""

    trained: Plan

    def shared_labels(self, dataset: str) -> Mapping[str, str]:
        return self.trained.shared_labels(dataset)

    def answer_spellings(self, dataset: str) -> Mapping[str, str]:
        return self.trained.answer_spellings(dataset)


def answer(
    plan: Plan, shapes: Shapes, rows: Sequence[Row], surveys: Mapping[str, Survey], file: ProjectFile
) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """Each row's answer as a JSON object, and feature -> bool [rows] for whether the model saw it."""
    dataset, task = rows[0].dataset, plan.task
    head, rounds = head_of(plan), list(islice(rounds_of(plan), task.folds or 1))
    own: dict[str, Any] = {
        "rows": rows,
        "members": {dataset: plan.members[dataset]},
        "surveys": {(dataset, feature): survey for feature, survey in surveys.items()},
    }
    new = _NewPlan(**{field.name: getattr(plan, field.name) for field in fields(plan)} | own, trained=plan)
    device, weights = choose_device(file.options.device), _load(plan.model_files)
    with open_examples(new, file, head, device) as examples, ExitStack() as spools:
        seen = {feature: examples.only(feature).sees(np.arange(len(rows))) for feature in examples.features}
        streams = {
            name: examples.streams.get(name) or _masked(spools, file.private.root, len(rows), tuple(shape))
            for name, shape in shapes.items()
        }
        examples = replace(examples, streams=streams)
        if examples.shapes != {name: tuple(shape) for name, shape in shapes.items()}:
            raise ProjectError("The features of these files differ in size from those that were trained on.")
        states = [_under(round_.prefix(seed), weights) for round_ in rounds for seed in task.seed_list]
        if plan.language_model:
            answers = apply_language(plan, head, dataset, examples, states)
        else:
            answers = _ask_together(new, head, examples, states)
    priors = torch.stack([_prior(plan, head, round_, dataset) for round_ in rounds]).mean(dim=0)
    return list(_spelt(new, head, answers, task.balance * priors, examples.allowed)), seen


def _load(model: ModelFiles) -> dict[str, Tensor]:
    path = model.weights
    if is_seal_broken(model):
        raise StaleError(f"{path} is damaged. Run `affectline verify`, then `affectline run`.")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise StaleError(f"{path} is damaged ({error}). Delete it, and run `affectline run`.") from error


def _under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): own for name, own in weights.items() if name.startswith(prefix)}


def _masked(spools: ExitStack, folder: Path, rows: int, shape: tuple[int, ...]) -> Stream:
    """For a feature that none of the new samples has."""
    return Stream("", spools.enter_context(closing(Spool(folder, shape))), np.zeros((rows, shape[0]), bool))


def _ask_together(
    new: Plan, head: Head, examples: Examples, states: Sequence[Mapping[str, Tensor]]
) -> Answers:
    """The mean of the models' outputs."""
    model, outputs = blank_model(new.task, examples.shapes, len(head.classes)), []
    for state in states:
        model.load_state_dict(state)
        outputs.append(infer(model.to(examples.device), examples, np.arange(len(new.rows))))
    return Answers(new.task.model, new.task.seed, torch.stack(outputs).mean(dim=0))


def _prior(plan: Plan, head: Head, round_: Round, dataset: str) -> Tensor:
    """[C], as in training: among the dataset's own training rows, or else among all."""
    train = round_.fold.train.tolist()
    return head.prior(head.targets[[at for at in train if plan.rows[at].dataset == dataset] or train])


def _spelt(
    new: Plan, head: Head, answers: Answers, shift: Tensor, allowed: Tensor
) -> Iterator[dict[str, Any]]:
    spellings = new.answer_spellings(dataset := new.rows[0].dataset)
    own_names = {name: spellings.get(own, own) for name, own in new.own_labels(dataset).items()}
    classes = [own_names.get(name, name) for name in head.classes]
    decided = head.decide(answers.outputs - shift, allowed)
    for at, values in enumerate(head.predict(answers.outputs, allowed).tolist()):
        spelt: dict[str, Any] = {"label": ", ".join(own_names.get(name, name) for name in decided[at])}
        if answers.labels:
            spelt["label"] = respelt(answers.labels[at], spellings, new.head)
        elif new.head == "sentiment":
            (spelt["value"],) = values
        else:
            spelt["probabilities"] = dict(compress(zip(classes, values, strict=True), allowed[at].tolist()))
        yield spelt | ({"explanation": answers.explanations[at]} if answers.explanations else {})
