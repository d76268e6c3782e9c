"""Writing the feature tables that proposals bring."""

import tomllib

from affectline.config.project_file import read_project_file
from affectline.config.scaffold import write_project_file
from affectline.datasets.contract import Proposal


def written(folder, *feature_tables):
    proposals = [
        Proposal(
            f"set{at}",
            folder / "labels.csv",
            {"kind": "table", "features": [*tables, "prosody"]},
            {f"task{at}": {"features": list(tables)}} if tables else {},
            features=tables,
        )
        for at, tables in enumerate(feature_tables)
    ]
    path = write_project_file(folder, proposals, "lite", "fp32")
    return tomllib.loads(path.read_text())


def test_equal_tables_are_shared_and_another_of_that_name_is_renamed(tmp_path):
    padded, trimmed = ({"kind": "audio", "window": window} for window in ("padded", "trimmed"))
    document = written(tmp_path, {"speech": padded}, {"speech": trimmed}, {"speech": padded})
    assert document["features"] == {"speech": padded, "speech_2": trimmed}
    expected = ["speech", "speech_2", "speech"]
    assert [table["features"][0] for table in document["datasets"].values()] == expected
    assert [table["features"][0] for table in document["tasks"].values()] == expected
    assert read_project_file(tmp_path).extractors["speech"].window == "padded"


def test_a_table_named_after_its_kind_changes_no_other_dataset(tmp_path):
    tables = {"audio": {"window": "padded"}}
    assert written(tmp_path / "alone", tables, tables)["features"] == tables
    document = written(tmp_path, tables, {})
    assert document["datasets"]["set0"]["features"] == ["audio_2", "prosody"]
    extractors = read_project_file(tmp_path).extractors
    assert (extractors["audio_2"].window, extractors["audio"].window) == ("padded", "trimmed")
