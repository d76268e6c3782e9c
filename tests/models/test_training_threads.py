"""Models whose steps are small keep torch to one thread, since its others would spin between the steps."""

import numpy as np
import pytest
import torch

from affectline.models.training import linear as probe
from affectline.models.training.heads import SingleLabel
from affectline.models.training.trainer import TrainingData
from made_up_features import examples_of, project_with_features, train

pytestmark = pytest.mark.slow


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


class EnoughError(Exception):
    pass


@pytest.mark.parametrize(
    "task", [{}, {"model": "fusion"}, {"model": "fusion", "fusion": "conv_attention"}], ids=str
)
def test_a_large_dataset_does_not_make_the_steps_large(
    tmp_path, small_models, monkeypatch, two_threads, task
):
    def stop(*_):
        raise EnoughError(torch.get_num_threads())

    rows = [{"label": "ab"[at % 2], "split": "train" if at else "test"} for at in range(520)]
    project_with_features(
        tmp_path, small_models, rows, {"text": lambda at: {"embedding": np.full(4096, at / 9)}}, **task
    )
    monkeypatch.setattr("affectline.models.training.examples.Examples.moments", stop)
    with pytest.raises(EnoughError, match=r"^1$"):
        train(tmp_path)
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("resident_bytes", [0, probe.RESIDENT_BYTES])
def test_a_probe_is_the_same_on_any_number_of_threads(monkeypatch, resident_bytes):
    values = np.random.default_rng(0).normal(size=(200, 6))
    head = SingleLabel([[str(row.argmax())] for row in values])
    examples = examples_of({"text": values}, {"text": np.ones(200, bool)}, 6)

    def weight(threads):
        (fitted,) = probe.fit_linear(
            TrainingData(examples, head, head.targets, threads=threads), np.arange(200), [0.1]
        )
        return fitted.weight

    whole = weight(1)
    monkeypatch.setattr(probe, "PIECE_BYTES", 500)
    monkeypatch.setattr(probe, "RESIDENT_BYTES", resident_bytes)
    assert torch.equal(weight(1), pieces := weight(3))
    assert torch.allclose(whole, pieces, atol=1e-3)
