"""`affectline fetch`, against a mirror on loopback that serves files and no listing."""

import json
import os
import socket
from pathlib import Path

import pytest
import tomli_w
from typer.testing import CliRunner

from affectline.features.people_tracking.detector_files import YUNET, YUNET_FILE
from affectline_cli.main import app
from mock_hub import mock_hub, use_hub
from sandbox import Sandbox, computed, trained
from seeded_models import save_language

pytestmark = pytest.mark.slow

MODELS = {name: {"model": f"lab/{name}"} for name in ("frames", "audio", "text")}


@pytest.fixture
def hub(small_models, tmp_path, monkeypatch):
    with mock_hub({f"lab/{name}": small_models / name for name in MODELS}) as server:
        use_hub(monkeypatch, server, tmp_path / "cache")
        yield server


def fetch(root, *options):
    return CliRunner().invoke(app, ["fetch", "-p", str(root), *options], catch_exceptions=False)


def fetched(root, dataset, **features):
    settings = {"profile": "lite", "datasets": {"own": dataset}, "features": MODELS | features}
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    result = fetch(root, "--json")
    report = json.loads(result.stdout)
    return report | {"status": result.exit_code, "tables": {own["used_by"] for own in report["models"]}}


def test_a_fetched_project_runs_with_the_network_off(hub, small_models, tmp_path, monkeypatch):
    if not (yunet := os.environ.get("AFFECTLINE_TEST_YUNET")):
        pytest.skip("AFFECTLINE_TEST_YUNET does not name YuNet's weights")
    hub.repositories[YUNET] = Path(yunet) if Path(yunet).is_dir() else Path(yunet).parent
    hub.repositories["lab/language"] = save_language(tmp_path / "language")
    project = Sandbox(tmp_path / "project", small_models, count=8)
    project.rows[0]["text"] = ""
    project.settings["datasets"]["clips"]["features"] = ["people", "transcript", "text"]
    project.settings["features"] = MODELS | {"people": {"detector": YUNET}}
    task = {"datasets": ["clips"], "model": "language", "language_model": "lab/language"}
    project.settings["tasks"] = {"talk": task | {"folds": 2, "steps": 1, "seeds": 1, "features": ["text"]}}
    project.save()

    result = fetch(project.root)
    assert result.exit_code == 0
    assert "tasks.talk: lab/language" in result.stdout
    assert f"GET /{YUNET}/resolve/main/{YUNET_FILE}" in hub.requests
    assert not (project.root / "store").exists()

    def refuse(_, address):
        attempts.append(address)
        raise OSError("The network is off")

    attempts = []
    monkeypatch.setattr(socket.socket, "connect", refuse)
    hub.requests.clear()
    outcome = project.run()
    assert computed(outcome).keys() == {"people", "transcript", "text"}
    assert trained(outcome) == ["talk"]
    assert not attempts + hub.requests
    assert "downloaded" not in fetch(project.root).stdout


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ({"kind": "table", "path": "lines.csv"}, {"text"}),
        ({"kind": "table", "path": "clips.csv"}, {"frames", "audio"}),
        ({"kind": "table", "path": "clips.csv", "features": ["text", "prosody"]}, {"text", "transcript"}),
        ({"kind": "table", "path": "later.csv"}, {"frames", "audio", "text", "transcript"}),
        ({"kind": "table", "path": "later.csv", "features": ["audio"]}, {"audio"}),
        ({"kind": "episodes", "path": "later"}, {"frames", "people", "audio", "text", "transcript"}),
        ({"kind": "episodes", "path": "later", "features": ["frames"]}, {"frames", "transcript"}),
    ],
)
def test_what_is_fetched_before_the_media_is_there(dataset, expected, hub, tmp_path):
    (tmp_path / "lines.csv").write_text("id,text\na,Hello\n")
    (tmp_path / "clips.csv").write_text("id,media\na,later.mp4\n")
    report = fetched(tmp_path, dataset)
    assert (report["status"], report["tables"]) == (0, {f"features.{name}" for name in expected})
    assert all(Path(file).is_file() for own in report["models"] for file in own["files"])
    assert bool(report["notes"]) == (dataset == {"kind": "table", "path": "later.csv"})


def test_a_wrong_name_does_not_hold_up_the_other_models(hub, tmp_path):
    dataset = {"kind": "table", "path": "later.csv", "features": ["frames", "audio"]}
    report = fetched(tmp_path, dataset, frames={"model": "lab/framse"})
    frames, audio = report["models"]
    assert report["status"] == 1
    assert frames["error"].startswith("features.frames.model: 'lab/framse'")
    assert (audio["error"], audio["downloaded"]) == (None, True)


def test_the_configuration_of_open_clips_text_tower_comes_too(hub, small_models, tmp_path):
    (tmp_path / "own.pt").touch()
    hub.repositories["xlm-roberta-base"] = small_models / "text"
    frames = {"model": "xlm-roberta-base-ViT-B-32", "pretrained": "own.pt"}
    dataset = {"kind": "table", "path": "later.csv", "features": ["frames"]}
    assert fetched(tmp_path, dataset, frames=frames)["status"] == 0
    assert "GET /xlm-roberta-base/resolve/main/config.json" in hub.requests
