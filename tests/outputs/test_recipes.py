"""The code in docs/how-to/read-features.md, run as it stands."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from affectline_cli.main import app
from export_project import COUNT, MISSING, SILENT, values, write_export_project

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/how-to/read-features.md").read_text(encoding="utf-8")
HEARD = [at for at in range(COUNT) if at not in (SILENT, MISSING)]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def run(tmp_path_factory, small_models):
    """Runs the one block that imports a library, and returns its variables."""
    folder = tmp_path_factory.mktemp("recipes")
    write_export_project(folder / "affectline-demo", small_models, label=["sad", "joy"] * (COUNT // 2))
    (line,) = (block for block in blocks("sh") if block.startswith("affectline"))
    with chdir(folder):
        assert CliRunner().invoke(app, shlex.split(line)[1:]).exit_code == 0

    def run(library):
        (block,) = (block for block in blocks("python") if re.search(rf"(from|import) {library}\b", block))
        with chdir(folder):
            exec(block, variables := {})
        return variables

    return run


def test_torch(run):
    found = run("torch")
    order = [int(id_) for id_ in found["batch"]["id"]]
    assert found["heard"].tolist() == [at in HEARD for at in order]
    assert found["steps"].sum(dim=1).tolist() == order
    assert [found["dataset"].classes[at] for at in found["targets"]] == [
        ["sad", "joy"][at % 2] for at in order
    ]
    assert found["pictures"].shape == (COUNT, 16, 6)


def test_duckdb(run):
    assert run("duckdb")["coverage"] == [("joy", 4, 3, 12.5), ("sad", 4, 3, 11.5)]


def test_polars(run):
    found = run("polars")
    np.testing.assert_array_equal(found["pictures"], [values(at, 16, 6) for at in HEARD], strict=True)
    np.testing.assert_array_equal(found["sound"], [values(at, 4) for at in HEARD], strict=True)


def test_datasets(run, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    found = run("datasets")
    assert found["first"]["id"] == "000"
    assert found["speech"].features["label"].names[found["first"]["label"]] == "sad"
    np.testing.assert_array_equal(found["first"]["tokens"].numpy(), values(0, 64, 1280), strict=True)
