"""A store that its user may read and not write."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from sandbox import Sandbox
from without_dagster import update

# Permissions stop root only without this capability.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.getuid() == 0)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        bool(AS_A_USER) and not shutil.which("setpriv"), reason="root needs setpriv to be refused anything"
    ),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory, small_models):
    box = Sandbox(tmp_path_factory.mktemp("read_only"), small_models)
    box.settings["datasets"]["clips"]["features"] = ["eda"]
    box.settings["tasks"]["mood"]["model"] = "probe"
    box.save()
    update(box.root)
    box.new_row(8)
    return box.root


@pytest.fixture
def protect():
    folders = []

    def protect(folder):
        subprocess.run(["chmod", "-R", "a-w", folder], check=True)
        folders.append(folder)

    yield protect
    for folder in folders:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def command(root, *arguments):
    line = [*AS_A_USER, sys.executable, "-m", "affectline_cli", *arguments]
    return subprocess.run(line, cwd=root, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("arguments", [["run"], ["run", "--shard", "0/2"], ["gc", "--yes"]])
def test_a_command_that_writes_names_the_store_and_the_remedy(root, protect, arguments):
    protect(root / "store")
    result = command(root, *arguments)
    assert result.returncode == 2
    assert "store is read-only" in " ".join(result.stderr.split())
    assert "Errno" not in result.stderr


def test_a_store_that_is_open_while_its_folders_are_a_colleagues(root, protect):
    protect(root / "store")
    (root / "store").chmod(0o755)
    assert "store is read-only" in " ".join(command(root, "run").stderr.split())
    assert command(root, "predict", "mood", "8.csv").returncode == 0


def test_an_export_names_the_option_that_moves_it(root, protect):
    protect(root)
    result = command(root, "export", "clips")
    assert (result.returncode, "--to" in result.stderr) == (2, True)


def test_predict_answers_as_it_does_on_a_store_that_it_can_write(root, protect):
    protect(root)
    result = command(root, "predict", "mood", "8.csv", "--json")
    assert result.returncode == 0, result.stderr
    subprocess.run(["chmod", "-R", "u+w", root], check=True)
    assert json.loads(result.stdout) == json.loads(command(root, "predict", "mood", "8.csv", "--json").stdout)
