"""A change recomputes exactly what depends on it."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import affectline
from affectline.features.pretrained import PretrainedExtractor
from affectline.progress import no_progress
from generated_media import damage, truncate, write_clip
from processes import imported_modules
from sandbox import FEATURES, computed, trained
from seeded_models import save_whisper


def test_edits_recompute_their_dependants(sandbox, tmp_path):
    sandbox.settings["tasks"]["words"] = {"datasets": ["clips"], "features": ["text"], "folds": 2}
    both = ["mood", "words"]

    def rerun():
        outcome = sandbox.run()
        return computed(outcome), sorted(trained(outcome))

    assert rerun() == (dict.fromkeys(FEATURES, 8), both)
    assert rerun() == ({}, [])

    clip = sandbox.root / "0.mp4"
    before, embeddings = clip.stat(), sandbox.array("frames", "embedding")
    write_clip(clip, seed=99, seconds=1.5)
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rerun() == ({"frames": 1, "audio": 1}, ["mood"])
    assert (sandbox.array("frames", "embedding") != embeddings).any(axis=(1, 2)).tolist() == [True] + [
        False
    ] * 7

    sandbox.rows[1]["text"] = "another line"
    assert rerun() == ({"text": 1}, both)

    sandbox.rows[2]["label"] = "b"
    assert rerun() == ({}, both)

    clip.rename(sandbox.root / "moved.mp4")
    sandbox.rows[0]["media"] = "moved.mp4"
    assert rerun() == ({}, [])

    audio = sandbox.settings["features"]["audio"]
    audio["window"] = "padded"
    assert rerun() == ({"audio": 8}, ["mood"])
    audio["window"] = "trimmed"
    assert rerun() == ({}, [])

    audio["model"] = str(shutil.copytree(audio["model"], tmp_path / "copy"))
    assert rerun() == ({}, [])
    save_whisper(tmp_path / "copy", seed=1)
    assert rerun() == ({"audio": 8}, ["mood"])

    sandbox.settings["tasks"]["words"]["seed"] = 1
    sandbox.settings["device"] = "cpu"
    assert rerun() == ({}, ["words"])


def test_a_model_loads_once_for_all_datasets_and_only_after_a_miss(sandbox, monkeypatch):
    loads, load = [], PretrainedExtractor.load
    monkeypatch.setattr(
        PretrainedExtractor, "load", lambda self, *rest: loads.append(self.name) or load(self, *rest)
    )
    (sandbox.root / "more.csv").write_text("media,text\n0.mp4,a new line\n")
    sandbox.settings["datasets"]["more"] = {"path": "more.csv"}
    outcome = sandbox.run()
    assert sorted(loads) == ["audio", "frames", "text"]
    assert sum(report.computed for report in outcome.features if report.feature == "frames") == 8

    sandbox.rows[0]["text"] = "changed"
    sandbox.run()
    assert loads[3:] == ["text"]


def test_projects_share_a_store_and_keep_their_own_samples(sandbox, tmp_path):
    del sandbox.settings["tasks"]
    sandbox.settings["store"] = "../shared-store"
    sandbox.update()
    first = sandbox.open()
    sandbox.root = shutil.copytree(sandbox.root, tmp_path / "second")
    sandbox.rows = sandbox.rows[1:]
    assert computed(sandbox.update()) == {}
    for folder in (first.root, sandbox.root):
        (folder / "labels.csv").unlink()
    assert [len(project.features("clips", "frames")) for project in (first, sandbox.open())] == [8, 7]


def test_old_values_are_never_served(sandbox):
    project = sandbox.open()
    with pytest.raises(affectline.StaleError, match="8 of 8"):
        project.features("clips", "frames")
    sandbox.update()
    write_clip(sandbox.root / "3.mp4", seed=99)
    sandbox.settings["features"]["text"]["layer"] = 1
    sandbox.save()
    for feature, message in [("frames", "1 of 8 samples, such as 's3'"), ("text", "8 of 8")]:
        with pytest.raises(affectline.StaleError, match=message):
            project.features("clips", feature)
    with pytest.raises(affectline.StaleError):
        project.scores("mood")
    assert len(project.features("clips", "eda")) == 8

    (sandbox.root / "0.csv").unlink()
    sandbox.rows[1]["eda"] = "elsewhere/1.csv"
    sandbox.save()
    assert project.features("clips", "eda")["id"].to_pylist() == [f"s{number}" for number in range(2, 8)]
    assert project.failures("clips")["id"].to_pylist() == ["s0", "s1"]


def test_a_copy_reads_without_media_weights_torch_or_dagster(sandbox, small_models, tmp_path):
    shutil.copytree(small_models, sandbox.root / "models")
    for name, table in sandbox.settings["features"].items():
        table["model"] = f"models/{name}"
    sandbox.update()
    expected = f"{sandbox.array('audio', 'mean').sum():.4f} {len(sandbox.open().scores('mood'))} 8"
    left_out = ["*.mp4", "[0-9].csv", ".affectline"]
    copy = shutil.copytree(sandbox.root, tmp_path / "copy", ignore=shutil.ignore_patterns(*left_out))
    shutil.rmtree(copy / "models")
    shutil.rmtree(sandbox.root)

    script = (
        "import affectline, numpy; p = affectline.open();"
        "mean = numpy.array(p.features('clips', 'audio')['mean'].to_pylist(), 'f');"
        "print(f'{mean.sum():.4f}', len(p.scores('mood')), len(p.samples('clips')))"
    )
    line = [sys.executable, "-X", "importtime", "-c", script]
    with_table = subprocess.run(line, cwd=copy, capture_output=True, text=True)
    (copy / "labels.csv").unlink()
    for result in (with_table, subprocess.run(line, cwd=copy, capture_output=True, text=True)):
        assert result.stdout.strip() == expected, result.stderr[-2000:]
        assert not imported_modules(result.stderr) & {"torch", "dagster"}


def test_a_run_without_any_media_keeps_the_features_readable(sandbox):
    del sandbox.settings["tasks"]
    sandbox.update()
    for path in sandbox.root.glob("*.mp4"):
        path.unlink()
    with pytest.raises(affectline.ProjectError, match="None of the files"):
        sandbox.run()
    assert len(sandbox.open().features("clips", "frames")) == 8


def test_bad_files_are_rows_and_scores_still_count_them(sandbox):
    (sandbox.root / "0.mp4").unlink()
    (sandbox.root / "2.mp4").write_bytes(b"")
    truncate(sandbox.root / "4.mp4")
    damage(sandbox.root / "6.mp4")
    write_clip(sandbox.root / "7.mp4", seed=7, audio=False)
    sandbox.rows[5]["text"] = ""
    outcome = sandbox.run()

    counts = {report.feature: report.counts() for report in outcome.features}
    assert counts["frames"] == {"computed": 4, "cached": 0, "absent": 0, "failed": 4}
    assert counts["audio"] == {"computed": 3, "cached": 0, "absent": 1, "failed": 4}
    assert counts["text"] == {"computed": 7, "cached": 0, "absent": 1, "failed": 0}
    project = sandbox.open()
    failures = project.failures("clips").to_pylist()
    causes = {"s0": "missing", "s2": "empty", "s4": "truncated", "s6": "damaged"}
    assert [(row["feature"], row["id"]) for row in failures] == [
        (name, id_) for name in FEATURES[:2] for id_ in causes
    ]
    for row in failures:
        path, _, cause = row["reason"].partition(": ")
        assert path == str(sandbox.root / f"{row['id'][1]}.mp4")
        assert causes[row["id"]] in cause
    assert project.features("clips", "frames")["id"].to_pylist() == ["s1", "s3", "s5", "s7"]
    (summary,) = outcome.scores
    assert (summary["samples"], summary["masked_failed"], summary["masked_absent"]) == (8, 4, 2)

    asked = []

    def note(title, total):
        asked.append((title, total))
        return no_progress(title, total)

    sandbox.run(progress=note)
    assert asked == []
    sandbox.run(progress=note, retry_failed=True)
    assert sorted(asked) == [("clips/audio", 3), ("clips/frames", 3)]

    write_clip(sandbox.root / "0.mp4", seed=0)
    assert computed(sandbox.run()) == {"frames": 1, "audio": 1}


def test_eda_is_z_scored_and_decomposed_whole_before_it_is_cut(sandbox):
    del sandbox.settings["tasks"]
    sandbox.settings["datasets"]["clips"]["features"] = ["eda"]
    sandbox.rows[1] |= {"eda": "0.csv", "end_s": "5"}
    (sandbox.root / "2.csv").write_text("time_s,eda\n" + "".join(f"{at},1.5\n" for at in range(40)))
    sandbox.rows[3]["end_s"] = "0.3"
    sandbox.update()
    (recording,) = affectline.eda.read(sandbox.root / "0.csv")
    signal = recording.microsiemens
    expected = affectline.eda.decompose((signal - signal.mean()) / signal.std(), 4)
    whole, cut = sandbox.open().features("clips", "eda").to_pylist()[:2]
    for column in ("phasic", "tonic", "driver"):
        np.testing.assert_allclose(whole[column], getattr(expected, column), rtol=1e-6, atol=1e-9)
        assert cut[column] == whole[column][:20]
    assert np.shape(cut["image"]) == (3, 50, 50)
    constant, short = sandbox.open().failures("clips")["reason"].to_pylist()
    assert "constant" in constant
    assert "under 1 s" in short
