"""A task's stored models, and what they answer for new samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import compress, islice
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from affectline.config.project_file import ProjectFile
from affectline.errors import ProjectError, StaleError
from affectline.extraction.feature_index import FeatureIndex
from affectline.models.contract import Predictions, Shapes
from affectline.models.task_data import TaskFold, TaskSample
from affectline.models.training.disk_array import DiskArray
from affectline.models.training.examples import Stream
from affectline.models.training.heads import Head
from affectline.scoring.spellings import respell
from affectline.store.layout import ModelFiles
from affectline.store.weights_checksum import weights_are_damaged
from affectline.tasks.examples import open_examples
from affectline.tasks.fitting import head_of
from affectline.tasks.folds import folds_of
from affectline.tasks.plan import Plan


def predict_rows(
    plan: Plan,
    shapes: Shapes,
    rows: Sequence[TaskSample],
    indexes: Mapping[str, FeatureIndex],
    file: ProjectFile,
) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """Returns each row's prediction as JSON, and feature -> bool [rows] for whether the row has it."""
    dataset, task = rows[0].dataset, plan.task
    head, folds = head_of(plan), list(islice(folds_of(plan), plan.fold_count(plan.protocols[0])))
    new, weights = replace(plan.task_data, rows=rows, labels=[None] * len(rows)), _load(plan.model_files)
    stored = {(dataset, feature): index for feature, index in indexes.items()}
    with open_examples(task.model, new, stored, file, head) as examples, ExitStack() as files:
        seen = {
            feature: examples.only(feature).has_input(np.arange(len(rows))) for feature in examples.features
        }
        streams = dict(examples.streams)
        for name in shapes.keys() - streams.keys():
            # None of the new samples has this feature.
            array = files.enter_context(closing(DiskArray(file.local_folder.root, tuple(shapes[name]))))
            streams[name] = Stream(name.partition("/")[0], array, np.zeros((len(rows), array.shape[0]), bool))
        examples = replace(examples, streams={name: streams[name] for name in shapes})
        if examples.shapes != {name: tuple(shape) for name, shape in shapes.items()}:
            raise ProjectError("The features of these files differ in size from those that were trained on.")
        seeds = range(task.seed, task.seed + task.model.seed_count)
        states = [_under(fold.prefix(seed), weights) for fold in folds for seed in seeds]
        predictions = task.model.predict(new, head, task.model.prepare(new, head, examples), states)
    priors = torch.stack([_prior(plan, head, fold, dataset) for fold in folds]).mean(dim=0)
    return list(_as_json(plan, dataset, head, predictions, task.balance * priors, examples.class_mask)), seen


def _load(model: ModelFiles) -> dict[str, Tensor]:
    path = model.weights
    if weights_are_damaged(model):
        raise StaleError(f"{path} is damaged. Run `affectline verify`, then `affectline run`.")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise StaleError(f"{path} is damaged ({error}). Delete it, and run `affectline run`.") from error


def _under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _prior(plan: Plan, head: Head, fold: TaskFold, dataset: str) -> Tensor:
    """Returns the prior [C] as in training: among the dataset's own training rows, or else among all."""
    train = fold.train.tolist()
    return head.prior(head.targets[[at for at in train if plan.rows[at].dataset == dataset] or train])


def _as_json(
    plan: Plan, dataset: str, head: Head, predictions: Predictions, shift: Tensor, class_mask: Tensor
) -> Iterator[dict[str, Any]]:
    spellings = plan.answer_spellings(dataset)
    dataset_names = {
        name: spellings.get(spelling, spelling)
        for name, spelling in plan.task_data.inverse_class_map(dataset).items()
    }
    classes = [dataset_names.get(name, name) for name in head.classes]
    decided = head.decide(predictions.outputs - shift, class_mask)
    for at, values in enumerate(head.predict(predictions.outputs, class_mask).tolist()):
        spelt: dict[str, Any] = {"label": ", ".join(dataset_names.get(name, name) for name in decided[at])}
        if predictions.labels:
            spelt["label"] = respell(predictions.labels[at], spellings, plan.head)
        elif plan.head == "sentiment":
            (spelt["value"],) = values
        else:
            spelt["probabilities"] = dict(
                compress(zip(classes, values, strict=True), class_mask[at].tolist())
            )
        yield spelt | ({"explanation": predictions.explanations[at]} if predictions.explanations else {})
