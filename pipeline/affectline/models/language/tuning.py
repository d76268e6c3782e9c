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
from affectline.scoring.splits import HOLDOUT_PARTS, Fold, Rows

DEFAULT_EPOCHS = 3
# Validating on more than this share of an epoch's samples would take a good part of a short run.
HELD_SHARE = 1 / 16
MIN_HELD_ROWS = 128


@dataclass(frozen=True)
class TuningData(TrainingData):
    examples: PromptedExamples
    # [N]: the same number for the turns of one dialogue
    dialogues: np.ndarray
    request: Request
    # What the model learns to write for each sample, and None for the fold's test rows. Empty if it chooses.
    texts: Sequence[str | None]

    def shuffled(self, rows: Rows) -> Rows:
        """Shuffles whole dialogues, whose turns can then share one reading of what was said before."""
        places = torch.randperm(len(self.dialogues)).numpy()[self.dialogues[rows]]
        return rows[np.argsort(places, kind="stable")]

    def batch_loss(self, network: nn.Module, rows: Rows) -> Tensor:
        if not self.texts:
            return super().batch_loss(network, rows)
        assert isinstance(network, LanguageNetwork)
        texts = [text for row in rows if (text := self.texts[row]) is not None]
        return network.text_loss(self.examples.batch(rows), self.request, texts).mean()

    @torch.no_grad()
    def validate(self, network: nn.Module, rows: Rows) -> float:
        network.eval()
        total = sum(float(self.batch_loss(network, own)) * len(own) for own in self.examples.chunks(rows))
        return total / len(rows)


class Stage(NamedTuple):
    data: TuningData
    fit_rows: Rows
    held_rows: Rows


def stages_of(settings: LanguageSettings, task: TaskData, data: TrainingData, fold: Fold) -> list[Stage]:
    """Returns one fold's stages, each with the rows that it is fitted and validated on."""
    examples = data.examples
    assert isinstance(examples, PromptedExamples)
    tested, first_turns, stages = set(fold.test.tolist()), dict[object, int](), []
    names = task.dialogues if settings.past_turns else [None] * len(task.rows)
    dialogues = np.array([first_turns.setdefault(name or at, at) for at, name in enumerate(names)])
    for request in (task.head, "explanation") if settings.reasons else (task.head,):
        texts = [None if at in tested else text for at, text in enumerate(examples.texts.get(request, ()))]
        tuning = TuningData(examples, data.head, data.targets, dialogues, request, texts)
        fit, held = (own[[texts[row] is not None for row in own]] if texts else own for own in fold.holdout)
        if len(fit) < 1 + (not len(held)):
            raise ProjectError(
                f"Too few training samples have a label and a text in '{settings.reasons}'. Add some."
            )
        if not len(held):
            held, fit = np.split(fit, [math.ceil(len(fit) / HOLDOUT_PARTS)])
        epoch_rows = min(len(fit), (settings.steps or len(fit)) * settings.batch)
        with seeded(task.seed):
            held = tuning.shuffled(held)[: max(MIN_HELD_ROWS, int(HELD_SHARE * epoch_rows))]
        stages.append(Stage(tuning, fit, held))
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
