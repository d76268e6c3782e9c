"""Features with a name of their own, and features that read another's rows."""

import shutil
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import affectline
from affectline.errors import ProjectError, StaleError
from affectline.extraction.shard_update import update_shard
from affectline.extraction.updater_setup import open_updater
from affectline.features import kinds
from affectline.features.contract import Extractor, LoadedExtractor, read_upstream_row
from affectline.maintenance.dry_run import describe_pending_work
from affectline.maintenance.remove_garbage import collect_garbage
from affectline.runners.shards import Shard
from affectline.store import stored_row
from affectline.store.arrays import to_numpy
from affectline.tasks.prediction.predict import predict
from affectline_assets.launch import run_project
from generated_friends import write_friends
from generated_media import write_clip
from plugin_projects import NOISE_PLUGIN, NoiseProject
from without_dagster import state_of, update_in_groups

READERS = """
class Top(Feature):
    name, reads, columns = "top", "features.noise", {"value": ()}
    def compute(self, row):
        return {"value": row["values"].max()}

class Twice(Feature):
    name, reads, columns = "twice", "features.top", {"value": ()}
    def compute(self, row):
        return {"value": 2 * row["value"]}
"""


@pytest.fixture
def lab(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    (lab.root / "lab.py").write_text(NOISE_PLUGIN + READERS)
    lab.settings["datasets"]["d"]["features"] = ["twice"]
    return lab


def update(lab):
    """Returns feature -> how many samples were computed."""
    lab.file()
    return update_in_groups(lab.root, "d")


def column(lab, feature, name="value"):
    return to_numpy(affectline.open(lab.root).features("d", feature)[name])


def test_a_chain_of_features_follows_every_change_upstream(lab):
    assert update(lab) == {"noise": 6, "top": 6, "twice": 6}
    assert update(lab) == {"noise": 0, "top": 0, "twice": 0}
    lab.texts[2] = "another line"
    lab.file()
    with pytest.raises(StaleError, match="d/twice"):
        column(lab, "twice")
    reasons = {
        own["feature"]: own["reasons"] for own in describe_pending_work(state_of(lab.root))["features"]
    }
    assert reasons["twice"] == {"its top is yet to be made": 1}
    assert update(lab) == {"noise": 1, "top": 1, "twice": 1}
    lab.scale(3.0)
    assert update(lab) == {"noise": 6, "top": 6, "twice": 6}
    assert np.array_equal(column(lab, "twice"), 2 * column(lab, "noise", "values").max(axis=1))
    assert column(lab, "twice").min() > 2
    lab.scale(1.0)
    assert update(lab) == {"noise": 0, "top": 0, "twice": 0}
    assert column(lab, "twice").max() <= 2


def test_the_order_in_which_a_dataset_lists_them_does_not_matter(lab):
    lab.settings["datasets"]["d"]["features"] = ["twice", "top", "noise"]
    assert list(update(lab).items()) == [("noise", 6), ("top", 6), ("twice", 6)]


def test_what_fails_or_is_absent_upstream_is_so_downstream(lab):
    lab.texts[:2] = "bad line", ""
    assert update(lab)["twice"] == 4
    failures = affectline.open(lab.root).failures("d").to_pylist()
    assert [(own["id"], own["feature"], own["reason"]) for own in failures] == [
        ("s0", feature, "text: it is spoilt") for feature in ("noise", "top", "twice")
    ]
    assert state_of(lab.root).feature("d", "twice").index.counts() == {"stored": 4, "absent": 1, "failed": 1}


def test_each_upstream_part_is_read_once_however_the_samples_are_ordered(lab):
    lab.settings["datasets"]["d"]["features"] = ["noise"]
    for batch in "ab":
        lab.texts = [f"{batch} {at}" for at in range(5)]
        update(lab)
    lab.texts = [f"{batch} {at}" for at in range(5) for batch in "ab"]
    lab.settings["datasets"]["d"]["features"] = ["top"]
    stored_row._read_part.cache_clear()
    assert update(lab) == {"noise": 0, "top": 10}
    assert stored_row._read_part.cache_info().misses == 2
    assert np.array_equal(column(lab, "top"), column(lab, "noise", "values").max(axis=1))


def test_shards_compute_a_whole_chain_between_them(lab):
    lab.texts = [f"line {at}" for at in range(20)]
    lab.file()
    counts = []
    for number in range(3):
        with open_updater(state_of(lab.root)) as updater:
            counts.append([report.computed for report in update_shard(updater, Shard(number, 3), ())])
    assert np.sum(counts, axis=0).tolist() == [20, 20, 20]
    assert update(lab) == {"noise": 0, "top": 0, "twice": 0}


def test_a_task_learns_from_the_end_of_a_chain_and_predicts_through_it(lab, tmp_path):
    lab.settings["tasks"] = {"t": {"datasets": ["d"], "features": ["twice"], "folds": 3}}
    outcome = run_project(lab.file(), only=["t"])
    assert (outcome.errors, [own.feature for own in outcome.features]) == ([], ["noise", "top", "twice"])
    (path := tmp_path / "new.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nA new line\n")
    (answer,) = predict(state_of(lab.root), "t", [path])["predictions"]
    assert (answer["label"] in "ab", answer["absent"], answer["failed"]) == (True, [], {})


def test_a_built_in_feature_that_reads_another_is_one_class_and_one_entry(lab, monkeypatch):
    class Smallest(Extractor):
        kind, description, version, upstream = "smallest", "The least value.", 1, "noise"

        def load(self, weights, device):
            return LoadedExtractor(
                read_upstream_row, lambda rows: [{"value": own["values"].min()} for own in rows], len, 8
            )

    monkeypatch.setitem(kinds.EXTRACTORS, "smallest", Smallest)
    lab.settings["datasets"]["d"]["features"] = ["smallest"]
    assert update(lab) == {"noise": 6, "smallest": 6}
    assert np.array_equal(column(lab, "smallest"), column(lab, "noise", "values").min(axis=1))


def test_a_name_is_not_part_of_a_key(lab):
    lab.settings["features"] |= {"loud": {"kind": "noise", "scale": 5.0}, "same": {"kind": "noise"}}
    lab.settings["datasets"]["d"]["features"] = ["noise", "loud", "same"]
    assert update(lab) == {"noise": 6, "loud": 6, "same": 0}
    np.testing.assert_allclose(column(lab, "loud", "values"), 5 * column(lab, "same", "values"), rtol=1e-6)
    lab.settings["features"]["renamed"] = lab.settings["features"].pop("loud")
    lab.settings["datasets"]["d"]["features"] = ["renamed"]
    assert update(lab) == {"renamed": 0}
    collect_garbage(lab.file())
    assert column(lab, "renamed", "values").max() > 1
    for index in (lab.root / "store/index/d/renamed").iterdir():
        index.write_bytes(b"damaged")
    collect_garbage(lab.file())
    assert update(lab) == {"renamed": 0}


def test_two_features_of_a_built_in_kind_are_assets_and_inputs_of_their_own(sandbox, small_models):
    model = str(small_models / "frames")
    sandbox.settings["features"] |= {
        "copy": {"kind": "frames", "model": model},
        "early": {"kind": "text", "model": str(small_models / "text"), "layer": 0},
    }
    sandbox.settings["datasets"]["clips"]["features"] = ["frames", "copy", "text", "early"]
    outcome = sandbox.run()
    assert {own.feature: own.computed for own in outcome.features} == {
        "frames": 8,
        "copy": 0,
        "text": 8,
        "early": 8,
    }
    assert np.array_equal(sandbox.array("frames", "embedding"), sandbox.array("copy", "embedding"))
    assert not np.allclose(sandbox.array("text", "embedding"), sandbox.array("early", "embedding"))
    assert {"text alone", "early alone"} < outcome.scores[0]["baselines"].keys()
    assert "Text was encoded with text, as “early”" in outcome.report_path.read_text()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"speech": {}}, r"features.speech is not a feature.*needs a `kind`"),
        ({"speech": {"kind": "audoi"}}, "kind cannot be 'audoi'. Did you mean 'audio'"),
        ({"speech": {"kind": ["audio"]}}, "features.speech.kind cannot be"),
        ({"speech": {"kind": "audio", "layre": 2}}, "features.speech.layre is not a key"),
        ({"speech": {"kind": "audio", "model": "s3://bucket/m"}}, "features.speech.model"),
        ({"audio": {"kind": "text"}}, "Give the table another name"),
        ({"samples": {"kind": "text"}}, "'samples' is taken"),
        ({"a.b": {"kind": "text"}}, "a name is a small letter"),
    ],
)
def test_a_wrong_table_is_refused_with_its_key(lab, tables, message):
    lab.settings["features"] |= tables
    with pytest.raises(ProjectError, match=message):
        lab.file()


@pytest.mark.parametrize(
    ("reads", "message"),
    [("features.twice", "in a circle: twice -> top -> twice"), ("features.nois", "Did you mean 'noise'")],
)
def test_a_wrong_upstream_feature_is_refused(lab, reads, message):
    (lab.root / "lab.py").write_text(NOISE_PLUGIN + READERS.replace("features.noise", reads))
    with pytest.raises(ProjectError, match=message):
        lab.file()


def test_a_plug_in_keeps_a_setting_that_is_called_kind(lab):
    (lab.root / "lab.py").write_text(
        NOISE_PLUGIN.replace("scale: float", 'kind: str = "a"\n    scale: float')
    )
    lab.settings["datasets"]["d"]["features"] = ["noise"]
    lab.settings["features"]["noise"]["kind"] = "b"
    assert lab.file().extractors["noise"].recipe(None)["settings"]["kind"] == "b"


def test_a_run_leaves_the_state_that_it_was_given_as_it_was(lab):
    lab.file()
    before = state_of(lab.root)
    assert before.feature("d", "noise").index.counts() == {"pending": 6}
    with open_updater(before) as updater:
        updater.update_samples("d")
        updater.update_features("d", ["noise"])
    assert before.feature("d", "noise").index.counts() == {"pending": 6}
    assert updater.state.feature("d", "noise").index.counts() == {"stored": 6}
    with pytest.raises(FrozenInstanceError):
        before.indexer = None


def test_a_plug_in_that_comes_to_read_another_feature_brings_it_along(lab):
    direct = READERS.replace("features.noise", "text").replace('row["values"].max()', "len(row)")
    for code, expected in [(direct, ["top"]), (READERS, ["noise", "top"]), (direct, ["top"])]:
        (lab.root / "lab.py").write_text(NOISE_PLUGIN + code)
        assert list(update(lab)) == [*expected, "twice"]
        assert len(column(lab, "twice")) == 6


def test_a_run_without_the_media_that_an_unnamed_upstream_feature_reads_is_refused(lab):
    (lab.root / "lab.py").write_text(
        NOISE_PLUGIN.replace('"text"', '"sound"')
        .replace("text.", "str(text).")
        .replace('text == "big"', "False")
        + READERS
    )
    lab.settings["datasets"]["d"] = write_friends(lab.root)["meld"] | {"features": ["twice"]}
    folders = [
        lab.root / own for own in ("train_splits", "dev_splits_complete", "output_repeated_splits_test")
    ]
    for folder in folders:
        folder.mkdir()
    write_clip(folders[0] / "dia0_utt0.mp4", seconds=1)
    assert update(lab)["twice"] == 1
    for folder in folders:
        shutil.rmtree(folder)
    with pytest.raises(ProjectError, match="None of the files of d/noise can be read"):
        update(lab)


def test_an_installed_plug_in_can_read_another_that_the_project_does_not_name(lab, tmp_path, monkeypatch):
    (record := tmp_path / "site" / "chain-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: chain\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[affectline.plugins]\nnoise = chain\ntop = chain\ntwice = chain\n"
    )
    (lab.root / "lab.py").rename(record.parent / "chain.py")
    monkeypatch.syspath_prepend(record.parent)
    lab.settings |= {"plugins": [], "features": {}}
    assert update(lab) == {"noise": 6, "top": 6, "twice": 6}


def test_predict_follows_a_chain_that_only_another_of_the_tasks_datasets_has(lab, tmp_path):
    lab.settings["datasets"]["e"] = {"path": "labels.csv", "features": ["noise"]}
    lab.settings["tasks"] = {"t": {"datasets": ["e", "d"], "folds": 3}}
    assert not run_project(lab.file(), only=["t"]).errors
    (path := tmp_path / "new.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nA new line\n")
    assert predict(state_of(lab.root), "t", [path])["predictions"][0]["absent"] == []
