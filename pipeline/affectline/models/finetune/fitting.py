"""Fitting `finetune` on one fold: the tuned network, the frozen features' network, and their shares.

The two are trained apart. The frozen one needs many cheap epochs, and the tuned one can afford only a few.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from affectline.errors import ProjectError
from affectline.models.contract import Advance, Predictions, StateDict, ValidationPredictions, under
from affectline.models.finetune.examples import TokenExamples
from affectline.models.finetune.network import TunedNetwork
from affectline.models.finetune.settings import FinetuneSettings
from affectline.models.task_data import TaskData, TaskFold
from affectline.models.training import trainer
from affectline.models.training.checkpoint import Checkpoint
from affectline.models.training.examples import Examples
from affectline.models.training.heads import Head
from affectline.models.training.trainer import Schedule, TrainingData
from affectline.scoring.splits import RowIndices
from affectline.store.keys import digest

DEFAULT_EPOCHS = 2
# On few samples, there are as many more epochs as make this many steps.
MIN_STEPS = 200
FULL_RATE, LORA_RATE, HEAD_RATE = 5e-5, 5e-4, 1e-3
# The shares of the outputs that the tuned network can be given.
SHARES = tuple(tenths / 10 for tenths in range(11))
_FROZEN, _TUNED, _SHARE = "frozen/", "tuned/", "tuned_share"

logger = logging.getLogger(__name__)


def count_steps(model: FinetuneSettings, training_data: TrainingData, fold: TaskFold) -> int:
    rows = len(_examples_of(training_data.examples).with_tokens(fold.single_validation[0]))
    return model.seeds * (_schedule(model, rows).count_steps(rows) + 1)


def fit(
    model: FinetuneSettings,
    task_data: TaskData,
    training_data: TrainingData,
    fold: TaskFold,
    advance: Advance,
) -> Iterator[Predictions]:
    """Yields one seed's predictions: the model's, and then those of each of its two networks."""
    examples, held_out = _examples_of(training_data.examples), fold.single_validation[1]
    # With a dev split, the held-out rows are among the predicted ones.
    rows = np.union1d(fold.predicted, held_out)
    at_held_out, at_predicted = np.searchsorted(rows, held_out), np.searchsorted(rows, fold.predicted)
    tuned = _tune(model, task_data, training_data, fold, rows, advance)
    (frozen,) = model.frozen.fit(
        replace(task_data, cross_validated=False),
        replace(training_data, examples=examples.frozen()),
        replace(fold, predicted=rows),
        advance,
    )
    mixes = [_mix(examples, rows, frozen.outputs, tuned.outputs, share) for share in SHARES]
    best = int(np.argmin([training_data.loss(outputs[at_held_out], held_out) for outputs in mixes]))
    weights = {_FROZEN + name: tensor for name, tensor in frozen.weights.items()}
    weights |= {_TUNED + name: tensor for name, tensor in tuned.weights.items()}
    both = Predictions(
        model.name,
        task_data.seed,
        mixes[best],
        {**frozen.choices, **tuned.choices, _SHARE: SHARES[best]},
        weights | {_SHARE: torch.tensor(SHARES[best])},
    )
    for system in (both, tuned, replace(frozen, system="frozen")) if model.ablations else (both,):
        validation = ValidationPredictions(held_out, system.outputs[at_held_out])
        yield replace(
            system,
            outputs=system.outputs[at_predicted],
            validation=validation if task_data.cross_validated else None,
        )


def predict(
    model: FinetuneSettings, task_data: TaskData, head: Head, examples: Examples, states: Sequence[StateDict]
) -> Predictions:
    examples, rows, outputs = _examples_of(examples), np.arange(len(task_data.rows)), []
    network = TunedNetwork(examples.pretrained, model.lora_rank, len(head.classes)).to(examples.device)
    for state in states:
        frozen = model.frozen.predict(task_data, head, examples.frozen(), [under(_FROZEN, state)])
        network.load_state_dict(under(_TUNED, state))
        tuned = trainer.infer(network, examples.only(), rows)
        outputs.append(_mix(examples, rows, frozen.outputs, tuned, float(state[_SHARE])))
    return Predictions(model.name, task_data.seed, torch.stack(outputs).mean(dim=0))


def _tune(
    model: FinetuneSettings,
    task_data: TaskData,
    training_data: TrainingData,
    fold: TaskFold,
    rows: RowIndices,
    advance: Advance,
) -> Predictions:
    """Tunes the layers on the samples that have text, and returns their predictions for the rows."""
    examples, head = _examples_of(training_data.examples).only(), training_data.head
    fit_rows, held_out = map(examples.with_tokens, fold.single_validation)
    if not (len(fit_rows) and len(held_out)):
        raise ProjectError("Too few training samples have text for `finetune`. Add some, or change `model`.")
    path = task_data.checkpoints / f"{digest(fold.prefix(task_data.seed))}.safetensors"
    with trainer.seeded(task_data.seed):
        network = TunedNetwork(examples.pretrained, model.lora_rank, len(head.classes))
        network.output.prior = head.prior(training_data.targets[fit_rows])
        network.to(examples.device).standardise_by(examples, fit_rows)
        epoch = trainer.train_network(
            network,
            replace(training_data, examples=examples),
            fit_rows,
            held_out,
            _schedule(model, len(fit_rows)),
            Checkpoint(path),
            advance,
        )
    if not epoch:
        logger.warning("No epoch of `finetune` improved on the untuned layers. Lower `rate`, or add samples.")
    outputs = trainer.infer(network, examples, rows)
    return Predictions(
        "tuned alone", task_data.seed, outputs, {"tuned_epoch": epoch}, trainer.weights_of(network)
    )


def _schedule(model: FinetuneSettings, rows: int) -> Schedule:
    return Schedule(
        epochs=model.epochs
        or max(DEFAULT_EPOCHS, MIN_STEPS // max(rows // model.batch, trainer.MIN_EPOCH_STEPS)),
        rate=model.rate or (LORA_RATE if model.lora_rank else FULL_RATE),
        batch_rows=model.batch,
        annealed=True,
        module_rates={"output": HEAD_RATE},
    )


def _mix(examples: TokenExamples, rows: RowIndices, frozen: Tensor, tuned: Tensor, share: float) -> Tensor:
    """Returns the weighted mean of both networks' outputs, or the frozen one's for a row without text."""
    has_text = torch.from_numpy(np.isin(rows, examples.with_tokens(rows)))
    return torch.lerp(frozen, tuned, share * has_text[:, None])


def _examples_of(examples: Examples) -> TokenExamples:
    assert isinstance(examples, TokenExamples)
    return examples
