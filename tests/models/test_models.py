from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from affectline.models.context_windows import CURRENT, OTHER, SAME, UNKNOWN, speaker_codes, turns
from affectline.models.fusion import GatedFusion
from affectline.models.probe import Probe
from affectline.models.task_data import TaskFold
from affectline.models.training import examples as examples_module
from affectline.models.training import linear as probe_module
from affectline.models.training.heads import SingleLabel
from affectline.models.training.linear import fit_linear
from affectline.models.training.trainer import TrainingData, infer
from affectline.scoring.splits import fixed_split_fold
from made_up_features import examples_of

CLASSES, TRAIN, TEST = 4, 240, 2000


def planted(signals, seed=0):
    """`signals` is modality -> (width, distance between the classes' means, share of rows that have it)."""
    generator = torch.Generator().manual_seed(seed)
    targets = torch.arange(TRAIN + TEST) % CLASSES
    vectors, present = {}, {}
    for name, (width, distance, share) in signals.items():
        means = distance * torch.eye(CLASSES, width)
        present[name] = torch.rand(len(targets), generator=generator) < share
        vectors[name] = means[targets] + torch.randn(len(targets), width, generator=generator)
        # Anything that looks at a masked row is poisoned by it.
        vectors[name][~present[name]] = torch.nan
    head = SingleLabel([[str(target)] for target in targets.tolist()])
    return TrainingData(examples_of(vectors, present, CLASSES), head, head.targets), targets


def accuracies(data, targets):
    splits = np.array(["train"] * TRAIN + ["test"] * TEST)
    fold = fixed_split_fold(splits, np.arange(len(splits)), np.ones(len(splits), bool), 0)
    fold = TaskFold(**vars(fold), fold_by="", number=0, predicted=fold.test)
    outputs = {
        predictions.system.removesuffix(" alone"): predictions.outputs
        for model in (Probe(), GatedFusion())
        for predictions in model.fit(
            SimpleNamespace(seed=0, feature_layers={}), data, fold, lambda steps: None
        )
    }
    assert all(output.isfinite().all() for output in outputs.values())
    return {
        name: 100 * (output.argmax(1) == targets[fold.test]).float().mean()
        for name, output in outputs.items()
    }


@pytest.mark.parametrize("in_memory", [True, False])
@pytest.mark.parametrize(("count", "penalty"), [(40, 0.1), (600, 0.01)])
def test_probe_is_scikit_learns_logistic_regression(count, penalty, in_memory, monkeypatch):
    if not in_memory:
        monkeypatch.setattr(probe_module, "RESIDENT_BYTES", 0)
        monkeypatch.setattr(examples_module, "CHUNK_BYTES", 10_000)
    (data, targets), rows = planted({"a": (80, 1.5, 1)}), np.arange(count)
    (probe,) = fit_linear(data, rows, [penalty])
    inputs = scale(data.examples.batch(rows).values["a"][:, 0, 0].double().numpy())
    theirs = LogisticRegression(C=1 / (penalty * count), tol=1e-9, max_iter=5000).fit(inputs, targets[rows])
    ours = infer(probe, data.examples, rows).softmax(dim=1)
    np.testing.assert_allclose(ours, theirs.predict_proba(inputs), atol=5e-3)


def test_fusion_is_not_misled_by_a_wide_useless_modality():
    result = accuracies(*planted({"good": (10, 2, 1), "noise": (600, 0, 1)}))
    assert result["fusion"] > result["good"] - 2
    assert result["fusion"] > result["probe"] + 10


def test_fusion_adds_up_independent_evidence():
    result = accuracies(*planted({"a": (10, 1.5, 1), "b": (10, 1.5, 1)}))
    assert result["fusion"] > max(result["a"], result["b"]) + 8


def test_fusion_uses_whichever_modality_is_there():
    result = accuracies(*planted({"a": (10, 6, 0.6), "b": (10, 6, 0.6), "never": (5, 0, 0)}))
    # 84% of the rows have one of them; the rest are a guess.
    assert result["fusion"] == pytest.approx(84 + 16 / CLASSES, abs=2.5)


def test_windows_stay_within_interleaved_dialogues():
    windows = turns(["x", "y", "x", None, "x", "x"], past=2, future=1)
    assert windows.tolist() == [
        [0, -1, -1, 2],
        [1, -1, -1, -1],
        [2, 0, -1, 4],
        [3, -1, -1, -1],
        [4, 2, 0, 5],
        [5, 4, 2, -1],
    ]
    codes = speaker_codes(windows, ["Ann", "Ann", "Ann", "Ann", "Bo", "Ann"], past=2)
    assert codes[4:].tolist() == [[CURRENT, OTHER, OTHER + 1, OTHER], [CURRENT, OTHER, SAME, UNKNOWN]]
