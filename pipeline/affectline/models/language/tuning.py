"""The stages that tune a language model: first on the labels, and then on the explanations, if any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from affectline.errors import ProjectError
from affectline.models.language.examples import PromptedExamples
from affectline.models.language.network import LanguageNetwork
from affectline.models.language.prompts import Request
from affectline.models.language.settings import LanguageSettings
from affectline.models.task_data import TaskData
from affectline.models.training.trainer import Schedule, TrainingData, seeded
from affectline.scoring.splits import SINGLE_VALIDATION_PARTS, Fold, RowIndices

DEFAULT_EPOCHS = 3
# Validating on more than this share of an epoch's samples would take a good part of a short run.
VALIDATION_SHARE = 1 / 16
MIN_VALIDATION_ROWS = 128


@dataclass(frozen=True)
class TuningData(TrainingData):
    """The training data of one stage, with the texts that the model learns to write."""

    examples: PromptedExamples
    # [N]: the same number for the turns of one dialogue
    dialogues: np.ndarray
    request: Request
    # What the model learns to write for each sample, and None for the fold's test rows. Empty if it chooses.
    texts: Sequence[str | None]

    def shuffled(self, rows: RowIndices) -> RowIndices:
        """Shuffles whole dialogues, whose turns can then share one reading of what was said before."""
        places = torch.randperm(len(self.dialogues)).numpy()[self.dialogues[rows]]
        return rows[np.argsort(places, kind="stable")]

    def batch_loss(self, network: nn.Module, rows: RowIndices) -> Tensor:
        if not self.texts:
            return super().batch_loss(network, rows)
        assert isinstance(network, LanguageNetwork)
        texts = [text for row in rows if (text := self.texts[row]) is not None]
        return network.text_loss(self.examples.batch(rows), self.request, texts).mean()

    @torch.no_grad()
    def validate(self, network: nn.Module, rows: RowIndices) -> float:
        network.eval()
        total = sum(
            float(self.batch_loss(network, chunk)) * len(chunk) for chunk in self.examples.chunks(rows)
        )
        return total / len(rows)


class Stage(NamedTuple):
    training_data: TuningData
    fit_rows: RowIndices
    validation_rows: RowIndices


def stages_of(
    settings: LanguageSettings, task_data: TaskData, training_data: TrainingData, fold: Fold
) -> list[Stage]:
    """Returns one fold's stages, each with the rows that it is fitted and validated on."""
    examples = training_data.examples
    assert isinstance(examples, PromptedExamples)
    tested, first_turns, stages = set(fold.test.tolist()), dict[object, int](), []
    names = task_data.dialogues if settings.past_turns else [None] * len(task_data.rows)
    dialogues = np.array([first_turns.setdefault(name or at, at) for at, name in enumerate(names)])
    for request in (task_data.head, "explanation") if settings.reasons else (task_data.head,):
        texts = [None if at in tested else text for at, text in enumerate(examples.texts.get(request, ()))]
        tuning = TuningData(examples, training_data.head, training_data.targets, dialogues, request, texts)
        fit_rows, validation_rows = (
            side[[texts[row] is not None for row in side]] if texts else side
            for side in fold.single_validation
        )
        if len(fit_rows) < 1 + (not len(validation_rows)):
            raise ProjectError(
                f"Too few training samples have a label and a text in '{settings.reasons}'. Add some."
            )
        if not len(validation_rows):
            validation_rows, fit_rows = np.split(
                fit_rows, [math.ceil(len(fit_rows) / SINGLE_VALIDATION_PARTS)]
            )
        epoch_rows = min(len(fit_rows), (settings.steps or len(fit_rows)) * settings.batch)
        with seeded(task_data.seed):
            validation_rows = tuning.shuffled(validation_rows)[
                : max(MIN_VALIDATION_ROWS, int(VALIDATION_SHARE * epoch_rows))
            ]
        stages.append(Stage(tuning, fit_rows, validation_rows))
    return stages


def schedule_of(settings: LanguageSettings) -> Schedule:
    return Schedule(
        epochs=settings.epochs or settings.steps or DEFAULT_EPOCHS,
        steps=settings.steps,
        rate=settings.rate,
        batch_rows=settings.batch,
        accumulate=settings.accumulate,
        annealed=True,
    )
