"""A cancelled task carries on from the folds and seeds that it finished."""

import pytest

import affectline
from affectline.models.probe import Probe
from affectline.models.training import trainer
from made_up_corpora import BRIEFLY, corpus, project_of_corpora
from made_up_features import train

STUDY = {"model": "pair", **BRIEFLY, "seeds": 2, "folds": 2}


@pytest.mark.parametrize(
    ("task", "networks", "stop_after"),
    [(STUDY, 4, 3), (STUDY | {"seeds": 1, "search": {"balance": [0, 1]}}, 6, 5)],
    ids=["seeds", "search"],
)
def test_only_unfinished_or_damaged_fits_are_made_again(
    tmp_path, small_models, monkeypatch, caplog, task, networks, stop_after
):
    whole, cancelled = (
        project_of_corpora(tmp_path / name, small_models, {"a": corpus({"x": 0, "y": 1})}, **task)
        for name in ("whole", "cancelled")
    )
    expected, train_network, trained = train(whole), trainer.train_network, []

    def counted(*given):
        trained.append(None)
        if len(trained) == stop_after + 1:
            raise KeyboardInterrupt
        return train_network(*given)

    monkeypatch.setattr(trainer, "train_network", counted)
    with pytest.raises(KeyboardInterrupt):
        train(cancelled)
    damaged, *others = cancelled.glob(".affectline/checkpoints/**/fit")
    assert len(others) == stop_after - 1
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")

    assert train(cancelled) == expected
    # One was cancelled, and one damaged.
    assert len(trained) == networks + 2 and "is damaged" in caplog.text
    assert affectline.open(cancelled).predictions("task") == affectline.open(whole).predictions("task")
    assert not list(cancelled.glob(".affectline/checkpoints/*"))


def test_a_kept_fit_leaves_no_checkpoint_and_search_fits_no_ablation(tmp_path, small_models, monkeypatch):
    fit, found = Probe.fit, []

    def saving(self, task_data, *given):
        found.append((self.ablations, len(list(tmp_path.glob(".affectline/checkpoints/**/*.safetensors")))))
        task_data.checkpoints.mkdir(parents=True, exist_ok=True)
        (task_data.checkpoints / f"{len(found)}.safetensors").touch()
        return fit(self, task_data, *given)

    monkeypatch.setattr(Probe, "fit", saving)
    task = {"folds": 2, "search": {"balance": [0, 1]}}
    train(project_of_corpora(tmp_path, small_models, {"a": corpus({"x": 0, "y": 1})}, **task))
    # Both candidates share the 2 inner fits of each fold.
    assert found == [(False, 0)] * 4 + [(True, 0)] * 2
