"""From a benchmark's files to the table of scores, on made-up features."""

from dataclasses import replace

import numpy as np
import pytest
import tomli_w
from rich.console import Console

import affectline
from affectline.config.project_file import read_project_file
from affectline.config.task import read_task
from affectline.datasets.benchmark import Benchmark, Published
from affectline.datasets.dialogue.emorynlp import EmoryNlpDataset
from affectline.datasets.dialogue.meld import MeldDataset
from affectline.datasets.dialogue.published import published
from affectline.datasets.kinds import recognise
from affectline.extraction.state import ProjectState
from affectline.tasks.classes import make_class_maps
from affectline.tasks.shared_lines import find_shared_lines
from affectline.tasks.task_samples import read_task_samples
from affectline_cli.printing.scores import describe_scores
from generated_corpora import write_erato, write_hi_ef, write_iemocap
from generated_friends import EMORYNLP, LINE, MELD, write_friends
from generated_suites import write_csv
from made_up_features import figures, store_features, train
from sandbox import clear_memo

pytestmark = pytest.mark.slow

QUICK = {"epochs": 2, "width": 8, "ablations": False}
# Where a feature shows each class: the two corpora's first three are the same.
AXES = {name: at for at, name in enumerate(MELD)} | dict(zip(EMORYNLP, (0, 1, 2, 4), strict=True))


def run(root, models, datasets, *, text=None, **task):
    """Every sample's text feature shows its label."""
    settings = {
        "datasets": {name: own | {"features": ["text"]} for name, own in datasets.items()},
        "features": {"text": {"model": str(models / "text"), **(text or {})}},
        "tasks": {"task": {"datasets": list(datasets), **task}},
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    for name in datasets:
        labels = ProjectState.of(read_project_file(root)).dataset(name).samples
        vectors = np.eye(6)[[AXES.get(sample.label, 5) for sample in labels]]
        store_features(root, name, {"text": lambda at, vectors=vectors: {"embedding": vectors[at]}})
    return train(root)


def shown(summary):
    console = Console(markup=False, width=200, color_system=None)
    with console.capture() as capture:
        console.print(*describe_scores(summary, console), sep="\n")
    return " ".join(capture.get().split())


def test_unified_training_shares_classes_and_counts_shared_lines(tmp_path, small_models):
    meld, emorynlp = run(tmp_path, small_models, write_friends(tmp_path))
    assert (meld["line_in_training"], emorynlp["line_in_training"]) == (2, 1)
    assert "2 of the 8 are lines that another dataset trained on" in shown(meld)
    assert "Trained on meld, emorynlp." in shown(emorynlp)
    predictions = affectline.open(tmp_path).predictions("task").to_pylist()
    assert [row["label"] for row in predictions] == [*MELD * 2, *EMORYNLP * 2]
    assert {(len(row["probabilities"]), row["probabilities"].count(0)) for row in predictions} == {(5, 1)}


def test_dropped_lines_teach_nothing_and_the_tests_stay_whole(tmp_path, small_models):
    datasets = write_friends(tmp_path)

    def predictions(**task):
        summaries = run(tmp_path, small_models, datasets, **task)
        return summaries, affectline.open(tmp_path).predictions("task")["probabilities"]

    (_, kept), (summaries, dropped) = predictions(), predictions(drop_shared_lines=True)
    assert [(summary["samples"], summary["line_in_training"]) for summary in summaries] == [(8, 0)] * 2
    assert "with shared lines withheld" in summaries[0]["protocol"]
    path = tmp_path / "emorynlp_train_final.csv"
    path.write_text(path.read_text().replace("five six,mad", "five six,joyful"))
    assert predictions(drop_shared_lines=True)[1] == dropped
    assert predictions()[1] != kept


def test_lines_cannot_be_dropped_without_episodes(tmp_path, small_models):
    datasets = write_friends(tmp_path)
    for split in ("train", "dev", "test"):
        (tmp_path / f"EMORY_{split}.txt").write_text(f"Ann\t{LINE}\tMad\n")
    datasets["emorynlp"]["version"] = "official"
    with pytest.raises(affectline.ProjectError, match="two datasets with an `episode`"):
        run(tmp_path, small_models, datasets, drop_shared_lines=True)


def test_the_lines_that_the_real_files_share_do_not_depend_on_test_labels(data):
    def shared(samples):
        task = read_task("task", {"datasets": list(samples)})
        rows = [
            row for name, own in samples.items() for row in read_task_samples("task", task, name, own, [], {})
        ]
        return find_shared_lines(rows, samples)

    samples = {
        "meld": MeldDataset(path="meld").read(data),
        "emorynlp": EmoryNlpDataset(path="emorynlp", version="subset").read(data),
    }
    found = shared(samples)
    assert [sum(dataset == name for dataset, _ in found.tested) for name in samples] == [269, 94]
    samples["meld"] = [replace(own, label=None) if own.split == "test" else own for own in samples["meld"]]
    assert shared(samples) == found


@pytest.mark.parametrize("splits", [["test"], ["train", "test"]])
def test_a_table_shares_the_classes_of_a_benchmark(tmp_path, small_models, splits):
    rows = [(f"{split} {label}", label, split) for split in splits for label in MELD]
    write_csv(tmp_path / "mine.csv", ["text", "label", "split"], rows)
    datasets = {"meld": write_friends(tmp_path)["meld"], "mine": {"path": "mine.csv"}}
    assert run(tmp_path, small_models, datasets)[1]["metrics"]["accuracy"] == 100
    assert len(affectline.open(tmp_path).predictions("task")["probabilities"][0]) == len(MELD)


def test_spellings_merge_unless_a_dataset_tells_them_apart():
    classes = {"a": ["happy", "frustrated"], "b": ["happiness", "fear", "frustrated", "shy"], "unknown": []}
    assert make_class_maps(classes) == {
        "a": {"happy": "joyful", "frustrated": "frustrated"},
        "b": {"happiness": "joyful", "fear": "fear", "frustrated": "frustrated", "shy": "shy"},
        "unknown": {"happy": "joyful", "fear": "fear", "frustrated": "frustrated", "shy": "shy"},
    }


def test_published_figures_stand_beside_ours_with_their_verdicts(tmp_path, small_models, monkeypatch):
    datasets = {"meld": write_friends(tmp_path)["meld"]}
    (summary,) = run(tmp_path, small_models, datasets)
    assert summary["departure"] == "it was scored on 2,610 samples, and ours on 8"
    cosmic = next(figure for figure in summary["published"] if figure["system"] == "COSMIC")
    assert (cosmic["value"], cosmic["comparable"]) == (65.21, False)
    assert "COSMIC" not in figures(summary)

    others = (
        Published("Alike", "accuracy", 61.5, "a paper", True),
        Published("Tuned", "accuracy", 70, "hearsay", False, "it is tuned on test"),
    )
    benchmark = Benchmark("Small", "its test split", ("accuracy",), test_size=8, published=others)
    monkeypatch.setattr(MeldDataset, "benchmark", lambda *_: benchmark)
    clear_memo(tmp_path)
    (summary,) = run(tmp_path, small_models, datasets)
    assert (
        "Alike [1] 61.50 Tuned [2,3] 70.00 [1] Published, and comparable. [2] Published, and not comparable: "
        "it is tuned on test. [3] Not checked against its original source."
    ) in shown(summary)
    (summary,) = run(tmp_path, small_models, datasets, folds=2)
    assert not any(figure["comparable"] for figure in summary["published"])
    assert "This is not the benchmark's own test: its protocol is its test split" in shown(summary)


def test_emoberta_sees_future_turns_on_meld_only():
    for corpus in ("meld", "iemocap"):
        (figure,) = (figure for figure in published(corpus) if figure.system == "EmoBERTa")
        assert ("future turns" in figure.difference) == (corpus == "meld")


def test_context_in_the_text_feature_is_marked(tmp_path, small_models):
    datasets = {"meld": write_friends(tmp_path)["meld"]}
    plain, marked = (run(tmp_path, small_models, datasets, text={"context": lines})[0] for lines in (0, 2))
    assert (plain["text_context"], marked["text_context"]) == (0, 2)
    assert "up to 2 earlier lines" in shown(marked)


def test_the_proposed_tasks_of_hi_ef(tmp_path, small_models):
    proposal = recognise(write_hi_ef(tmp_path / "corpus"))
    datasets = {"hi_ef": proposal.settings | {"path": "corpus"}}
    (drawn,), (apart,) = (
        run(tmp_path, small_models, datasets, **task, **QUICK) for task in proposal.tasks.values()
    )
    assert (drawn["benchmark"], apart["benchmark"]) == ("Hi-EF, random split", "Hi-EF, leak-free split")
    assert (drawn["clip_in_training"], apart["clip_in_training"]) == (drawn["samples"], 0)
    assert list(figures(apart, "uar")) == ["forecast", "majority", "copy A's emotion"]
    assert "it is on a random split" in shown(apart)


def test_the_proposed_tasks_of_iemocap(tmp_path, small_models):
    proposal = recognise(write_iemocap(tmp_path / "corpus"))
    datasets = {"iemocap": proposal.settings | {"path": "corpus"}}
    (six,) = run(tmp_path, small_models, datasets, **proposal.tasks["iemocap_6"], **QUICK)
    (four,) = run(tmp_path, small_models, datasets, **proposal.tasks["iemocap_4"])
    assert (six["samples"], six["group_in_training"], next(iter(six["metrics"]))) == (6, 0, "weighted_f1")
    assert (four["samples"], four["protocol"]) == (30, "5 folds by group, mean of the folds")
    assert four["departure"] == "it was scored on 5,531 samples, and ours on 30"


def test_other_protocols_are_told_from_the_benchmarks(tmp_path, small_models):
    datasets = {"iemocap": recognise(write_iemocap(tmp_path / "corpus")).settings | {"path": "corpus"}}
    (each,) = run(tmp_path, small_models, datasets, label="four_classes", folds="each")
    assert each["protocol"] == "leave one group out, 5 folds pooled"
    assert each["departure"].startswith("it averages the folds' scores, and we pool")
    (normalised,) = run(tmp_path, small_models, datasets, normalise="speaker")
    assert normalised["protocol"].endswith("dev dialogues, normalised by speaker")
    assert {"unlabelled data" in figure["difference"] for figure in normalised["published"]} == {True}
    (joined,) = run(tmp_path, small_models, datasets, classes={"happy": ["excited"]})
    assert (joined["benchmark"], joined["published"]) == (None, [])
    assert list(joined["metrics"]) == ["weighted_f1", "accuracy"]


def test_the_proposed_three_class_task_of_erato(tmp_path, small_models):
    proposal = recognise(write_erato(tmp_path / "corpus", per_class=2))
    datasets = {"erato": proposal.settings | {"path": "corpus"}}
    (summary,) = run(tmp_path, small_models, datasets, **proposal.tasks["erato_3"], **QUICK)
    assert (summary["samples"], summary["protocol"], summary["masked_absent"]) == (10, "5 folds by id", 2)
    assert "SMTA [1,2] 70.05 61.73 [1] Published, and not comparable" in shown(summary)
