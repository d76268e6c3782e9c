"""The options that the Launchpad gives to a run."""

import dagster as dg
import pytest

from affectline_assets import project_run
from affectline_assets.definitions import PROJECT_VARIABLE, defs


@pytest.mark.parametrize(
    ("resources", "expected"), [({}, False), ({"workbench": {"config": {"retry_failed": True}}}, True)]
)
def test_retry_failed_reaches_the_updater(tmp_path, monkeypatch, resources, expected):
    (tmp_path / "rows.csv").write_text("id,text\na,Hello.\n")
    (tmp_path / "affectline.toml").write_text('[datasets.lines]\npath = "rows.csv"\nfeatures = []')
    monkeypatch.setenv(PROJECT_VARIABLE, str(tmp_path))
    asked, open_updater = [], project_run.open_updater

    def recording(state, **options):
        asked.append(options["retry_failed"])
        return open_updater(state, **options)

    monkeypatch.setattr(project_run, "open_updater", recording)
    job, samples = defs().resolve_job_def("affectline_run"), dg.AssetKey(["lines", "samples"])
    assert job.execute_in_process({"resources": resources}, asset_selection=[samples]).success
    assert asked == [expected]
