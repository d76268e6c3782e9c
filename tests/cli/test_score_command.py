"""`affectline score`."""

import csv
import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

from affectline.errors import ProjectError
from affectline_cli.main import app
from generated_suites import write_csv, write_wheels
from processes import command, imported_modules


@pytest.fixture
def score(tmp_path):
    """Runs the command on rows of (id, label), and returns its exit status, JSON and remarks."""

    def run(metric, gold, predictions, *options, header=("id", "label")):
        tables = (
            *("--gold", write_csv(tmp_path / "gold.csv", ["id", "label"], gold)),
            *("--predictions", write_csv(tmp_path / "predictions.csv", header, predictions)),
        )
        arguments = ["score", metric, *map(str, (*tables, *options)), "--json"]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout), result.stderr

    return run


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_every_published_score_of_mer_unibench(score, data):
    folder = data / "mer-unibench"
    names = {
        "waf": ("waf_unibench", "waf_unibench", "sentiment"),
        "hit_rate": ("hit_rate", "hit_rate", "openset"),
        "wheel_f_level1": ("wheel_f", "wheel_f", "openset"),
        "wheel_f_level2": ("wheel_f", "wheel_f_level2", "openset"),
    }
    expected = rows_of(folder / "expected_scores.csv")
    assert len(expected) == 37
    for dataset in {row["dataset"] for row in expected}:
        labels, answers = (rows_of(folder / kind / f"{dataset}.csv") for kind in ("labels", "predictions"))
        gold = [(row["name"], row["label"]) for row in labels if row["split"] == "test"]
        for case in (row for row in expected if row["dataset"] == dataset):
            metric, key, column = names[case["metric"]]
            predictions = [(row["name"], row[column]) for row in answers if row["epoch"] == case["epoch"]]
            status, report, _ = score(metric, gold, predictions, "--wheels", data / "emotion-wheel")
            assert status == 0, case
            assert report["metrics"][key] == pytest.approx(float(case["percent"]), abs=1e-4), case


def test_ids_are_joined_and_every_mismatch_is_reported(score):
    gold = [("007", "joy"), ("7", "fear"), ("c", "joy"), ("d", "fear")]
    status, report, remarks = score(
        "accuracy", gold, [("x", "joy"), ("c", "Glee"), ("7", "FEAR"), ("007", "joy")]
    )
    assert status == 1
    assert report == {
        "metrics": {"accuracy": 50},
        "samples": 4,
        "missing_ids": ["d"],
        "unknown_ids": ["x"],
        "unknown_labels": {"glee": 1},
        "skipped_labels": {},
    }
    assert all(name in remarks for name in ("'d'", "'x'", "'glee' (1)"))


def test_a_missing_prediction_never_passes_for_the_negative_class(score):
    gold = [("a", "1"), ("b", "-1")]
    assert score("waf_unibench", gold, [("a", "1"), ("b", "mixed")])[1]["metrics"] == {"waf_unibench": 100}
    assert score("waf_unibench", gold, [("a", "1")])[1]["metrics"] == pytest.approx({"waf_unibench": 100 / 3})
    assert score("binary", gold, [("a", "yes")])[1]["metrics"] == pytest.approx(
        {"accuracy": 50, "f1": 200 / 3, "precision": 50, "recall": 100}
    )


def test_what_a_metric_leaves_out_is_reported(score, tmp_path):
    _, report, _ = score("waf_mmeverse", [("a", "0.0"), ("b", "2")], [("a", "positive"), ("b", "Mixed")])
    assert (report["skipped_labels"], report["unknown_labels"]) == ({"neutral": 1}, {"mixed": 1})
    gold, predictions = [("a", "neutral"), ("b", "joy")], [("a", "sad"), ("b", "[glad, table]")]
    status, report, _ = score("hit_rate", gold, predictions, "--wheels", write_wheels(tmp_path / "wheels"))
    assert (status, report["metrics"]) == (0, {"hit_rate": 100})
    assert (report["skipped_labels"], report["unknown_labels"]) == ({"neutral": 1}, {"table": 1})
    _, report, _ = score("map", [("a", "fear; joy"), ("b", "")], [("a", "joy, awe"), ("b", "")])
    assert (report["metrics"], report["unknown_labels"]) == ({"map": 75}, {"awe": 1})


def test_a_full_stop_is_named_however_many_labels_are_unknown(score):
    answers = [*"abcdef", "Happy.", "happy"]
    _, report, remarks = score("accuracy", enumerate(["happy"] * 8), enumerate(answers))
    assert report["metrics"] == {"accuracy": 12.5}
    assert "end in punctuation, which counts as part of the label: 'happy.' (1)\n" in remarks


def test_map_from_probabilities(score):
    random = np.random.default_rng(0)
    truth, chances = random.random((30, 2)) < 0.4, random.random((30, 3)).round(1)
    gold = [(at, ", ".join(np.array(["fear", "doubt/confusion"])[row])) for at, row in enumerate(truth)]
    rows = [(at, *row) for at, row in enumerate(chances)][:0:-1]
    _, report, _ = score("map_probabilities", gold, rows, header=["id", "Fear", "Doubt/Confusion", "awe"])
    chances[0] = -1
    expected = 100 * average_precision_score(truth, chances[:, :2])
    assert report["metrics"] == pytest.approx({"map_probabilities": expected})
    assert (report["missing_ids"], list(report["unknown_labels"])) == (["0"], ["awe"])


@pytest.mark.parametrize(
    ("metric", "gold", "predictions", "message"),
    [
        ("uar", "a:x b:y", "a:x a:y", "predictions.csv: line 3: the id 'a' is also on line 2"),
        ("uar", "a:x a:x", "a:x", "gold.csv: line 3: the id 'a' is also on line 2"),
        ("uar", "a:x", "a.mp4:x", "no id in common"),
        ("uar", "a:x b:", "a:x", "line 3: 'label' is empty"),
        ("uar", "a:joy b:Joy.", "a:joy", r"gold.csv: line 3: 'joy\.' and 'joy' would be two classes"),
        ("map", "a:awe;joy! b:joy", "a:joy", "line 2: 'joy!' and 'joy' would be two classes"),
        ("binary", "a:-1 b:0 c:1", "a:1", "line 3: '0' is not one of two classes"),
        ("waf_unibench", "a:joy", "a:1", "line 2: 'joy' is not a sentiment"),
        ("waf_unibench", "a:0", "a:1", "undefined"),
        ("hit_rate", "a:joy", "a:joy", "--wheels DIR"),
        ("map_probabilities", "a:joy", "a:joy", "no column 'joy'"),
    ],
)
def test_refusals(score, metric, gold, predictions, message):
    with pytest.raises(ProjectError, match=message):
        score(metric, *([pair.split(":") for pair in table.split()] for table in (gold, predictions)))


def test_as_a_process(tmp_path):
    table = write_csv(tmp_path / "a.csv", ["id", "label"], [("a", "[bold]x")])
    options = ("--gold", table, "--predictions")
    done = command("score", "macro_f1", *options, table, python_flags=["-X", "importtime"])
    assert (done.returncode, done.stdout) == (0, "macro_f1: 100.00\nGold samples: 1\n")
    assert not imported_modules(done.stderr) & {"torch", "dagster", "sklearn"}
    refused = command("score", "macro_f1", *options, tmp_path / "none.csv", "--json")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "none.csv: cannot be opened" in refused.stderr


def test_a_missing_prediction_is_not_a_class_of_macro_f1(score):
    gold = [("a", "joy"), ("b", "joy"), ("c", "fear")]
    for predictions in (gold[1:], [("a", ""), *gold[1:]]):
        assert score("macro_f1", gold, predictions)[1]["metrics"] == pytest.approx({"macro_f1": 250 / 3})
