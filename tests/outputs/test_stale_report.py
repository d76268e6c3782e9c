"""However a run ends, report.html does not show earlier scores as present ones."""

import shutil

import numpy as np
import pytest

from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError
from affectline.extraction.updater import Updater
from affectline.outputs.report.page import update_report
from affectline.tasks import fitting
from affectline_assets.launch import run_project
from affectline_assets.project_run import open_project_run
from affectline_cli.commands.run import run_and_print
from made_up_features import project_with_features
from without_dagster import state_of, update

pytestmark = pytest.mark.slow


@pytest.fixture
def root(tmp_path, small_models):
    """A project with two tasks and their report."""
    rows = [{"label": "ab"[at % 2], "other": "pq"[at % 2], "group": f"g{at // 4}"} for at in range(16)]
    features = {"text": lambda at: {"embedding": np.array([at % 2, at / 16])}}
    project_with_features(tmp_path, small_models, rows, features, folds=2)
    with (tmp_path / "affectline.toml").open("a") as settings:
        settings.write('[tasks.other]\ndatasets = ["made"]\nlabel = "other"\nfolds = 2\n')
    update(tmp_path)
    update_report(state_of(tmp_path))
    assert scored(tmp_path) == ["task", "other"]
    return tmp_path


def scored(root):
    page = (root / "report.html").read_text()
    tasks = [name for name in ("task", "other") if f"<h3>{name} on made" in page]
    assert ("no current scores" in page) == (len(tasks) < 2)
    return tasks


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def fail(*_):
    raise ProjectError("It broke.")


def test_a_task_that_fails_loses_its_scores_and_the_other_keeps_them(root, monkeypatch):
    edit(root / "rows.csv", ",a,", ",c,")
    monkeypatch.setattr(fitting, "fit_task", fail)
    assert run_project(read_project_file(root)).errors
    assert scored(root) == ["other"]


def test_a_feature_that_fails(root, monkeypatch):
    edit(root / "rows.csv", "line 3", "another line")
    monkeypatch.setattr(Updater, "update_features", fail)
    assert run_project(read_project_file(root)).errors
    assert scored(root) == []


def test_only_one_task(root):
    edit(root / "rows.csv", ",a,p,", ",c,r,")
    run_project(read_project_file(root), only=["task"])
    assert scored(root) == ["task"]


@pytest.mark.parametrize("name", ["rows.csv", "affectline.toml"])
def test_a_run_that_stops_on_a_wrong_file(root, name):
    edit(root / "affectline.toml", 'features = [\n    "text",\n]\n', "")
    (root / name).write_text("[")
    with pytest.raises(ProjectError):
        run_and_print(root)
    assert scored(root) == []


def test_a_run_that_is_killed_or_interrupted_leaves_a_notice_until_the_next(root):
    before = (root / "report.html").stat().st_mtime_ns, (root / "report.html").read_bytes()
    with pytest.raises(KeyboardInterrupt), open_project_run(state_of(root)):
        assert scored(root) == []
        raise KeyboardInterrupt
    assert scored(root) == []
    with open_project_run(state_of(root)):
        pass
    assert ((root / "report.html").stat().st_mtime_ns, (root / "report.html").read_bytes()) == before


def test_the_notice_is_replaced_after_the_projects_state_is_deleted(root):
    with pytest.raises(KeyboardInterrupt), open_project_run(state_of(root)):
        raise KeyboardInterrupt
    shutil.rmtree(root / ".affectline" / "receipts")
    (root / ".affectline" / "earlier-report.html").unlink()
    update_report(state_of(root))
    assert scored(root) == ["task", "other"]


def test_someone_elses_page_is_left_alone(root):
    (root / "report.html").write_text("mine")
    with open_project_run(state_of(root)):
        pass
    assert (root / "report.html").read_text() == "mine"
