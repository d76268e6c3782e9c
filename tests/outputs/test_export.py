import csv
import fcntl
import json
import os
import shutil
import wave

import cv2
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import affectline
from affectline.config.project_file import read_project_file
from affectline.errors import AffectlineError, ProjectError, StaleError
from affectline.extraction.state import ProjectState
from affectline.extraction.updater_setup import open_updater
from affectline.formats.media.audio import read_audio
from affectline.formats.media.video import read_frames
from affectline.outputs.export import clips, parquet
from affectline.outputs.export.dataset import export_dataset
from affectline.outputs.export.names import file_names
from affectline_cli.main import app
from export_project import COUNT, LABELS, MADE, MISSING, SILENT, values, write_export_project, write_table
from generated_media import FPS, damage, numbers, write_clip, write_numbered

IDS = ["007", "../../up", "Ann", "ann", "NA", "gone", "-i", "=1+1 é"]
TEXTS = ["- Hi", '=HYPERLINK("x")', "a;=1", "@you", "-0.5", "x", "two\nlines", "你好"]
PLUGIN = """
from affectline.plugins import Feature
class Sizes(Feature):
    name, reads, columns = "sizes", "text", {"text": (None,)}
    def compute(self, text):
        return {"text": [len(word) for word in text.split()]}
class Never(Feature):
    name, reads, columns = "never", "text", {"value": ()}
    def compute(self, text):
        return None
"""
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


@pytest.fixture(scope="module")
def original(tmp_path_factory, small_models):
    return write_export_project(
        tmp_path_factory.mktemp("stocked"), small_models, IDS, text=TEXTS, mode=["+x"] * COUNT
    )


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "project")


def export(root, *formats, features=(), to="out", dataset="synthetic"):
    return export_dataset(ProjectState.of(read_project_file(root)), dataset, formats, features, root / to)


def listing(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def bare_project(root, **columns):
    write_table(root, columns)
    (root / "affectline.toml").write_text('[datasets.synthetic]\npath = "rows.csv"\n')


def test_tables_equal_the_features_in_sample_order(root, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 2**20)
    result = CliRunner().invoke(app, ["export", "synthetic", "-p", str(root), "--json"])
    summary, folder = json.loads(result.stdout), root / "exports/parquet/synthetic"
    assert summary.pop("folder") == str(folder)
    assert summary == json.loads((folder / "export.json").read_text())
    counts = [[row[name] for name in ("exported", "absent", "failed")] for row in summary["features"]]
    assert counts == [[7, 0, 1], [6, 1, 1], [8, 0, 0]]
    for feature in MADE:
        stored = affectline.open(root).features("synthetic", feature)
        table = pq.read_table(folder / f"{feature}.parquet")
        for column in stored.column_names:
            assert table["eda_label" if column == "label" else column].equals(stored[column])
        assert table["label"].to_pylist() == [
            LABELS[IDS.index(id_)] or None for id_ in table["id"].to_pylist()
        ]
    assert pq.ParquetFile(folder / "frames.parquet").num_row_groups == 4
    assert pq.read_table(folder / "samples.parquet")["text"].to_pylist() == TEXTS


@needs_ffmpeg
def test_the_folder_loads_as_emotion_llama_loads_it(root):
    result = CliRunner().invoke(
        app, ["export", "synthetic", "-p", str(root), "--format", "npy", "--format", "clips"]
    )
    assert result.exit_code == 1
    assert "gone (clips)" in result.stdout
    folder = root / "exports/clips-npy/synthetic"
    labels = pd.read_csv(folder / "synthetic_label.csv", dtype={"video_id": str})
    peaks = json.loads((folder / "synthetic_peak.json").read_text())
    kept = [at for at in range(COUNT) if at != MISSING]
    assert labels["mode"].tolist() == ["train"] * 4 + ["validation", "test", "test"]
    for at, name in zip(kept, labels["video_id"], strict=True):
        pictures = np.load(folder / "features/EVA-ViT-G" / f"{name}.npy")
        np.testing.assert_array_equal(pictures, values(at, 64, 1408)[None], strict=True)
        sound = folder / "features/whisper-large-v3" / f"{name}.npy"
        assert sound.exists() == (folder / "audio" / f"{name}.wav").exists() == (at != SILENT)
        assert at == SILENT or np.array_equal(np.load(sound), values(at, 64, 1280)[None])
        assert np.load(folder / "features/eda.phasic" / f"{name}.npy").tolist() == [values(at, at).tolist()]
        assert np.load(folder / "features/eda.label" / f"{name}.npy").tolist() == [f"note {at}"]
        video = cv2.VideoCapture(str(folder / "video" / f"{name}.mp4"))
        assert (video.get(cv2.CAP_PROP_FRAME_COUNT), peaks[name]) == (10, {"peak_index": 5})
    assert not (folder / "features/frames.embedding").exists()


def test_plug_ins_are_exported_also_if_no_sample_has_them(tmp_path):
    (tmp_path / "lab.py").write_text(PLUGIN)
    write_table(tmp_path, {"id": ["007", "7"], "text": ["one", "two words"], "label": ["a", "b"]})
    (tmp_path / "affectline.toml").write_text(
        'plugins = ["lab.py"]\n[datasets.synthetic]\npath = "rows.csv"\nfeatures = ["sizes", "never"]\n'
    )
    with open_updater(ProjectState.of(read_project_file(tmp_path), writable=True)) as updater:
        for feature in ("sizes", "never"):
            updater.update_features("synthetic", [feature])
    export(tmp_path, "parquet", "npy")
    assert pq.read_table(tmp_path / "out/sizes.parquet").to_pylist() == [
        {"id": "007", "text": "one", "label": "a", "sizes_text": [3]},
        {"id": "7", "text": "two words", "label": "b", "sizes_text": [3, 5]},
    ]
    assert np.load(tmp_path / "out/features/sizes.text/7.npy").tolist() == [[3, 5]]
    assert len(pq.read_table(tmp_path / "out/never.parquet")) == 0


def test_no_cell_is_a_formula(root):
    export(root, "npy", features=["eda.phasic"])
    with (root / "out/synthetic_label.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["sentence"] for row in rows] == [
        f"'{text}" if at in (0, 1, 3) else text for at, text in enumerate(TEXTS)
    ]
    assert [row["id"] for row in rows] == [*IDS[:6], "'-i", "'=1+1 é"]
    assert {row["sample_mode"] for row in rows} == {"'+x"}
    assert all(row["video_id"][0].isalnum() for row in rows)


def test_every_id_gets_a_name_of_its_own():
    kept = ["007", "7", "dia1_utt2", "a.mp4", "a_b"]
    unsafe = [
        "a/b",
        "a\\b",
        "a b",
        "A",
        "a",
        "..",
        ".x",
        "x.",
        "con.mp4",
        "NaN",
        "-x",
        "你",
        "好",
        "x\n",
        "é" * 300,
    ]
    names = file_names(kept + unsafe)
    assert [names[id_] for id_ in kept] == kept
    assert len({name.lower() for name in names.values()}) == len(names)
    for name in map(names.get, unsafe):
        assert name.isascii() and name.replace("_", "").replace("~", "", 1).isalnum() and "~" in name
    assert file_names([names["a/b"]]) != {names["a/b"]: names["a/b"]}
    assert file_names(["-3g5yAC_10"], allow_leading_dash=True) == {"-3g5yAC_10": "-3g5yAC_10"}


def test_an_export_replaces_its_own_files_and_no_others(root):
    (root / "out").mkdir()
    (root / "out/notes.txt").write_text("mine")
    export(root, "npy")
    (root / "out/features/.DS_Store").touch()
    export(root, "npy", "parquet", features=["audio.mean"])
    export(root, "npy", "parquet", features=["audio.mean"], to="fresh")
    assert listing(root / "out").keys() == listing(root / "fresh").keys() | {"notes.txt"}
    assert not (root / "out/.affectline-export/work").exists()


@pytest.mark.parametrize("name", ["synthetic_label.csv", "features/audio.mean/mine.npy", "audio.parquet"])
def test_a_file_of_the_users_stops_the_export(root, name):
    export(root, "npy", features=["audio.mean"])
    (root / "out" / name).write_text("mine")
    before = listing(root / "out")
    with pytest.raises(ProjectError, match=f"{name} is in the way"):
        export(root, "npy", "parquet")
    assert listing(root / "out") == before


def test_what_is_refused_leaves_everything_as_it_was(root):
    export(root, "npy", features=["audio.mean"])
    settings = root / "affectline.toml"
    settings.write_text(
        settings.read_text()
        + '[datasets.twin]\npath = "rows.csv"\n[datasets.show]\nkind = "episodes"\npath = "media"\n'
    )
    before = listing(root)
    for arguments, options, message in [
        (["parquet"], {}, "holds an export as npy"),
        (["clips"], {"dataset": "twin"}, "holds an export of 'synthetic'"),
        (["parquet"], {"to": "store/features"}, "is in the store"),
        (["parquet"], {"to": "rows.csv"}, "is a file"),
        (["clips"], {"to": "media/cut"}, "'show' would read the files"),
        (["clips"], {"features": ["audio"]}, "Clips hold no features"),
    ]:
        with pytest.raises(ProjectError, match=message):
            export(root, *arguments, **options)
    with (root / "out/.affectline-export/lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(AffectlineError, match="Another export"):
            export(root, "npy")
    assert listing(root) == before
    write_clip(root / "media/0.mp4", seed=99, seconds=0.4)
    with pytest.raises(StaleError):
        export(root, "npy")


def test_a_failure_halfway_keeps_the_earlier_export(root, monkeypatch):
    export(root, "npy", features=["audio.mean"])
    before = listing(root / "out")

    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", full_disk)
    for to in ("out", "new/folder"):
        with pytest.raises(OSError, match="No space"):
            export(root, "npy", "parquet", to=to)
    assert listing(root / "out") == before
    assert not (root / "new").exists()


@pytest.mark.parametrize("renames", [1, 4])
def test_an_export_that_ends_while_it_swaps_is_unmarked_and_can_be_repeated(root, monkeypatch, renames):
    export(root, "npy", features=["audio.mean"])
    rename, left = os.rename, iter(range(renames))

    def dying(*paths):
        if next(left, None) is None:
            raise KeyboardInterrupt
        rename(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", dying)
        export(root, "npy", features=["eda.phasic"])
    assert not (root / "out/export.json").exists()
    export(root, "npy", features=["eda.steady"])
    assert [path.name for path in (root / "out/features").iterdir()] == ["eda.steady"]


@needs_ffmpeg
@pytest.mark.parametrize(("suffix", "shift"), [("mp4", 0), ("mkv", 250), ("ts", 0)])
def test_a_clip_holds_the_frames_and_sound_of_its_span(tmp_path, suffix, shift):
    source = tmp_path / f"e.{suffix}"
    write_numbered(source, np.arange(150), shift=shift, audio_s=0 if shift else 6, g="40")
    source = source.rename(tmp_path / f"-i concat:a|b %d;'[0].{suffix}")
    start_s = read_frames(source, 3.5, 3.6, count=1, convert=np.asarray).time_s[0] - 0.001
    span = start_s, start_s + 1
    bare_project(tmp_path, id=["x"], media=[source.name], start_s=[span[0]], end_s=[span[1]])
    export(tmp_path, "clips", to="-o %d:out")
    folder = tmp_path / "-o %d:out"
    (first,) = numbers(read_frames(source, 3.5, 3.6, count=1, convert=np.asarray))
    clip = read_frames(folder / "video/x.mp4", None, None, count=FPS, convert=np.asarray)
    assert numbers(clip) == list(range(first, first + FPS))
    if not shift:
        heard = read_audio(source, *span, rate_hz=16_000)
        with wave.open(str(folder / "audio/x.wav")) as file:
            assert np.array_equal(np.frombuffer(file.readframes(10**6), np.int16), heard * 32768)
        track = read_audio(folder / "video/x.mp4", None, None, rate_hz=16_000)
        assert np.corrcoef(track[800:15_000], heard[800:15_000])[0, 1] > 0.9


@needs_ffmpeg
def test_samples_of_one_span_share_a_cut(tmp_path, monkeypatch):
    write_clip(tmp_path / "a.mp4", seconds=1.5)
    media = ["a.mp4", "gone.mp4", "a.mp4", "a.mp4", "gone.mp4"]
    bare_project(tmp_path, id=list("vwxyz"), media=media, end_s=[1, 1, 0.5, 1, 1])
    cuts, run = [], clips._run
    monkeypatch.setattr(clips, "_run", lambda *arguments: cuts.append(run(*arguments)))
    summary, files = export(tmp_path, "clips"), listing(tmp_path / "out")
    assert (len(cuts), [failure["id"] for failure in summary["failures"]]) == (2, ["w", "z"])
    for name in ("video/{}.mp4", "audio/{}.wav"):
        assert files[name.format("v")] == files[name.format("y")] != files[name.format("x")]
    assert list(json.loads(files["synthetic_peak.json"])) == ["v", "x", "y"]


def test_a_damaged_record_of_the_earlier_export_changes_nothing(tmp_path):
    bare_project(tmp_path, id=["x"], eda=["gone.csv"])
    export(tmp_path, "parquet")
    (tmp_path / "out/.affectline-export/files.json").write_text("")
    before = listing(tmp_path / "out")
    with pytest.raises(ProjectError, match=r"files\.json, .* is damaged"):
        export(tmp_path, "parquet")
    assert listing(tmp_path / "out") == before


@needs_ffmpeg
def test_bad_media_is_listed_and_leaves_no_file(tmp_path):
    write_clip(tmp_path / "a.wav")
    damage(write_clip(tmp_path / "b.mp4", seconds=2, audio=False), length=1024)
    (tmp_path / "c.mp4").write_text("ffconcat version 1.0\nfile a.wav\n")
    media, starts = ["a.wav", "b.mp4", "c.mp4", "a.wav", "b.mp4"], ["", 0, "", 5, ""]
    bare_project(tmp_path, id=list("abcde"), media=media, start_s=starts)
    reasons = {row["id"]: row["reason"] for row in export(tmp_path, "clips")["failures"]}
    assert list(reasons) == list("bcde")
    assert "supported format" in reasons["c"] and "outside the media" in reasons["d"]
    assert [path.name for path in (tmp_path / "out").glob("[av]*/*")] == ["a.wav"]

    (tmp_path / "a.wav").unlink()
    with pytest.raises(AffectlineError, match="No clip could be cut"):
        export(tmp_path, "clips")
    assert (tmp_path / "out/audio/a.wav").exists()
