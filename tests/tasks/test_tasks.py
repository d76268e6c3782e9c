"""Tasks on text alone, which is the quickest feature."""

import json
from unittest.mock import Mock

import pytest
from safetensors import safe_open
from sklearn.metrics import f1_score

import affectline
from affectline.tasks import planning
from sandbox import Sandbox, trained

SPLITS = ["train"] * 30 + ["dev"] * 9 + ["test"] * 12


@pytest.fixture
def lines(tmp_path, small_models):
    sandbox = Sandbox(tmp_path, small_models, count=1)
    sandbox.rows = [
        {
            "id": f"{at:03}",
            "text": f"{'xyz'[at % 3] * 6} {at}",
            "label": "xyz"[at % 3],
            "split": split,
            "Other": "pq"[at % 2],
        }
        for at, split in enumerate(SPLITS)
    ]
    del sandbox.settings["tasks"]["mood"]["folds"]
    return sandbox


def test_test_labels_change_the_scores_and_not_the_model(lines):
    (before,) = lines.run().scores
    assert (before["samples"], before["metrics"]["accuracy"]) == (12, 100)
    assert before["baselines"].keys() == {"text alone", "majority"}
    assert before["baselines"]["majority"]["metrics"]["accuracy"] == pytest.approx(100 / 3)

    lines.rows[-1]["label"], lines.rows[-2]["label"] = "unseen", ""
    outcome = lines.run()
    assert trained(outcome) == []
    with safe_open(outcome.models[0].predictions_path.with_name("weights.safetensors"), "np") as file:
        assert json.loads(file.metadata()["affectline"])["classes"] == ["x", "y", "z"]
    (after,) = outcome.scores
    assert (after["samples"], after["metrics"]["accuracy"]) == (11, pytest.approx(1000 / 11))

    predictions = lines.open().predictions("mood")
    assert predictions["id"].to_pylist() == [row["id"] for row in lines.rows[-12:]]
    scored = predictions.drop_null().to_pydict()
    assert after["metrics"]["weighted_f1"] == pytest.approx(
        100 * f1_score(scored["gold"], scored["label"], average="weighted")
    )

    lines.settings["store"] = "cold"
    lines.run()
    assert lines.open().predictions("mood") == predictions


def test_one_model_for_two_datasets_answers_in_each_ones_labels(lines):
    rows = "".join(
        f"{'xy'[at % 4 == 0] * 6} {at},{'uv'[at % 4 == 0]},{split}\n" for at, split in enumerate(SPLITS)
    )
    (lines.root / "second.csv").write_text("text,label,split\n" + rows)
    lines.settings["datasets"]["second"] = {"path": "second.csv"}
    lines.settings["tasks"]["mood"]["datasets"].append("second")
    _, second = lines.run().scores
    assert second["baselines"]["majority"]["metrics"]["accuracy"] == 75
    answers = {(row["dataset"], row["label"]) for row in lines.open().predictions("mood").to_pylist()}
    assert answers == {("clips", "x"), ("clips", "y"), ("clips", "z"), ("second", "u"), ("second", "v")}


def test_folds_keep_dialogues_and_equal_inputs_together(lines):
    lines.settings["tasks"]["mood"]["folds"] = 3
    for at, row in enumerate(lines.rows):
        row |= {"dialogue": f"d{at // 6}"} if at < 36 else {"dialogue": "", "text": f"twin {at // 5}"}
    (summary,) = lines.run().scores
    assert (summary["protocol"], summary["input_in_training"]) == ("3 folds by dialogue", 0)
    folds = lines.open().predictions("mood")["fold"].to_pylist()
    units = [row["dialogue"] or row["text"] for row in lines.rows]
    assert len(set(zip(units, folds, strict=True))) == len(set(units))


def test_what_a_fixed_split_shares_with_training_is_counted(lines):
    for row in lines.rows:
        row["group"] = row["split"]
    lines.rows[-1]["text"] = lines.rows[0]["text"]
    lines.rows[-2]["group"] = lines.rows[-3]["group"] = "train"
    (summary,) = lines.run().scores
    assert (summary["input_in_training"], summary["group_in_training"]) == (1, 2)


def test_another_column_as_the_label_and_one_plan_for_the_whole_run(lines, monkeypatch):
    monkeypatch.setattr(
        planning, "read_task_samples", read_task_samples := Mock(wraps=planning.read_task_samples)
    )
    lines.settings["tasks"]["mood"]["label"] = "Other"
    lines.run()
    assert read_task_samples.call_count == 1
    assert set(lines.open().predictions("mood")["gold"].to_pylist()) == {"p", "q"}


@pytest.mark.parametrize(
    ("settings", "column", "message"),
    [
        ({"label": "othr"}, {}, "tasks.mood.label: .*Did you mean 'other'"),
        ({"features": ["audio"]}, {}, "tasks.mood.features"),
        ({}, {"split": "train"}, "tasks.mood: .*set `folds`"),
        ({}, {"split": ""}, "tasks.mood: 'clips' has no `split`"),
        ({}, {"label": "NA"}, "gives '000' the label 'na'"),
        ({}, {"label": "same"}, "1 distinct values"),
        ({"folds": 3}, {"group": "one"}, "there are 1"),
    ],
)
def test_tasks_that_cannot_be_run(lines, settings, column, message):
    lines.settings["tasks"]["mood"] |= settings
    lines.rows = [row | column for row in lines.rows]
    with pytest.raises(affectline.ProjectError, match=message):
        lines.run()
