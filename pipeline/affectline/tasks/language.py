"""Tuning a task's language model on each fold, and collecting what it answers."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from affectline.errors import DeviceMemoryError, ProjectError, is_out_of_device_memory
from affectline.models.checkpoint import Checkpoint
from affectline.models.examples import Examples
from affectline.models.heads import Head
from affectline.models.language.backbone import Backbone, load_backbone
from affectline.models.language.network import Language
from affectline.models.language.prompts import Request, explanation
from affectline.models.language.tuning import Stage, schedule
from affectline.models.systems import set_buffers
from affectline.models.trainer import Lesson, descend, infer, seeded, weights_of
from affectline.scoring.labels import polarity, words
from affectline.scoring.spellings import aligned
from affectline.scoring.splits import Rows
from affectline.store.keys import digest
from affectline.tasks.plan import Plan
from affectline.tasks.rounds import Answers, HeldOut, Round
from affectline.tasks.scripts import choices_of

UNTUNED = "untuned"
_EXPLAINER = "explainer/"

logger = logging.getLogger(__name__)


class _Course(NamedTuple):
    stage: Stage
    fit: Rows
    held: Rows


class Tuner:
    def __init__(self, plan: Plan, checkpoints: Path, device: torch.device) -> None:
        self._plan, self._folder = plan, checkpoints
        self._backbone = _backbone_of(plan, device)
        self._texts, prompter = _texts_to_learn(plan), self._backbone.prompter
        for request, texts in self._texts.items():
            if cut := sum(prompter.is_cut(text, request) for text in texts if text):
                column = plan.task.reasons if request == "explanation" else plan.task.label
                most = prompter.answer_tokens(request)
                logger.warning("%d texts in '%s' are learnt only up to %d tokens.", cut, column, most)
        if unused := [row for row in plan.rows if row.reason and not row.label and row.split != "test"]:
            logger.warning(
                "%d samples, such as '%s' of '%s', have a text in '%s' but are neither learnt from nor "
                "explained. Give them a label, or without `folds` the split 'test'.",
                *(len(unused), unused[0].id, unused[0].dataset, plan.task.reasons),
            )
        first: dict[object, int] = {}
        dialogues = plan.dialogues if plan.task.past_turns else [None] * len(plan.rows)
        self._dialogues = np.array([first.setdefault(own or at, at) for at, own in enumerate(dialogues)])

    def count(self, lesson: Lesson, round_: Round) -> int:
        """How far `answers` advances: its training steps, and the passes in which it answers."""
        task, examples = self._plan.task, lesson.examples
        courses = self._courses(lesson, round_)
        steps = sum(schedule(task).count_steps(len(own.fit)) for own in courses)
        passes, untuned = (len(list(own.chunks(round_.rows))) for own in (examples, examples.only()))
        passes += len(list(examples.chunks(self._explained(round_))))
        passes += len(list(examples.chunks(courses[0].held))) if task.folds else 0
        return task.seeds * (steps + passes) + task.ablations * untuned

    def answers(self, lesson: Lesson, round_: Round, advance: Callable[[int], None]) -> Iterator[Answers]:
        try:
            yield from self._answers(lesson, round_, advance)
        except RuntimeError as error:
            if not is_out_of_device_memory(error):
                raise
            raise DeviceMemoryError(
                "The device is out of memory, even for one sample at a time. "
                "Lower `tokens` or `past_turns`, or name a smaller `language_model`."
            ) from error

    def _answers(self, lesson: Lesson, round_: Round, advance: Callable[[int], None]) -> Iterator[Answers]:
        plan, task, examples = self._plan, self._plan.task, lesson.examples
        datasets = [plan.rows[row].dataset for row in round_.rows]
        first, *second = self._courses(lesson, round_)

        def tune(network: Language, course: _Course, seed: int) -> int:
            path = self._folder / f"{digest([round_.prefix(seed), course.stage.request])}.safetensors"
            epoch = descend(network, *course, schedule(task), Checkpoint(path), advance)
            if not epoch:
                logger.warning(
                    "No epoch improved the %s of '%s', so they are kept untuned. Change `rate`, or "
                    "add samples.",
                    "labels" if course is first else "explanations",
                    task.language_model,
                )
            return epoch

        for seed in task.seed_list:
            with seeded(seed):
                network = Language(self._backbone, plan.head, examples.shapes, task.width)
                set_buffers(network, lesson, first.fit, seed)
                choices = {"epoch": tune(network.to(examples.device), first, seed)}
            # The labels are the first stage's, so that learning to explain costs no recognition.
            outputs, labels = _recognise(plan, lesson.head, network, examples, round_.rows, datasets, advance)
            weights, explanations, held_out = weights_of(network), None, None
            if task.folds:
                owners = [plan.rows[row].dataset for row in first.held]
                held = _recognise(plan, lesson.head, network, examples, first.held, owners, advance)
                held_out = HeldOut(first.held, *held)
            for course in second:
                with seeded(seed):
                    choices["explainer_epoch"] = tune(network, course, seed)
                weights |= {_EXPLAINER + name: own for name, own in weights_of(network).items()}
                rows = self._explained(round_)
                texts = _write(network, examples, rows, "explanation", advance)
                explanations = list(map(dict(zip(rows, texts, strict=True)).get, round_.rows))
            yield Answers(task.model, seed, outputs, choices, weights, labels, explanations, held_out)
        if task.ablations:
            # With no trained projector, it reads the words alone.
            with seeded(task.seed):
                network = Language(self._backbone, plan.head, {}, None)
            outputs, labels = _recognise(
                plan, lesson.head, network, examples.only(), round_.rows, datasets, advance
            )
            yield Answers(UNTUNED, task.seed, outputs, labels=labels)

    def _courses(self, lesson: Lesson, round_: Round) -> list[_Course]:
        plan, tested = self._plan, set(round_.fold.test.tolist())
        courses = []
        for request in (plan.head, "explanation") if plan.task.reasons else (plan.head,):
            texts = [None if at in tested else text for at, text in enumerate(self._texts.get(request, ()))]
            stage = Stage(lesson.examples, lesson.head, lesson.targets, self._dialogues, request, texts)
            courses.append(_Course(stage, *stage.rows(*round_.fold.holdout, plan.task)))
        return courses

    def _explained(self, round_: Round) -> Rows:
        return round_.fold.test[[self._plan.rows[row].explained for row in round_.fold.test]]


def apply_language(
    plan: Plan, head: Head, dataset: str, examples: Examples, states: Sequence[Mapping[str, Tensor]]
) -> Answers:
    """What a trained task answers for new examples, with the streams that it was trained on.

    `states` are the weights of its folds and seeds. Their outputs are averaged, and the first one writes.
    """
    rows, choices = np.arange(len(examples.scripts)), choices_of(plan, head, dataset)
    examples = replace(examples, scripts=[replace(own, choices=choices) for own in examples.scripts])
    network = Language(_backbone_of(plan, examples.device), plan.head, examples.shapes, plan.task.width)
    names, outputs, explanations = list(network.to(examples.device).state_dict()), [], None
    for state in states[:1] if plan.head == "multi" else states:
        network.load_state_dict({name: state[name] for name in names})
        own, labels = _recognise(plan, head, network, examples, rows, [dataset] * len(rows), _unwatched)
        outputs.append(own)
    if plan.task.reasons:
        network.load_state_dict({name: states[0][_EXPLAINER + name] for name in names})
        explanations = _write(network, examples, rows, "explanation", _unwatched)
    mean = torch.stack(outputs).mean(dim=0)
    return Answers(plan.task.model, plan.task.seed, mean, labels=labels, explanations=explanations)


def _backbone_of(plan: Plan, device: torch.device) -> Backbone:
    assert plan.language_model
    if plan.language_model.weights is None:
        raise ProjectError(f"'{plan.task.language_model}' is not on this machine. Run `affectline run`.")
    return load_backbone(plan.language_model.weights, plan.task, device)


def _texts_to_learn(plan: Plan) -> dict[Request, list[str | None]]:
    """For each stage that writes, what it should write for each sample."""
    labels, texts = plan.learnable_labels, dict[Request, list[str | None]]()
    if plan.head == "multi":
        texts["multi"] = labels = [label and ", ".join(words(label)) for label in labels]
    elif plan.head == "sentiment":
        labels = [label and polarity(label) for label in labels]
    if plan.task.reasons:
        texts["explanation"] = [
            explanation(row.reason, label) if row.reason and label else None
            for row, label in zip(plan.rows, labels, strict=True)
        ]
    return texts


def _unwatched(passes: int) -> None:
    """In place of a progress bar."""


def _passes(examples: Examples, rows: Rows, advance: Callable[[int], None]) -> Iterator[Rows]:
    for chunk in examples.chunks(rows):
        yield chunk
        advance(1)


def _write(
    network: Language, examples: Examples, rows: Rows, request: Request, advance: Callable[[int], None]
) -> list[str]:
    batches = map(examples.batch, _passes(examples, rows, advance))
    return [text for batch in batches for text in network.write(batch, request)]


def _recognise(
    plan: Plan,
    head: Head,
    network: Language,
    examples: Examples,
    rows: Rows,
    datasets: Sequence[str],
    advance: Callable[[int], None],
) -> tuple[Tensor, list[str] | None]:
    """Outputs [rows, C], and the labels where those are written."""
    if plan.head != "multi":
        return torch.cat([infer(network, examples, own) for own in _passes(examples, rows, advance)]), None
    texts, labels, outputs = _write(network, examples, rows, "multi", advance), [], []
    for row, dataset, text in zip(rows, datasets, texts, strict=True):
        names = words(text.partition("\n")[0].rstrip(". "))
        if offered := examples.scripts[row].choices:
            spellings = aligned(offered, names, "single")
            names = [
                name for name in dict.fromkeys(spellings.get(own, own) for own in names) if name in offered
            ]
        labels.append(", ".join(names))
        listed = {plan.shared_labels(dataset).get(name, name) for name in names}
        outputs.append([torch.inf if name in listed else -torch.inf for name in head.classes])
    return torch.tensor(outputs), labels
