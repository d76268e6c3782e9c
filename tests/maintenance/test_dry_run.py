import json
import shutil

import pytest
from typer.testing import CliRunner

from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.extraction.timings import Timing
from affectline.maintenance.dry_run import describe_pending_work
from affectline.maintenance.remove_garbage import collect_garbage
from affectline_cli.main import app
from generated_media import truncate, write_clip
from mock_judge import mock_judge
from plugin_projects import NoiseProject, tree
from sandbox import computed, trained
from seeded_models import save_text


def dry_run(root, *arguments):
    line = ["run", "-p", str(root), "--dry-run", *arguments]
    return CliRunner().invoke(app, line, catch_exceptions=False).stdout


def reasons_then_run(lab, **options):
    """The plan's counts must be those of the run."""
    file, before = lab.file(), tree(lab.root)
    (row,) = describe_pending_work(ProjectState.of(file), **options)["features"]
    assert tree(lab.root) == before
    counts = lab.update(**options).counts()
    assert row["computed"] + row["failed"] == counts["computed"] + counts["failed"]
    assert row["cached"] == counts["cached"]
    return row["reasons"]


def test_each_cause_is_named_and_nothing_is_written(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    lab.texts += ["line 0", "bad line", "big"]
    (lab.root / "little-memory").touch()
    assert reasons_then_run(lab) == {"new": 8}
    (lab.root / "little-memory").unlink()
    assert reasons_then_run(lab) == {"failed last time": 1}
    assert reasons_then_run(lab) == {}
    assert reasons_then_run(lab, retry_failed=True) == {"failed last time": 1}
    lab.texts[1:2] = ["edited"]
    lab.texts.append("one more")
    assert reasons_then_run(lab) == {"the text changed": 1, "new": 1}
    truncate(lab.parts()[-1])
    assert reasons_then_run(lab) == {"lost from the store, or damaged": 2}
    lab.scale(2.0)
    assert reasons_then_run(lab) == {"scale: 1.0 -> 2.0": 9}
    lab.scale(1.0)
    assert reasons_then_run(lab) == {}
    with (lab.root / "lab.py").open("a") as file:
        file.write("# A remark.\n")
    assert reasons_then_run(lab) == {"the plug-in's code changed": 9}


def test_times_come_from_earlier_runs_or_are_called_unknown(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    lab.file()
    assert "The time is unknown" in dry_run(lab.root)
    lab.update()
    assert "Nothing to compute" in dry_run(lab.root)
    path = lab.root / ".affectline/timings/d/noise.json"
    timing = json.loads(path.read_text())
    assert timing["count"] == 6
    assert 0 < timing["first_s"] <= timing["seconds"]
    path.write_text(json.dumps(timing | {"seconds": 350, "first_count": 1, "first_s": 50}))
    lab.texts += ["a", "b", "c"]
    lab.file()
    assert json.loads(dry_run(lab.root, "--json"))["seconds"] == 50 + 2 * 60
    assert "About 3 min" in dry_run(lab.root)
    lab.scale(2.0)
    lab.file()
    assert "9 min?" in dry_run(lab.root)
    lab.settings["device"] = "cuda"
    lab.file()
    assert json.loads(dry_run(lab.root, "--json"))["seconds"] is None
    assert Timing({}, 4, 10.0, 4, 10.0).seconds_for(8) == 20


def test_nothing_is_downloaded_and_only_narrows_it(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    lab.settings["datasets"]["d"]["features"].append("text")
    lab.settings["features"]["text"] = {"model": "nobody/nothing"}
    lab.settings["tasks"] = {"mood": {"datasets": ["d"], "features": ["noise"], "folds": 2}}

    def planned(*only):
        plan = describe_pending_work(ProjectState.of(lab.file()), only)
        return {
            row.get("feature") or row["task"]: row.get("notes") for row in plan["features"] + plan["tasks"]
        }

    (note,) = planned()["text"]
    assert "has not been downloaded" in note
    assert [list(planned(name)) for name in ("mood", "d/text", "samples")] == [
        ["noise", "mood"],
        ["text"],
        [],
    ]
    with pytest.raises(ProjectError, match="Did you mean 'mood'"):
        planned("moods")
    with pytest.raises(ProjectError, match="no dataset, feature or task 'mood/overlap'"):
        planned("mood/overlap")


def test_a_whole_project_is_planned_as_it_is_run_and_collected(sandbox, small_models, tmp_path):
    sandbox.settings["datasets"]["clips"]["features"] = ["audio", "text"]
    sandbox.settings["tasks"]["mood"]["model"] = "probe"
    text = sandbox.settings["features"]["text"]

    def reasons_then_run():
        sandbox.save()
        plan, outcome = json.loads(dry_run(sandbox.root, "--json")), sandbox.run()
        assert {row["feature"]: row["computed"] for row in plan["features"] if row["computed"]} == computed(
            outcome
        )
        assert [row["task"] for row in plan["tasks"] if row["trained"]] == trained(outcome)
        return [reason for row in plan["features"] + plan["tasks"] for reason in row["reasons"]]

    assert reasons_then_run() == ["new"] * 3
    write_clip(sandbox.root / "0.mp4", seed=99)
    sandbox.rows[1]["end_s"] = "1"
    text["layer"] = 1
    assert reasons_then_run() == [
        "the file changed",
        "the span, or how the file is read, changed",
        "layer: unset -> 1",
        "clips/audio, clips/text would change",
    ]
    text["model"] = str(shutil.copytree(small_models / "text", tmp_path / "text"))
    save_text(tmp_path / "text", seed=1)
    sandbox.settings["tasks"]["mood"]["seed"] = 1
    assert reasons_then_run() == [
        f'model: "{small_models / "text"}" -> "{tmp_path / "text"}"',
        "clips/text would change",
        "seed: 0 -> 1",
    ]
    kinds = [item.kind for item in collect_garbage(read_project_file(sandbox.root)).items]
    assert (kinds.count("features"), kinds.count("model"), kinds.count("scores")) == (2, 2, 2)
    assert reasons_then_run() == []


def test_new_episodes_show_as_files_to_read_and_hold_up_no_gc(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    lab.settings["datasets"]["d"] = {"kind": "episodes", "path": "show", "features": ["noise"]}
    write_clip(lab.root / "show/S01E01.mp4", seconds=2)
    (lab.root / "show/S01E01.srt").write_text("1\n00:00:00,200 --> 00:00:01,500\nHello there.\n")
    assert lab.update().computed == 1
    write_clip(lab.root / "show/S01E02.mp4", seed=1)
    plan = describe_pending_work(ProjectState.of(lab.file()))
    assert [(row["feature"], row["reasons"]) for row in plan["features"]] == [
        ("files.subtitle_tracks", {"new": 1})
    ]
    assert (plan["pending_datasets"], plan["seconds"]) == (["d"], None)
    assert not collect_garbage(lab.file()).items


def test_it_warns_that_a_judge_would_be_asked(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    lab.settings["tasks"] = {"why": {"datasets": ["d"], "model": "language", "reasons": "why", "folds": 2}}
    lab.file()
    assert "judge" not in dry_run(lab.root)
    with mock_judge() as server:
        lab.settings["judge"] = {"url": server.url, "model": "mock"}
        lab.file()
        assert "why: explanations would be sent to the judge" in dry_run(lab.root)
        assert not server.requests
