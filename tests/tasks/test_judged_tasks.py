"""Explanations, from a `language` task to a judged score. The references are model-written."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import tomli_w
from typer.testing import CliRunner

import affectline
from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.progress import no_progress
from affectline.store.parts import read_parts
from affectline.tasks.judging import task_scores
from affectline_cli.main import app
from generated_suites import write_csv
from mock_judge import Raw, mock_judge
from processes import eventually
from seeded_models import save_language

pytestmark = pytest.mark.slow

TINY_JUDGE = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEADER = ("id", "text", "label", "split", "why")
TAUGHT = [("sun", "happy", "train", "bright voice"), ("storm", "angry", "train", "harsh words")] * 8
TESTED = [
    ("sun", "happy", "test", "bright voice so happy"),
    ("storm", "angry", "test", "harsh and so sad"),
    ("sun", "happy", "test", ""),
]
CLUES = {"bright voice so happy": 7.5, "harsh and so sad": 2.5}
EXPECTED = {"clue_overlap": 5, "label_overlap": 5}


def by_reference(request):
    """Whatever so small a model writes, its clues get CLUES, and its labels 10 and 0."""
    if (reference := request.texts.get("reference")) in CLUES:
        return f"Score: {CLUES[reference]}"
    if "description" in request.texts and request.texts["description"] not in CLUES:
        return "Emotions: happy"


def write_project(root, judge=None, tested=TESTED):
    write_csv(root / "lines.csv", HEADER, [(f"s{at}", *row) for at, row in enumerate(TAUGHT + tested)])
    task = {"datasets": ["lines"], "model": "language", "language_model": "model", "reasons": "why"}
    settings = {
        "datasets": {"lines": {"path": "lines.csv", "features": []}},
        "tasks": {"why": task | {"steps": 20, "rate": 0.01, "batch": 8, "accumulate": 1, "ablations": False}},
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings | ({"judge": judge} if judge else {})))


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def report_of(name, root, *options):
    result = invoke(name, "-p", root, "--json", *options)
    return json.loads(result.stdout) | {"status": result.exit_code, "stderr": result.stderr}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("explained")
    save_language(root / "model")
    write_project(root)
    report = report_of("run", root)
    assert (report["status"], report["overlaps"]) == (0, [])
    return root


@pytest.fixture
def root(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "project")


@pytest.fixture
def real_url(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    line = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1"]
    line += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    quiet = {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_up():
        assert server.poll() is None, "transformers serve has ended"
        return direct.open(f"http://127.0.0.1:{port}/health", timeout=10).status == 200

    with subprocess.Popen(line, env=os.environ | quiet, start_new_session=True) as server:
        try:
            eventually(is_up, seconds=600)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def test_from_generation_to_a_real_server_s_score(root, real_url, tmp_path):
    write_project(root, {"url": real_url, "model": TINY_JUDGE, "max_tokens": 24, "concurrency": 2})
    (overlap,) = report_of("run", root)["overlaps"]
    assert (overlap["samples"], overlap["judge"]["model"]) == (2, TINY_JUDGE)
    assert all(0 <= overlap["metrics"][metric] <= 10 for metric in EXPECTED)
    (folder,) = (root / "store/replies").iterdir()
    texts = [text for _, part in read_parts(folder) for text in part["text"].to_pylist()]
    assert any(text.startswith("Score: ") for text in texts)

    # The command gives the same from the task's predictions.
    table = affectline.open(root).predictions("why").slice(0, 2).drop_columns("probabilities")
    pq.write_table(table, path := tmp_path / "predictions.parquet")
    judge = ("--judge-url", real_url, "--judge-model", TINY_JUDGE, "--store", root / "store")
    result = invoke("score", "overlap", "--gold", path, "--predictions", path, *judge, "--json")
    assert json.loads(result.stdout)["metrics"] == pytest.approx(overlap["metrics"])


def test_judged_scores_follow_the_judge_and_the_references(root, caplog):
    def judged():
        rows = affectline.open(root).scores("why").to_pylist()
        assert "accuracy" in {row["metric"] for row in rows}
        return {
            row["metric"]: (row["value"], row["judge_model"]) for row in rows if row["metric"] in EXPECTED
        }

    with mock_judge() as server:
        server.script = by_reference
        write_project(root, judge := {"url": server.url, "model": "mock"})
        assert (report_of("status", root)["pending_tasks"], judged(), server.requests) == (["why"], {}, [])
        assert "The judge has not seen" in caplog.text
        report = report_of("run", root)
        (overlap,) = report["overlaps"]
        assert (report["status"], report["tasks"][0]["trained"], overlap["metrics"]) == (0, False, EXPECTED)
        assert overlap["intervals"] == {"clue_overlap": [2.5, 7.5], "label_overlap": [0, 10]}
    written = affectline.open(root).predictions("why")["explanation"].to_pylist()
    sent = {own.texts.get("reference"): own.texts.get("candidate") for own in server.requests}
    assert [sent[reference] for reference in CLUES] == written[:2]
    assert invoke("gc", "-p", root, "--yes").exit_code == 0
    assert report_of("status", root)["overlaps"] == [overlap]
    assert judged() == dict.fromkeys(EXPECTED, (5, "mock"))
    shown = invoke("run", "-p", root)
    assert shown.exit_code == 0
    assert "clue_overlap: 5.0 (2.5-7.5) of 10" in shown.stdout
    assert "Judged by mock" in shown.stdout

    write_project(root, judge | {"model": "other"})
    assert judged() == {}
    write_project(root, judge, [("sun", "happy", "test", "a new reference"), *TESTED[1:]])
    assert judged() == {}


def test_an_unchanged_rerun_reads_no_reply_and_misses_no_deleted_one(root, monkeypatch):
    def update():
        return task_scores.update_overlaps(
            ProjectState.of(read_project_file(root), writable=True), "why", False, no_progress
        )

    with mock_judge() as server:
        server.script = by_reference
        write_project(root, {"url": server.url, "model": "mock"})
        first, asked = update(), len(server.requests)
        shutil.rmtree(root / "store/replies")
        assert update() == update() == first
        assert len(server.requests) == 2 * asked
        monkeypatch.setattr(task_scores, "Replies", None)
        assert update() == first
        monkeypatch.undo()
        shutil.rmtree(root / "store/replies")
        assert (update(), len(server.requests)) == (first, 3 * asked)


def test_a_failing_judge_costs_no_other_score(root, monkeypatch):
    with mock_judge() as server:
        write_project(root, {"url": server.url, "model": "mock"})
        monkeypatch.setenv("AFFECTLINE_KEY_127_0_0_1", key := "sk-test-Zx81kQ02mVbn47Lp")
        server.script = lambda request: Raw(401, {"error": {"message": f"Incorrect key: {key}"}})
        report = report_of("run", root)
        assert (report["status"], report["overlaps"], len(report["tasks"])) == (2, [], 1)
        assert "Check the key in" in report["stderr"]
        # Dagster records the errors that led to a failure, and one of these quotes the server.
        assert not [path for path in root.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]

        server.script = lambda request: (
            "Score: 12" if "so sad" in str(request.texts) else by_reference(request)
        )
        report = report_of("run", root)
        assert (report["status"], report["overlaps"][0]["unjudged"]) == (1, dict.fromkeys(EXPECTED, 1))
        assert "50.0% of the explanations are unjudged" in report["stderr"]

        server.script = by_reference
        report = report_of("run", root, "--retry-failed")
        assert (report["status"], report["overlaps"][0]["metrics"]) == (0, EXPECTED)
