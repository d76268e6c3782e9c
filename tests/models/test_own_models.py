"""A model of one's own: as a plug-in, and as one more file among the built-in ones."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from safetensors.numpy import load_file

import affectline
from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError, StaleError
from affectline.extraction.state import ProjectState
from affectline.extraction.watching import Watcher
from affectline.tasks.keys import task_keys
from affectline.tasks.prediction.predict import predict
from affectline_assets.launch import run_project
from made_up_features import figures, project_with_features, train
from processes import command, imported_modules
from sandbox import trained

pytestmark = pytest.mark.slow

CENTROIDS = """
import numpy as np
from scipy.special import softmax

from affectline.plugins import Model


class Centroids(Model):
    name = "centroids"
    ablations = {"unscaled": {"scaled": False}}

    scaled: bool = True

    def fit(self, features, targets, seed):
        vectors = np.hstack(list(features.values()))
        centres = [np.nanmean(vectors[own == 1], axis=0) for own in targets.T]
        spread = np.nanstd(vectors, axis=0) + 1e-6
        return {"centres": centres, "spread": spread if self.scaled else 1.0}

    def predict(self, weights, features):
        vectors = np.hstack(list(features.values()))
        gaps = (vectors[:, None] - weights["centres"]) / weights["spread"]
        return softmax(-np.nansum(gaps**2, axis=2) / 2, axis=1)
"""
NETWORK = """
from pydantic import Field

from affectline.models.network import NetworkModel


class Perceptron(NetworkModel):
    name = "perceptron"
    description = "a multilayer perceptron"

    dropout: float = Field(default=0.1, ge=0, lt=1)

    def build(self, shapes, outputs, ablation=None):
        from torch import nn

        from affectline.models.training.layers import InputProjection, Output

        class Sum(nn.Module):
            def forward(self, streams):
                return sum(streams.values())[:, 0, 0]

        return nn.Sequential(InputProjection(shapes, 16, self.dropout), Sum(), Output(16, outputs))
"""
COUNT = 240


def text(at):
    """The class shows in one small value, beside noise that is a thousand times as large."""
    return {"embedding": np.append(at % 2 / 100, np.random.default_rng(at).normal(0, 10, 31))}


@pytest.fixture
def project(tmp_path, small_models):
    def make(code=CENTROIDS, features=None, labels="ab", count=COUNT, **task):
        rows = [
            {"label": labels[at % 2], "split": "test" if at < count / 2 else "train"} for at in range(count)
        ]
        root = project_with_features(
            tmp_path / "project", small_models, rows, features or {"text": text}, **task
        )
        (root / "lab.py").write_text(code)
        edit(root, {"plugins": ["lab.py"]}, **{"model": "centroids"})
        return root

    return make


def edit(root, options=None, **task):
    settings = tomllib.loads((root / "affectline.toml").read_text()) | (options or {})
    settings["tasks"]["task"] |= task
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))


def keys(root):
    return task_keys(ProjectState.of(read_project_file(root), writable=True), "task")


def test_a_plugin_keeps_a_setting_that_tasks_gained_later(project):
    root = project(
        CENTROIDS.replace("scaled: bool = True", "scaled: bool = True\n    normalise: bool = False")
    )
    edit(root, normalise=True)
    task = read_project_file(root).tasks["task"]
    assert (task.normalise, task.model.settings()["normalise"]) == (None, True)
    assert task.versioned_settings()["normalise"] is True


def test_a_plugin_is_run_scored_reported_and_trained_again_after_an_edit(project):
    root = project(folds=2)
    first = run_project(read_project_file(root))
    (summary,) = first.scores
    assert figures(summary)["centroids"] > figures(summary)["unscaled"] + 25
    assert summary["dev"]["accuracy"] > summary["baselines"]["unscaled"]["dev"]["accuracy"] + 15
    assert (
        "learnt by the model “centroids” of a plug-in (scaled = true)" in (root / "report.html").read_text()
    )
    assert "fold1/seed0/weights/centres" in load_file(keys(root).weights_path)
    status = command("status", "-p", root, "--json", python_flags=["-X", "importtime"])
    assert [own["model"] for own in json.loads(status.stdout)["tasks"]] == ["centroids"]
    assert "torch" not in imported_modules(status.stderr)

    assert (trained(first), trained(run_project(read_project_file(root)))) == (["task"], [])
    (root / "lab.py").write_text(CENTROIDS.replace("softmax(-", "softmax(+"))
    with pytest.raises(StaleError):
        affectline.open(root).scores("task")
    assert figures(train(root)[0])["centroids"] == pytest.approx(100 - figures(summary)["centroids"])


def test_the_key_covers_the_settings_and_the_seed_but_not_the_files_name(project):
    before = keys(root := project()).model
    (root / "lab.py").rename(root / "other.py")
    edit(root, {"plugins": ["other.py"]}, scaled=True)
    assert keys(root).model == before
    changed = [edit(root, **change) or keys(root).model for change in ({"scaled": False}, {"seed": 1})]
    assert len({before, *changed}) == 3


def test_predict_gives_new_lines_what_the_plugin_makes_of_its_stored_weights(project, tmp_path):
    train(root := project(CENTROIDS.replace("axis=2) / 2", "axis=2) / 2000")))
    (lines := tmp_path / "new.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nnever seen\n")
    result = predict(ProjectState.of(read_project_file(root), writable=True), "task", [lines])
    (root / "rows.csv").write_text("text\nnever seen\n")
    run_project(read_project_file(root), only=["made"])
    vector = np.array(affectline.open(root).features("made", "text")["embedding"].to_pylist())
    (path,) = root.glob("store/models/*/weights.safetensors")
    weights = {name.rpartition("/")[2]: own for name, own in load_file(path).items()}
    distances = (((vector - weights["centres"]) / weights["spread"]) ** 2).sum(axis=1)
    probabilities = result["predictions"][0]["probabilities"]
    log_odds = np.log(probabilities["a"] / probabilities["b"])
    assert (result["model"], log_odds) == ("centroids", pytest.approx(np.diff(distances)[0] / 2000, abs=1e-3))


def test_predict_passes_a_feature_that_no_new_sample_has_under_its_name(project, small_models, tmp_path):
    code = CENTROIDS.replace("list(features.values())", '[features["text"], features["voice"]]')
    tables = {"voice": {"kind": "audio", "model": str(small_models / "audio")}}
    features = {"text": text, "voice": lambda at: {"mean": np.full(3, at % 2.0)}}
    train(root := project(code, features, count=16, feature_tables=tables))
    (lines := tmp_path / "new.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nnever seen\n")
    (line,) = predict(ProjectState.of(read_project_file(root), writable=True), "task", [lines])["predictions"]
    assert (line["absent"], line["probabilities"].keys()) == (["voice"], {"a", "b"})


def test_an_absent_feature_is_nan_and_a_sample_without_any_gets_the_prior(project):
    spy = """assert list(features) == ["audio", "text"]
        assert np.isnan(features["audio"]).all(axis=1).tolist() == [True, False] * 3
        assert np.isfinite(features["text"]).all()
        vectors ="""
    features = {
        "text": lambda at: text(at) if at % 8 < 6 else None,
        "audio": lambda at: {"mean": np.ones(3)} if at % 2 and at % 8 < 6 else None,
    }
    code = CENTROIDS.replace("vectors =", spy).replace(
        "np.nanmean(vectors[", "np.mean(np.nan_to_num(vectors)["
    )
    train(root := project(code, features, count=16))
    assert affectline.open(root).predictions("task")["probabilities"].to_pylist()[6:] == [[0.5, 0.5]] * 2


@pytest.mark.parametrize(
    ("head", "labels", "column", "expected"),
    [("multi", ["a, b", "b"], "probabilities", [0.5, 1]), ("sentiment", [3, -1], "value", [1])],
)
def test_the_other_heads_pass_their_values_through(project, head, labels, column, expected):
    code = f"""
from affectline.plugins import Model

class Mean(Model):
    name, head = "centroids", "{head}"
    def fit(self, features, targets, seed):
        return {{"mean": targets.mean(axis=0)}}
    def predict(self, weights, features):
        return [weights["mean"]] * len(features["text"])
"""
    train(root := project(code, labels=labels, count=16, head=head))
    assert affectline.open(root).predictions("task")[column][0].as_py() == pytest.approx(expected)


def test_an_installed_plugin_needs_no_line(project, tmp_path, monkeypatch):
    edit(root := project(), {"plugins": []})
    (info := tmp_path / "site" / "lab_models-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: lab-models\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[affectline.plugins]\ncentroids = lab_models\n")
    (root / "lab.py").rename(tmp_path / "site" / "lab_models.py")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert read_project_file(root).tasks["task"].model.name == "centroids"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"centroids"', '"probe"', "the name 'probe' is taken"),
        ('"centroids"', '"centroid"', "model cannot be 'centroids'. Did you mean 'centroid'?"),
        ("def predict", "def guess", "Centroids lacks the method `predict`"),
        ("    ablations", '    head = "rank"\n    ablations', "head must be one of 'single'"),
        ("    ablations", '    head = "multi"\n    ablations', 'has the head "multi", and the task "single"'),
        (
            "scaled: bool = True",
            "scaled: bool = True\n    seed: int = 0",
            "seed is a key that every task has",
        ),
        ("scaled: bool = True", "scaled: bool", "tasks.task.scaled is missing"),
        ('{"scaled": False}', '{"scale": False}', "ablations['unscaled'] is not valid (scale: "),
        ('{"unscaled": {"scaled": False}}', '["unscaled"]', "ablations must name changes of settings"),
        ('"unscaled"', '"majority"', "the name 'majority' is taken"),
        ("+ 1e-6", "+ 1 / 0", "lab.py, line 17: ZeroDivisionError"),
        ("spread = np", "self.spread = np", "In a Model, return it from `fit`"),
        ('return {"centres"', 'return self or {"centres"', "fit must return a dict"),
        (": centres,", ": object(),", "for 'centres' (it has the type object"),
        ("return softmax(", "return 1 + softmax(", "must return probabilities, which lie between"),
        ("return softmax(", "return 0.5 * softmax(", "probabilities that add up to 1"),
        ("return softmax(", "return np.nan * softmax(", "output is not finite"),
        ("/ 2, axis=1)", "/ 2, axis=1).argmax(axis=1)", "returned the shape (8,), and (8, 2) is needed"),
    ],
)
def test_a_wrong_plugin_is_refused_with_its_cause(project, old, new, message):
    assert old in CENTROIDS
    with pytest.raises(ProjectError, match=re.escape(message)):
        train(project(CENTROIDS.replace(old, new), count=16))


def test_a_built_in_model_takes_one_file_and_one_line(project, tmp_path):
    library = tmp_path / "library" / "affectline"
    shutil.copytree(Path(affectline.__file__).parent, library)
    (library / "models" / "perceptron.py").write_text(NETWORK)
    last = '    "language.model:Language",\n'
    kinds = library / "models" / "kinds.py"
    kinds.write_text(kinds.read_text().replace(last, last + '    "perceptron:Perceptron",\n'))
    root = project(features={"text": lambda at: {"embedding": np.eye(2)[at % 2]}}, count=64)
    edit(root, {"plugins": []}, model="perceptron", dropout=0.0)
    done = command("run", "-p", root, "--json", env=os.environ | {"PYTHONPATH": str(library.parent)})
    assert figures(json.loads(done.stdout)["tasks"][0]) == {"perceptron": 100, "majority": 50}
    assert "learnt by a multilayer perceptron (dropout = 0.0)" in (root / "report.html").read_text()


def test_the_watch_sensor_sees_an_edit_to_the_models_code(project):
    root = project()
    before = Watcher(read_project_file(root)).look()
    (root / "lab.py").write_text(CENTROIDS + "\n# Edited.\n")
    assert Watcher(read_project_file(root)).look() != before
