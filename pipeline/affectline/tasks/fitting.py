"""Fitting a task's model and its baselines on every fold, and storing what they predict."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from safetensors.torch import save
from torch import Tensor

from affectline.config.project_file import ProjectFile
from affectline.features.encoders.devices import choose_device
from affectline.models.heads import HEADS, Head
from affectline.models.systems import System, count_systems, fit_systems, step_bytes
from affectline.models.trainer import Lesson, infer, threads_for, weights_of
from affectline.progress import Progress
from affectline.scoring.labels import MAX_CLASSES, polarity
from affectline.scoring.splits import Rows
from affectline.store.arrays import to_column
from affectline.store.parts import FORMAT_VERSION, publish, write_part
from affectline.store.seals import seal_folder
from affectline.tasks.inputs import open_examples, require_inputs
from affectline.tasks.language import UNTUNED, Tuner
from affectline.tasks.plan import MODEL_VERSION, Plan
from affectline.tasks.rounds import Answers, HeldOut, Round, rounds_of

_VALIDATION_COLUMNS = ("dataset", "system", "fold_by", "seed", "gold", "label", "count")


class Fitter:
    """Fits a task's model, and the reduced ones, in one round."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def count(self, lesson: Lesson, round_: Round) -> int:
        """How far `answers` advances."""
        return count_systems(self._plan.task, lesson.examples)

    def answers(self, lesson: Lesson, round_: Round, advance: Callable[[int], None]) -> Iterator[Answers]:
        with threads_for(step_bytes(self._plan.task, lesson.examples)) as threads:
            for system in fit_systems(self._plan.task, replace(lesson, threads=threads), round_.fold):
                outputs = infer(system.model, system.examples, round_.rows)
                weights = weights_of(system.model) if system.name == self._plan.task.model else {}
                held_out = _held_out(system, round_) if self._plan.task.folds else None
                yield Answers(system.name, system.seed, outputs, system.choices, weights, held_out=held_out)
                advance(1)


def _held_out(system: System, round_: Round) -> HeldOut:
    if system.held_out is not None:
        return HeldOut(round_.fold.validation_rows, system.held_out)
    _, rows = round_.fold.holdout
    return HeldOut(rows, infer(system.model, system.examples, rows))


def fit_task(name: str, plan: Plan, file: ProjectFile, checkpoints: Path, progress: Progress) -> None:
    """Writes the weights, and then the predictions, whose presence marks the model as complete."""
    rounds, head, device = list(rounds_of(plan)), head_of(plan), choose_device(file.options.device)
    tensors: dict[str, Tensor] = {}
    tables, choices = [], defaultdict[str, list[Any]](list)
    datasets, validation = [row.dataset for row in plan.rows], Counter[tuple[Any, ...]]()
    with open_examples(plan, file, head, device) as examples:
        require_inputs(plan, examples)

        def lesson_of(round_: Round) -> Lesson:
            return Lesson(
                examples, head, head.targets.index_fill(0, torch.tensor(round_.fold.test), torch.nan)
            )

        fitter = Tuner(plan, checkpoints, device) if plan.language_model else Fitter(plan)
        with progress(f"{name}/model", sum(fitter.count(lesson_of(own), own) for own in rounds)) as advance:
            for round_ in rounds:
                lesson = lesson_of(round_)
                priors = _priors(lesson, round_, datasets)
                for answers in fitter.answers(lesson, round_, advance):
                    # The untuned model has not learnt the class shares.
                    shift = 0.0 if answers.system == UNTUNED else plan.task.balance * priors
                    tables.append(_predictions(plan, lesson, round_, answers, shift))
                    validation.update(_validated(plan, lesson, round_, answers, datasets))
                    choices[answers.system].append(answers.choices)
                    tensors |= {
                        round_.prefix(answers.seed) + key: own for key, own in answers.weights.items()
                    }
                for baseline, outputs in _majorities(plan, lesson, round_, priors):
                    tables.append(
                        _predictions(plan, lesson, round_, Answers(baseline, plan.task.seed, outputs), 0.0)
                    )
                validation.update(_validated_majorities(plan, lesson, round_, datasets))

    provenance = {
        "version": MODEL_VERSION,
        "task": plan.task.model_dump(mode="json"),
        "head": plan.head,
        "classes": head.classes,
        "shapes": examples.shapes,
        "recipes": {feature: survey.cache.recipe for (_, feature), survey in plan.surveys.items()},
        "choices": choices,
    }
    if plan.language_model:
        provenance["language_model"] = plan.language_model.digest
    content = save(tensors, {"affectline": json.dumps({**provenance, "format": FORMAT_VERSION})})
    publish(plan.model_files.weights, lambda temporary: temporary.write_bytes(content))
    seal_folder(plan.model_files)
    if validation:
        tallies = [
            dict(zip(_VALIDATION_COLUMNS, (*key, count), strict=True)) for key, count in validation.items()
        ]
        write_part(plan.model_files.validation, pa.Table.from_pylist(tallies), {"version": MODEL_VERSION})
    write_part(plan.model_files.predictions, pa.concat_tables(tables), provenance)


def head_of(plan: Plan) -> Head:
    kind = HEADS[plan.head]
    parsed = [
        None if label is None else [names.get(own, own) for own in kind.parse(label)]
        for row, label in zip(plan.rows, plan.learnable_labels, strict=True)
        for names in [plan.shared_labels(row.dataset)]
    ]
    if plan.language_model and plan.head == "multi":
        # It writes any words. The head, which serves the baselines, takes the commonest.
        common = dict(Counter(word for own in parsed for word in own or ()).most_common(MAX_CLASSES))
        parsed = [own and [word for word in own if word in common] for own in parsed]
    return kind(parsed)


def _priors(
    lesson: Lesson, round_: Round, keys: Sequence[Hashable], otherwise: Tensor | None = None
) -> Tensor:
    """[predicted rows, C]: the head's prior among the training rows with each one's key."""
    alike = defaultdict(list)
    for row in round_.fold.train.tolist():
        alike[keys[row]].append(row)
    if otherwise is None:
        otherwise = lesson.head.prior(lesson.targets[round_.fold.train]).expand(len(round_.rows), -1)
    priors = {key: lesson.head.prior(lesson.targets[rows]) for key, rows in alike.items()}
    return torch.stack([priors.get(keys[row], otherwise[at]) for at, row in enumerate(round_.rows.tolist())])


def _majorities(plan: Plan, lesson: Lesson, round_: Round, priors: Tensor) -> Iterator[tuple[str, Tensor]]:
    """The plain one, and what knowing only the listener or the song is worth where folds allow it."""
    yield "majority", priors
    for at, column in enumerate(plan.protocols):
        if len(plan.protocols) > 1 and column.casefold() != "id":
            own = _priors(lesson, round_, [(row.dataset, row.fold_units[at]) for row in plan.rows], priors)
            # Ties go to the class that is commoner overall.
            yield f"majority by {column}", own + 1e-4 * priors


def _decided(plan: Plan, lesson: Lesson, rows: Rows, outputs: Tensor) -> list[str]:
    """The labels that outputs [rows, C] stand for, in each row's own dataset."""
    own_names = {dataset: plan.own_labels(dataset) for dataset in plan.members}
    return [
        ", ".join(own_names[plan.rows[at].dataset].get(name, name) for name in names)
        for at, names in zip(
            rows.tolist(), lesson.head.decide(outputs, lesson.examples.allowed[rows]), strict=True
        )
    ]


def _validated(
    plan: Plan, lesson: Lesson, round_: Round, answers: Answers, datasets: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    if held := answers.held_out:
        shift = plan.task.balance * _priors(lesson, replace(round_, rows=held.rows), datasets)
        held = replace(held, outputs=held.outputs - shift)
        yield from _outcomes(plan, lesson, round_, answers.system, answers.seed, held)


def _validated_majorities(
    plan: Plan, lesson: Lesson, round_: Round, datasets: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    for fit, rows in round_.fold.validation if plan.task.folds else ():
        inner = replace(round_, fold=replace(round_.fold, train=fit), rows=rows)
        for baseline, outputs in _majorities(plan, lesson, inner, _priors(lesson, inner, datasets)):
            yield from _outcomes(plan, lesson, round_, baseline, plan.task.seed, HeldOut(rows, outputs))


def _outcomes(
    plan: Plan, lesson: Lesson, round_: Round, system: str, seed: int, held: HeldOut
) -> Iterator[tuple[Any, ...]]:
    """Each validation row's values in _VALIDATION_COLUMNS, which are then counted."""
    labels = held.labels or _decided(plan, lesson, held.rows, held.outputs)
    for at, label in zip(held.rows.tolist(), labels, strict=True):
        row = plan.rows[at]
        # Only the sign is scored, and each number would take a row of its own.
        gold = polarity(row.label or "") if plan.head == "sentiment" else row.label
        yield row.dataset, system, round_.fold_by, seed, gold, label


def _predictions(
    plan: Plan, lesson: Lesson, round_: Round, answers: Answers, shift: Tensor | float
) -> pa.Table:
    rows, allowed = [plan.rows[at] for at in round_.rows], lesson.examples.allowed[round_.rows]
    labels = answers.labels or _decided(plan, lesson, round_.rows, answers.outputs - shift)
    constants = {
        "system": answers.system,
        "fold_by": round_.fold_by,
        "fold": round_.number,
        "seed": answers.seed,
    }
    columns = {
        "dataset": [row.dataset for row in rows],
        "id": [row.id for row in rows],
        "split": [row.split or "test" for row in rows],
        **{name: [value] * len(rows) for name, value in constants.items()},
        "label": labels,
        lesson.head.column: to_column(list(lesson.head.predict(answers.outputs, allowed).numpy())),
    }
    if plan.task.reasons:
        columns["explanation"] = pa.array(answers.explanations or [None] * len(rows), pa.string())
    return pa.table(columns)
