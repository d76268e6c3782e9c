"""What each target would install."""

import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_the_demo_installs_the_product_alone_and_the_tests_add_their_own(tmp_path):
    def installs(target):
        lines = subprocess.check_output(["make", "--dry-run", target], cwd=tmp_path, text=True).splitlines()
        return [line.partition("--editable ")[2] for line in lines if "--editable" in line]

    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    assert installs("demo") == ["."]
    (tmp_path / ".venv").mkdir()
    subprocess.check_call(["make", "--touch", "demo"], cwd=tmp_path)
    assert installs("demo") == []
    assert installs("test") == installs("quick") == installs("lint") == ['".[dev]"']
