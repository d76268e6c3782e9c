"""The two stages that tune a language model, as lessons for the trainer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from affectline.config.task import Task
from affectline.errors import ProjectError
from affectline.models.language.network import Language
from affectline.models.language.prompts import Request
from affectline.models.trainer import Lesson, Schedule, seeded
from affectline.scoring.splits import HOLDOUT_PARTS, Rows

USUAL_EPOCHS = 3
# Validating on more than this share of an epoch's samples would take a good part of a short run.
HELD_SHARE = 1 / 16
MIN_HELD_ROWS = 128


@dataclass(frozen=True)
class Stage(Lesson):
    # [N]: the same number for the turns of one dialogue
    dialogues: np.ndarray
    request: Request
    # What the model learns to write for each sample, and None for the fold's test rows. Empty if it chooses.
    texts: Sequence[str | None]

    def shuffled(self, rows: Rows) -> Rows:
        """Whole dialogues, whose turns can then share one reading of what was said before."""
        places = torch.randperm(len(self.dialogues)).numpy()[self.dialogues[rows]]
        return rows[np.argsort(places, kind="stable")]

    def attempt(self, network: nn.Module, rows: Rows) -> Tensor:
        if not self.texts:
            return super().attempt(network, rows)
        assert isinstance(network, Language)
        texts = [text for row in rows if (text := self.texts[row]) is not None]
        return network.surprise(self.examples.batch(rows), self.request, texts).mean()

    @torch.no_grad()
    def validate(self, network: nn.Module, rows: Rows) -> float:
        network.eval()
        return sum(float(self.attempt(network, own)) * len(own) for own in self.examples.chunks(rows)) / len(
            rows
        )

    def rows(self, fit: Rows, held: Rows, task: Task) -> tuple[Rows, Rows]:
        """Of a fold's rows to fit on and to validate on, those that this stage uses."""
        if self.texts:
            fit, held = (own[[self.texts[row] is not None for row in own]] for own in (fit, held))
        if len(fit) < 1 + (not len(held)):
            raise ProjectError(
                f"Too few training samples have a label and a text in '{task.reasons}'. Add some."
            )
        if not len(held):
            held, fit = np.split(fit, [math.ceil(len(fit) / HOLDOUT_PARTS)])
        epoch_rows = min(len(fit), (task.steps or len(fit)) * task.batch)
        with seeded(task.seed):
            return fit, self.shuffled(held)[: max(MIN_HELD_ROWS, int(HELD_SHARE * epoch_rows))]


def schedule(task: Task) -> Schedule:
    return Schedule(
        epochs=task.epochs or task.steps or USUAL_EPOCHS,
        steps=task.steps,
        rate=task.rate,
        batch_rows=task.batch,
        accumulate=task.accumulate,
        annealed=True,
    )
