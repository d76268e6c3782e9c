"""What keeps a score from meaning anything is said, and what can be known beforehand is said beforehand."""

import json

import pytest
from typer.testing import CliRunner

import affectline
from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.extraction.updater import Updater
from affectline.maintenance.dry_run import describe_pending_work
from affectline.tasks import planning
from affectline_assets.launch import run_project
from affectline_cli.main import app
from made_up_features import project_of_tables, rows_of, train
from score_command import scored

pytestmark = pytest.mark.slow


def warnings_of(root):
    (task,) = describe_pending_work(ProjectState.of(read_project_file(root)))["tasks"]
    return task["warnings"]


def both(labels, **options):
    return rows_of(labels, "train", "test", **options)


RATINGS = list("123456789")


@pytest.mark.parametrize(
    ("rows", "task", "warning"),
    [
        (both(RATINGS), {"head": "sentiment"}, "Subtract the middle of the scale"),
        (both(["0", "1"]), {"head": "sentiment"}, "not zero is positive"),
        (both(["-1", "1", "0"]), {"head": "sentiment", "metrics": ["accuracy"]}, "'neutral' (3)"),
        (
            rows_of(["1", "2"], "train") + rows_of(["1", "-2"], "test"),
            {"head": "sentiment"},
            "'negative' (3)",
        ),
        (both(RATINGS), {}, "look like ratings (9 numbers from 1 to 9)"),
        (both(["0.25", "0.5", "0.75"]), {}, "look like ratings"),
        (both(["-2", "0", "2"]), {}, "look like ratings"),
        (rows_of("ab", "train") + rows_of("a", "test"), {}, "only one class, 'a' (3)"),
        (both("ab") + rows_of("a", "test", times=60), {}, "right for 95.5%"),
        (both("ab") + rows_of("cde", "train", times=1), {}, "3 of the 5 classes have only one sample"),
        (both(["joy", "awe", "joy; awe"]), {}, "list several classes"),
        (rows_of("ab", "train") + rows_of("abc", "dev", "test"), {}, "no training sample has them: 'c' (3)"),
        (rows_of("ab", "g1", "g2") + rows_of("abc", "g3"), {"folds": 3}, "their fold has them: 'c' (3)"),
        (rows_of("ab", "train") + rows_of(["a", "b, c"], "test"), {"head": "multi"}, "'c' (3)"),
    ],
)
def test_a_dry_run_warns_before_anything_is_computed(tmp_path, small_models, rows, task, warning):
    (found,) = warnings_of(project_of_tables(tmp_path, small_models, {"a": rows}, computed=False, **task))
    assert warning in found


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        *(
            (labels, {})
            for labels in ("0123456", "12345678", "01", ["-1", "0", "1"], list(map(str, range(12))))
        ),
        (["-2.5", "0", "1.5"], {"head": "sentiment"}),
    ],
)
def test_class_codes_and_signed_ratings_are_ordinary(tmp_path, small_models, labels, task):
    assert (
        warnings_of(project_of_tables(tmp_path, small_models, {"a": both(labels)}, computed=False, **task))
        == []
    )


def test_a_short_scale_is_known_by_its_columns_name(tmp_path, small_models):
    project_of_tables(tmp_path, small_models, {"a": both("12345")}, computed=False)
    for name, old, new in (
        ("a.csv", "label", "Arousal"),
        ("affectline.toml", 'csv"', 'csv"\ncolumns.label = "Arousal"'),
    ):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    assert "look like ratings" in warnings_of(tmp_path)[0]


def test_a_warning_stands_beside_the_score_also_when_all_is_cached(
    tmp_path, small_models, monkeypatch, caplog
):
    project_of_tables(tmp_path, small_models, {"a": both(RATINGS)}, head="sentiment")
    line, words = ["run", "-p", str(tmp_path)], "only the sign is scored"
    assert words in CliRunner().invoke(app, line, catch_exceptions=False).stdout
    assert words in caplog.text
    monkeypatch.delattr(planning, "_make_plan")
    monkeypatch.delattr("affectline.extraction.dataset_state.DatasetState._read_tables")
    report = json.loads(CliRunner().invoke(app, [*line, "--json"], catch_exceptions=False).stdout)
    assert words in report["tasks"][0]["warnings"][0]
    (check,) = (own for own in report["checks"] if own["check"] == "meaningful")
    assert (check["passed"], check["severity"], words in check["message"]) == (False, "warning", True)
    assert words in (tmp_path / "report.html").read_text()
    assert words in CliRunner().invoke(app, ["status", *line[1:]], catch_exceptions=False).stdout
    assert words in affectline.open(tmp_path).scores("task")["warnings"][0][0].as_py()


def test_the_score_command_warns(tmp_path):
    for metric, gold, answers, warning in [
        ("waf_unibench", RATINGS, ["5"] * 9, "only the sign is scored"),
        ("accuracy", ["1.5", "2.5", "7.1"] * 2, ["1.5"] * 6, "look like ratings"),
        ("binary", ["high"] * 4, ["high"] * 4, "only one class"),
        ("uar", ["joy", "awe"] * 2, "0101", "Most predictions are no class of the gold"),
    ]:
        report, remarks = scored(tmp_path, metric, gold, zip(answers))
        assert warning in report["warnings"][0] and warning in remarks


@pytest.mark.parametrize(
    ("rows", "task", "message"),
    [
        ([(0, f"c{at}", "train") for at in range(201)] + both("a"), {}, "202 distinct values"),
        (both("a"), {}, "1 distinct values"),
        (both("ab"), {"label": "mood"}, "no column 'mood'"),
        (rows_of("ab", "g1", "g2"), {"folds": 3}, "there are 2"),
        (rows_of("ab", "test"), {}, "no split with labelled train rows"),
        (
            rows_of(["1", "-1"], "train") + rows_of(["1", "joy"], "test"),
            {"head": "sentiment"},
            "'joy' is not a",
        ),
        (both("ab"), {"head": "multi", "model": "fusion"}, "gated fusion"),
    ],
)
def test_a_task_is_refused_before_any_feature(tmp_path, small_models, monkeypatch, rows, task, message):
    project_of_tables(tmp_path, small_models, {"a": rows}, computed=False, **task)
    dry_run = CliRunner().invoke(app, ["run", "-p", str(tmp_path), "--dry-run"], catch_exceptions=False)
    assert (dry_run.exit_code, message in dry_run.stderr) == (2, True)
    monkeypatch.delattr(Updater, "update_features")
    (error,) = run_project(read_project_file(tmp_path)).errors
    assert isinstance(error, affectline.ProjectError) and message in str(error)


def test_a_refused_task_does_not_stop_another(tmp_path, small_models, caplog):
    project_of_tables(tmp_path, small_models, {"a": both("ab")})
    with (tmp_path / "affectline.toml").open("a") as settings:
        settings.write('[tasks.wrong]\ndatasets = ["a"]\nlabel = "mood"\n')
    outcome = run_project(read_project_file(tmp_path))
    assert ([own["task"] for own in outcome.scores], len(outcome.errors)) == (["task"], 1)
    assert "no column 'mood'" in caplog.text


NETWORK = {"model": "fusion", "fusion": "conv_attention", "epochs": 1, "width": 8, "ablations": False}


@pytest.mark.parametrize("task", [{}, {"model": "fusion"}, NETWORK], ids=str)
def test_dev_under_folds_is_the_validation_within_each_training_set(tmp_path, small_models, task):
    # One sample in five has the other class's features.
    rows = [
        (int(at % 5 == 0) ^ int(label == "b"), label, f"g{at // 5}") for at in range(20) for label in "aab"
    ]
    (summary,) = train(project_of_tables(tmp_path, small_models, {"a": rows}, folds=2, **task))
    assert summary["baselines"]["majority"]["dev"]["accuracy"] == pytest.approx(200 / 3)
    assert summary["dev"]["accuracy"] == pytest.approx(summary["metrics"]["accuracy"])
    assert task == NETWORK or summary["dev"]["accuracy"] == pytest.approx(80)


def test_dev_is_null_for_a_model_that_was_stored_without_its_validation(tmp_path, small_models):
    train(project_of_tables(tmp_path, small_models, {"a": rows_of("ab", "g1", "g2")}, folds=2))
    for path in [
        *tmp_path.glob("store/scores/*.parquet"),
        *tmp_path.glob("store/models/*/validation.parquet"),
    ]:
        path.unlink()
    (summary,) = train(tmp_path)
    assert set(summary["dev"].values()) == {None}
