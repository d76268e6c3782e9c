import fcntl
import gc
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import affectline
from affectline.store.feature_cache import CacheContents
from affectline.store.random_access import idle_copies, remove_idle_copies
from export_project import COUNT, MADE, MISSING, SILENT, store_export_features, values, write_export_project
from generated_media import truncate, write_clip

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def original(tmp_path_factory, small_models):
    return write_export_project(tmp_path_factory.mktemp("stocked"), small_models)


@pytest.fixture
def project(original, tmp_path):
    return affectline.open(shutil.copytree(original, tmp_path / "project"))


def copies(folder):
    return sorted(folder.rglob("*.rows"))


def test_a_batch_has_the_stored_values_with_masks_for_the_rest(project, caplog):
    dataset = project.torch_dataset("synthetic", ["frames", "audio", "eda"])
    (batch,) = DataLoader(dataset, batch_size=COUNT, collate_fn=dataset.collate)
    assert batch["id"] == [f"00{at}" for at in range(COUNT)]
    assert batch["mask.frames"].tolist() == [at != MISSING for at in range(COUNT)]
    assert batch["mask.audio"].tolist() == [at not in (SILENT, MISSING) for at in range(COUNT)]
    assert "synthetic/audio failed for 1 of the samples" in caplog.text
    for feature in ("frames", "audio"):
        for column, first in MADE[feature](0).items():
            expected = [
                MADE[feature](at)[column] if present else np.zeros_like(first)
                for at, present in enumerate(batch[f"mask.{feature}"])
            ]
            np.testing.assert_array_equal(batch[f"{feature}.{column}"].numpy(), expected, strict=True)
    assert batch["mask.eda.phasic"].tolist() == np.tri(COUNT, COUNT - 1, -1, bool).tolist()
    for at in range(COUNT):
        assert batch["eda.phasic"][at].tolist() == [*values(at, at), *[0] * (COUNT - 1 - at)]
    assert batch["eda.flags"][:3] == [[], ["flat"], ["flat", "é\0"]]
    assert batch["eda.label"][7] == "note 7"
    assert (batch["eda.iterations"].dtype, batch["eda.steady"].dtype) == (torch.int32, torch.bool)


def test_classes_have_the_same_numbers_in_every_split(project):
    train, dev = (project.torch_dataset("synthetic", "audio.mean", split=name) for name in ("train", "val"))
    assert train.classes == dev.classes == ["anger", "joy", "sad"]
    assert [item["label"] for item in train] == [2, 1, 2, -100, 1]
    assert [item["label_text"] for item in train] == ["sad", "joy", "sad", "", "joy"]
    assert list(dev[0]) == ["id", "label", "label_text", "mask.audio", "audio.mean"]
    assert dev[-1]["audio.mean"].tolist() == values(4, 4).tolist()
    assert len(copies(project.root)) == 1
    assert project.torch_dataset("synthetic", ["eda"], label="Arousal").classes == ["high", "low"]


@pytest.mark.parametrize(("context", "workers"), [("fork", 2), ("spawn", 1)])
def test_workers_give_each_sample_once(project, context, workers):
    dataset = project.torch_dataset("synthetic", ["frames.embedding", "eda"], split="train")
    options = {"num_workers": workers, "multiprocessing_context": context, "collate_fn": dataset.collate}
    seen = []
    for batch in DataLoader(dataset, batch_size=2, shuffle=True, **options):
        for row, at in enumerate(map(int, batch["id"])):
            seen.append(at)
            assert batch["frames.embedding"][row].tolist() == (values(at, 16, 6) * (at != MISSING)).tolist()
            assert batch["eda.phasic"][row][batch["mask.eda.phasic"][row]].tolist() == values(at, at).tolist()
    assert sorted(seen) == [0, 1, 2, 3, MISSING]


def test_a_copy_follows_the_store_and_stays_while_it_is_in_use(project):
    def opened():
        return project.torch_dataset("synthetic", ["audio.mean"])

    before = opened()
    before[0]["audio.mean"].zero_()
    (first,) = copies(project.root)
    write_clip(project.root / "media/0.mp4", seed=99, seconds=0.4)
    with pytest.raises(affectline.StaleError):
        opened()
    store_export_features(project.root, {"audio": lambda at: MADE["audio"](99)})
    assert opened()[0]["audio.mean"].tolist() == values(99, 4).tolist()
    gc.collect()
    remove_idle_copies(project.root)
    assert copies(project.root) == [first]
    assert before[0]["audio.mean"].tolist() == values(0, 4).tolist()
    del before
    after = opened()
    assert len(copies(project.root)) == 1
    assert not first.exists()
    assert after[1]["audio.mean"].tolist() == values(1, 4).tolist()


def test_a_whole_copy_is_reused_and_half_of_one_is_not(project, monkeypatch):
    project.torch_dataset("synthetic", ["frames.tokens"])
    (path,) = copies(project.root)
    written_ns = path.stat().st_mtime_ns
    project.torch_dataset("synthetic", ["frames.tokens"], split="test")
    assert path.stat().st_mtime_ns == written_ns

    truncate(path)
    scan = CacheContents.scan

    def interrupted(self, keys, columns):
        yield next(scan(self, keys, columns))
        if columns:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CacheContents, "scan", interrupted)
        project.torch_dataset("synthetic", ["frames.tokens"])
    assert not list(path.parent.glob(".*.tmp"))
    dataset = project.torch_dataset("synthetic", ["frames.tokens"])
    for at in (6, 7):
        np.testing.assert_array_equal(dataset[at]["frames.tokens"], values(at, 64, 1408))


def test_a_copy_that_is_being_made_is_not_idle(project):
    project.torch_dataset("synthetic", ["audio.mean"])
    gc.collect()
    (path,) = copies(project.root)
    (temporary := path.with_name(".unfinished.tmp")).touch()
    with path.with_name(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert idle_copies(project.root) == []
    assert idle_copies(project.root) == [temporary, path]


@pytest.mark.parametrize("named", [True, False])
def test_a_read_only_project_is_copied_elsewhere(project, tmp_path, monkeypatch, named):
    # Permissions do not stop root, so the answer is given here.
    monkeypatch.setattr("affectline.outputs.torch_dataset.is_writable", lambda folder: False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    before = sorted(project.root.rglob("*"))
    dataset = project.torch_dataset("synthetic", ["audio.mean"], scratch=tmp_path / "disk" if named else None)
    assert dataset[1]["audio.mean"].tolist() == values(1, 4).tolist()
    assert len(copies(tmp_path / ("disk" if named else "cache"))) == 1
    assert sorted(project.root.rglob("*")) == before


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (["frame"], {}, "Did you mean 'frames'"),
        (["audio.token"], {}, "no column of 'audio' named 'token'. Did you mean 'tokens'"),
        (["audio"], {"split": "trian"}, "Did you mean 'train'"),
        (["audio"], {"label": "arousl"}, "Did you mean 'arousal'"),
    ],
)
def test_a_wrong_name_gets_the_nearest(project, features, options, message):
    with pytest.raises(affectline.ProjectError, match=message):
        project.torch_dataset("synthetic", features, **options)


def test_rows_of_two_shapes_are_refused(project):
    write_clip(project.root / "media/7.mp4", seed=99, seconds=0.4)
    store_export_features(project.root, {"frames": lambda at: {"embedding": values(at, 6, 16)}})
    with pytest.raises(affectline.ProjectError, match=r"float32 \[16, 6\], and others float32 \[6, 16\]"):
        project.torch_dataset("synthetic", ["frames.embedding"])
