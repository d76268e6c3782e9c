"""A cancelled task carries on from the folds and seeds that it finished."""

import pytest

import affectline
from affectline.models.training import trainer
from made_up_corpora import BRIEFLY, corpus, project_of_corpora
from made_up_features import train

STUDY = {"model": "pair", **BRIEFLY, "seeds": 2, "folds": 2}


@pytest.mark.parametrize(
    ("task", "networks", "stop_after"),
    [(STUDY, 4, 3), (STUDY | {"seeds": 1, "search": {"balance": [0, 1]}}, 10, 5)],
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
