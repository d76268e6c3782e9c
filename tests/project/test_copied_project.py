"""A project's folder is read elsewhere, without its media and its weights."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import affectline
from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.maintenance.remove_garbage import collect_garbage
from affectline.tasks.results import update_scores
from affectline.tasks.training import update_model
from export_project import LABELS, values, write_export_project
from generated_corpora import write, write_erato, write_hi_ef, write_iemocap
from generated_suites import write_mmeverse
from made_up_features import store_features
from processes import imported_modules
from without_dagster import update

READ_AND_EXPORT = """
import affectline
from affectline_cli.main import main

project = affectline.open()
print(project.samples("synthetic")["id"].to_pylist())
print(project.features("synthetic", "audio")["mean"].to_pylist())
print(project.scores("emotion")["value"].to_pylist())
main()
"""
PLUGIN = """
from affectline.plugins import Feature
class Seen(Feature):
    name, reads, columns = "seen", "frames", {"value": ()}
    def compute(self, pictures): ...
class Heard(Feature):
    name, reads, columns = "heard", "sound", {"value": (None,)}
    def compute(self, waveform): ...
"""


@pytest.mark.slow
def test_reading_and_exporting_need_neither_torch_nor_dagster(tmp_path, small_models):
    root = tmp_path / "project"
    shutil.copytree(small_models, root / "models")
    write_export_project(root, Path("models"), label=[label or "joy" for label in LABELS])
    state = ProjectState.of(read_project_file(root), writable=True)
    update_model(state, "emotion")
    scores = update_scores(state, "emotion")[1]
    audio = affectline.open(root).features("synthetic", "audio")
    copy = shutil.copytree(root, tmp_path / "copy", ignore=shutil.ignore_patterns("media"))
    shutil.rmtree(copy / "models")
    shutil.rmtree(root)

    arguments = ["export", "synthetic", "--format", "parquet", "--format", "npy", "--to", "out"]
    line = [sys.executable, "-X", "importtime", "-c", READ_AND_EXPORT, *arguments]
    result = subprocess.run(line, cwd=copy, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    expected = [[f"00{at}" for at in range(8)], audio["mean"].to_pylist(), scores["value"].to_pylist()]
    assert result.stdout.splitlines()[:3] == list(map(str, expected))
    assert pq.read_table(copy / "out/audio.parquet")["tokens"].equals(audio["tokens"])
    assert np.array_equal(np.load(copy / "out/features/EVA-ViT-G/007.npy")[0], values(7, 64, 1408))
    modules = imported_modules(result.stderr)
    assert "affectline.outputs.export.dataset" in modules
    assert not modules & {"torch", "dagster"}


def meld(top):
    header = "Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID,Season,Episode\n"
    clips = {"train": "train_splits", "dev": "dev_splits_complete", "test": "output_repeated_splits_test"}
    for split, folder in clips.items():
        # In the test split, this clip is read only in part.
        write(top / f"{split}_sent_emo.csv", header + "No,Bo,anger,negative,38,4,2,11\n")
        (top / folder).mkdir()
    return 'kind = "meld"\npath = "corpus"', clips.values()


def iemocap(top):
    write(write_iemocap(top) / "Session1/dialog/avi/DivX/Ses01M_impro01.avi")
    (top / "Session1/sentences/wav").mkdir(parents=True)
    return 'kind = "iemocap"\npath = "corpus"', ["avi", "sentences"]


def hi_ef(top):
    for folder in ("video", "audio"):
        (write_hi_ef(top) / folder).mkdir()
    return 'kind = "hi_ef"\npath = "corpus"', ["video", "audio"]


def mmeverse(top):
    write(write_mmeverse(top) / "DFEW/audio/00002.wav")
    return 'kind = "mmeverse"\nset = "DFEW"\npath = "corpus/DFEW"', ["*.mp4", "*.wav"]


def erato(top):
    write_erato(top)
    return 'kind = "erato"\npath = "corpus"', ["*.jpg", "*.mp3"]


@pytest.mark.parametrize("corpus", [meld, iemocap, hi_ef, mmeverse, erato])
def test_a_corpus_keeps_its_features_where_only_its_labels_were_copied(tmp_path, corpus):
    root = tmp_path / "project"
    settings, media = corpus(root / "corpus")
    write(root / "lab.py", PLUGIN)
    features = 'features = ["seen", "heard"]'
    write(root / "affectline.toml", f'plugins = ["lab.py"]\n[datasets.d]\n{settings}\n{features}\n')
    for sample in ProjectState.of(read_project_file(root)).dataset("d").samples:
        for path in (sample.media, sample.audio):
            if path and not path.is_dir():
                write(path, f"never decoded {path}")
    store_features(
        root, "d", {"seen": lambda at: {"value": values(at)}, "heard": lambda at: {"value": values(at, 2)}}
    )
    update(root)
    before = [affectline.open(root).features("d", name) for name in ("seen", "heard")]
    copy = shutil.copytree(root, tmp_path / "copy", ignore=shutil.ignore_patterns(*media))
    shutil.rmtree(root)

    project = affectline.open(copy)
    assert [project.features("d", name) for name in ("seen", "heard")] == before
    assert len(before[0]) == len(before[1]) == len(project.samples("d"))


def test_neither_gc_nor_a_run_takes_a_corpus_with_missing_folders_for_one_without_media(tmp_path):
    settings, folders = meld(tmp_path / "corpus")
    for name in ("frames", "audio", "text"):
        for file in ("config.json", "preprocessor_config.json", "tokenizer_config.json", "model.safetensors"):
            write(tmp_path / name / file, "{}")
        settings += f'\n[features.{name}]\nmodel = "{name}"'
    write(tmp_path / "affectline.toml", f"[datasets.d]\n{settings}\n")
    state = ProjectState.of(read_project_file(tmp_path))
    for sample in state.dataset("d").samples:
        write(sample.media, f"never decoded {sample.id}")
    store_features(
        tmp_path, "d", dict.fromkeys(state.dataset("d").features, lambda at: {"value": values(at)})
    )
    update(tmp_path)
    before = affectline.open(tmp_path).features("d", "frames")
    for folder in folders:
        shutil.rmtree(tmp_path / "corpus" / folder)

    assert not collect_garbage(state.file).items
    with pytest.raises(ProjectError, match="None of the files of d/frames"):
        update(tmp_path)
    assert affectline.open(tmp_path).features("d", "frames") == before
    text = (tmp_path / "affectline.toml").read_text()
    write(tmp_path / "affectline.toml", text.replace("kind =", 'features = ["text"]\nkind ='))
    update(tmp_path)
