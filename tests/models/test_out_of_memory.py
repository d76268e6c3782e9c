"""Training that runs out of memory goes on in smaller passes, to the same model."""

import numpy as np
import pytest
import torch

from affectline.models.training.heads import SingleLabel
from affectline.models.training.trainer import Schedule, TrainingData, infer, seeded, train_network
from made_up_features import examples_of

ROWS = np.arange(64)


class Limited(torch.nn.Linear):
    """Runs out of memory beyond so many rows: in training, only once some gradients are in."""

    def __init__(self, most_rows, message):
        super().__init__(4, 2)
        self.most_rows, self.message = most_rows, message

    def forward(self, batch):
        (values,) = batch.values.values()
        if len(values) > self.most_rows:
            if self.training:
                self.weight.sum().backward()
            raise getattr(torch, "AcceleratorError", RuntimeError)(self.message)
        return super().forward(values.flatten(1))


def outputs(most_rows, message="CUDA error: out of memory"):
    with seeded(0):
        vectors = torch.randn(len(ROWS), 4)
        head = SingleLabel([[str(first > 0)] for first in vectors[:, 0].tolist()])
        examples = examples_of({"own": vectors}, {"own": torch.ones(len(ROWS), dtype=torch.bool)}, 2)
        network, schedule = Limited(most_rows, message), Schedule(epochs=3, rate=0.1)
        assert train_network(
            network, TrainingData(examples, head, head.targets), ROWS[:48], ROWS[48:], schedule
        )
    return infer(network, examples, ROWS)


def test_smaller_passes_train_the_same_model():
    torch.testing.assert_close(outputs(5), outputs(len(ROWS)), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("most_rows", "message"), [(0, "out of memory"), (16, "illegal memory access")])
def test_what_halving_cannot_mend_is_raised(most_rows, message):
    with pytest.raises(RuntimeError, match=message):
        outputs(most_rows, message)
