"""The declaration of `finetune`. The modules beside this one tune it and run it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from affectline.errors import ProjectError
from affectline.features.contract import Extractor
from affectline.features.text import TextExtractor
from affectline.features.weights import Weights
from affectline.models import views
from affectline.models.contract import Advance, Predictions, StateDict
from affectline.models.finetune.families import FAMILIES
from affectline.models.finetune.settings import FinetuneSettings
from affectline.models.task_data import TaskData, TaskFold
from affectline.samples import Sample

if TYPE_CHECKING:
    from affectline.models.training.examples import Examples
    from affectline.models.training.heads import Head
    from affectline.models.training.trainer import TrainingData

# Raise it whenever the same features and labels give other predictions.
VERSION = 1


class Finetune(FinetuneSettings):
    name = "finetune"
    description = (
        "the text encoder's upper layers, fine-tuned, together with a network on the frozen features"
    )
    reads_dialogues = True

    def extra_hashed_content(self, task_data: TaskData) -> list[Any]:
        return [VERSION, *self.frozen.extra_hashed_content(task_data)]

    def why_dataset_unusable(self, samples: Sequence[Sample]) -> str | None:
        if self.past_turns and not any(sample.dialogue for sample in samples):
            return "has no `dialogue`. Map that role, or remove `past_turns`."
        return None

    def encoder_weights(self, extractors: Sequence[Extractor], root: Path, *, download: bool) -> Weights:
        extractor = _tuned_feature(extractors)
        weights, table = extractor.find_weights(root, download=download), f"[features.{extractor.name}]"
        if (family := FAMILIES.get(weights.model_type or "")) is None or _is_unusual(weights.config()):
            raise ProjectError(
                f"`finetune` cannot tune '{extractor.model}'. In {table}, set `model` to one of "
                f"these families of encoders: {', '.join(FAMILIES)}."
            )
        if extractor.layer in (None, -1, weights.config().get(family.depth)):
            raise ProjectError(
                f"`finetune` tunes the layers above `layer`, and '{extractor.model}' has none there. "
                f"In {table}, `layer = -3` leaves the top two to tune, and `layer = 0` all."
            )
        return weights

    def view(self, extractor: Extractor) -> views.View:
        return self.frozen.view(extractor)

    def windows(self, task_data: TaskData) -> tuple[np.ndarray, int]:
        return self.frozen.windows(task_data)

    def prepare(self, task_data: TaskData, head: Head, examples: Examples) -> Examples:
        from affectline.models.finetune.examples import with_token_states

        extractor = _tuned_feature([feature.extractor for feature in examples.stored.values()])
        if not (task_data.pretrained and task_data.pretrained.weights):
            raise ProjectError(f"'{extractor.model}' is not on this machine. Run `affectline fetch`.")
        return with_token_states(examples, extractor, task_data.pretrained.weights)

    def count_steps(self, task_data: TaskData, training_data: TrainingData, fold: TaskFold) -> int:
        from affectline.models.finetune.fitting import count_steps

        return count_steps(self, training_data, fold)

    def fit(
        self, task_data: TaskData, training_data: TrainingData, fold: TaskFold, advance: Advance
    ) -> Iterator[Predictions]:
        from affectline.models.finetune.fitting import fit

        for seed in range(task_data.seed, task_data.seed + self.seeds):
            yield from fit(self, replace(task_data, seed=seed), training_data, fold, advance)

    def predict(
        self, task_data: TaskData, head: Head, examples: Examples, states: Sequence[StateDict]
    ) -> Predictions:
        from affectline.models.finetune.fitting import predict

        return predict(self, task_data, head, examples, states)


def _tuned_feature(extractors: Sequence[Extractor]) -> TextExtractor:
    """Returns the one feature that stores its token states."""
    found = [one for one in extractors if isinstance(one, TextExtractor) and one.token_states]
    if not found:
        raise ProjectError(
            "`finetune` needs a `text` feature that stores its token states. Add `token_states = true` and "
            "`layer = -3` to that feature's table, which leaves the top two layers to tune."
        )
    if len(found) > 1:
        raise ProjectError(
            f"`finetune` tunes one feature, and both '{found[0].name}' and '{found[1].name}' have "
            "`token_states`. Name one of them in the task's `features`."
        )
    return found[0]


def _is_unusual(config: Mapping[str, Any]) -> bool:
    """Whether a model of a known family attends in another way than the family does."""
    return bool(config.get("is_decoder")) or config.get("position_embedding_type") not in (None, "absolute")
