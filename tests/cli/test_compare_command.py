"""`affectline compare`, and scores by class and by speaker."""

import csv
import io
import json
import shutil
import tomllib

import numpy as np
import pytest
import tomli_w
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support
from typer.testing import CliRunner

import affectline
from affectline.config.project_file import read_project_file
from affectline.errors import ProjectError, StaleError
from affectline.extraction.state import ProjectState
from affectline.scoring.differences import holm
from affectline.tasks.results import update_scores
from affectline.tasks.training import update_model
from affectline_cli.main import app
from made_up_corpora import corpus, project_of_corpora
from made_up_features import project_with_features
from processes import command, imported_modules

pytestmark = pytest.mark.slow

GROUPS, SIZE = 12, 18
CLASSES = np.array(["anger", "joy", "sadness"])
FOLDS = {"folds": 3, "model": "probe"}
TASKS = {
    "strong": {**FOLDS, "features": ["text"]},
    "weak": {**FOLDS, "features": ["prosody"]},
    "network": {
        "folds": 3,
        "model": "fusion",
        "fusion": "conv_attention",
        "features": ["text"],
        "seeds": 2,
        "epochs": 3,
        "width": 8,
    },
    "protocols": {**FOLDS, "features": ["text"], "fold_by": ["group", "id"]},
    "split": {"model": "probe", "features": ["text"]},
    "split_weak": {"model": "probe", "features": ["prosody"]},
    "other_split": {"model": "probe", "features": ["text"], "split": "later"},
    "other_label": {**FOLDS, "features": ["text"], "label": "heard"},
    "other_metric": {**FOLDS, "features": ["text"], "metrics": ["micro_f1"]},
}


def edit_tasks(root, change):
    settings = tomllib.loads((root / "affectline.toml").read_text())
    change(settings["tasks"])
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))


def with_trained_tasks(root, added):
    edit_tasks(root, lambda tasks: tasks.update({name: tasks["task"] | own for name, own in added.items()}))
    state = ProjectState.of(read_project_file(root), writable=True)
    for name in added:
        update_model(state, name)
        update_scores(state, name)
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory, small_models):
    random, count = np.random.default_rng(0), GROUPS * SIZE
    classes, groups = np.arange(count) % 3, np.arange(count) // SIZE
    rows = [
        {
            "label": CLASSES[classes[at]],
            "heard": CLASSES[classes[at] if at else 1],
            "group": f"g{group:02}",
            "speaker": f"p{group // 2}",
            "split": "test" if group < 3 else "train",
            "later": "test" if group < 4 else "train",
        }
        for at, group in enumerate(groups)
    ]
    clear, noisy = (np.eye(3)[classes] + random.normal(0, noise, (count, 3)) for noise in (0.45, 1.5))
    features = {"text": lambda at: {"embedding": clear[at]}, "prosody": lambda at: {"descriptors": noisy[at]}}
    root = project_with_features(tmp_path_factory.mktemp("compared"), small_models, rows, features)
    return with_trained_tasks(root, TASKS)


def printed(root, line):
    result = CliRunner().invoke(app, ["compare", *line.split(), "-p", str(root)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def compared(root, line):
    return json.loads(printed(root, f"{line} --json"))


def pairs_of(block):
    return [(difference["name"], difference["against"]) for difference in block["differences"]]


def by_seed(root, task):
    """Returns the gold labels [N] and each seed's answers [seeds, N], in sample order."""
    table = affectline.open(root).predictions(task)
    gold, answers = (np.reshape(table[name].to_pylist(), (-1, GROUPS * SIZE)) for name in ("gold", "label"))
    return gold[0], answers


def test_scores_are_those_of_the_run_and_differences_are_theirs(root):
    comparison = compared(root, "strong weak network --baselines --metric uar --metric macro_f1")
    assert [block["metric"] for block in comparison["blocks"]] == ["uar", "macro_f1"]
    stored = {
        (task, row["system"], row["metric"]): row
        for task in ("strong", "weak", "network")
        for row in affectline.open(root).scores(task).to_pylist()
    }
    for block in comparison["blocks"]:
        repeats = {("strong", "text alone"), ("weak", "prosody alone")}
        assert {(entry["task"], entry["system"]) for entry in block["systems"]} == {
            key[:2] for key in stored
        } - repeats
        for system in block["systems"]:
            row = stored[system["task"], system["system"], block["metric"]]
            assert all(system[key] == row[key] for key in ("value", "spread", "low", "high"))
        values = {system["name"]: system["value"] for system in block["systems"]}
        for difference in block["differences"]:
            expected = values[difference["name"]] - values[difference["against"]]
            assert difference["value"] == pytest.approx(expected)
    differences = [difference for block in comparison["blocks"] for difference in block["differences"]]
    assert comparison["comparisons"] == len(differences) == 14
    assert [entry["p_holm"] for entry in differences] == holm([entry["p"] for entry in differences])


def test_the_interval_is_that_of_the_groups_accuracies_averaged_over_seeds(root):
    def of_groups(task):
        gold, answers = by_seed(root, task)
        return 100 * (answers == gold).mean(axis=0).reshape(GROUPS, SIZE).mean(axis=1)

    weak, network = compared(root, "strong weak network")["blocks"][0]["differences"]
    assert weak["high"] < 0 and weak["p_holm"] < 0.001
    for difference in (weak, network):
        low, high = stats.ttest_rel(of_groups(difference["name"]), of_groups("strong")).confidence_interval()
        assert (difference["low"], difference["high"]) == pytest.approx((low, high), abs=0.02 * (high - low))


@pytest.mark.parametrize(
    ("line", "pairs"),
    [
        ("weak strong network", [("strong", "weak"), ("network", "weak")]),
        ("weak strong network --all-pairs", [("strong", "weak"), ("network", "weak"), ("network", "strong")]),
        ("weak", [("weak: majority", "weak")]),
    ],
)
def test_which_systems_are_paired(root, line, pairs):
    assert list(map(pairs_of, compared(root, line)["blocks"])) == [pairs]


def test_each_protocol_gets_a_block_and_few_groups_get_no_p_value(root):
    comparison = compared(root, "weak protocols split split_weak")
    by_group, by_id, split = comparison["blocks"]
    assert [block["protocol"] for block in (by_group, by_id)] == ["3 folds by group", "3 folds by id"]
    assert pairs_of(by_group) == [("protocols", "weak")] and pairs_of(by_id) == []
    assert "216 of the 216 belong to a group that was also trained on." in by_id["notes"]
    assert [(entry["name"], entry["p"], entry["low"]) for entry in split["differences"]] == [
        ("split_weak", None, None)
    ]
    assert "the test has 3 groups, and needs 6" in split["notes"][-1]
    assert comparison["comparisons"] == 1


def test_one_table_has_a_speaker_left_out_and_both_directions_across_corpora(tmp_path, small_models):
    corpora = {
        "a": corpus({"anger": 0, "joy": 1, "calm": 2}, actors=6, times=4, offset=1.0),
        "b": corpus({"anger": 0, "joy": 1}, actors=6, seed=1),
    }
    tasks = {
        "plain": {"datasets": ["a"], "folds": "each"},
        "normalised": {"datasets": ["a"], "folds": "each", "normalise": "speaker"},
        "forth": {"datasets": ["a"], "test_on": ["b"]},
        "back": {"datasets": ["b"], "test_on": ["a"]},
    }
    with_trained_tasks(project_of_corpora(tmp_path, small_models, corpora, model="probe"), tasks)
    within, forth, back = compared(tmp_path, " ".join(tasks))["blocks"]
    assert [(block["dataset"], block["samples"]) for block in (within, forth, back)] == [
        ("a", 72),
        ("b", 36),
        ("a", 48),
    ]
    assert pairs_of(within) == [("normalised", "plain")]
    assert any(note.startswith("normalised: ") and "unlabelled data" in note for note in within["notes"])
    assert "Trained on b." in back["notes"]
    assert any("in common with the training labels" in note for note in back["notes"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("split other_split", r"different samples of 'made' \(54 and 72\): only 'other_split' has 's54'"),
        ("strong other_label", "different gold labels for 1 of the samples of 'made': 's0' is 'anger' and"),
        ("strong split", "No two of the tasks were tested on the same samples"),
        ("strong other_metric", "no metric in common"),
        ("strong weak --metric uarr", "'strong' has no 'uarr'.*Did you mean 'uar'"),
        ("strong strong", "named twice"),
        ("strong waek", "Did you mean 'weak'"),
        ("strong weak --json --format csv", "cannot be used together"),
    ],
)
def test_refusals_name_the_cause(root, line, message):
    with pytest.raises(ProjectError, match=message):
        printed(root, line)


def test_a_stale_task_is_refused(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    edit_tasks(copy, lambda tasks: tasks["weak"].update(seed=1))
    with pytest.raises(StaleError, match="'weak' has not been run on the present"):
        printed(copy, "strong weak")
    (copy / "rows.csv").write_text((copy / "rows.csv").read_text().replace("line 7,", "another line,"))
    with pytest.raises(StaleError, match="'strong' is out of date"):
        printed(copy, "strong weak")


@pytest.mark.parametrize("option", ["", "--format markdown", "--format latex"])
def test_each_table_has_the_figures_and_the_notes(root, option):
    (block,) = compared(root, "weak network")["blocks"]
    text = printed(root, f"weak network {option}")
    assert all(f"{system['value']:.1f}" in text for system in block["systems"])
    assert "network: Mean" in text and "Holm's method for 1 comparison;" in text


def test_the_program_prints_csv_without_torch_or_dagster_and_writes_nothing(root):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file()}

    before = stamps()
    done = command(
        "compare", "strong", "network", "--format", "csv", "-p", root, python_flags=["-Ximporttime"]
    )
    assert done.returncode == 0, done.stderr
    assert stamps() == before
    modules = imported_modules(done.stderr)
    assert "affectline.scoring.differences" in modules and modules.isdisjoint({"torch", "dagster"})
    strong, network = csv.DictReader(io.StringIO(done.stdout))
    assert (strong["against"], network["against"]) == ("", "strong")
    assert float(network["difference"]) == pytest.approx(float(network["value"]) - float(strong["value"]))


def test_scores_by_class_equal_scikit_learns(root):
    gold, answers = by_seed(root, "network")
    each = np.array([precision_recall_fscore_support(gold, own, zero_division=0) for own in answers])
    table = affectline.open(root).scores("network", by="class").to_pylist()
    assert len(table) == 9
    for row in table:
        of_class = each[:, :, list(CLASSES).index(row["class"])]
        values = 100 * of_class[:, ["precision", "recall", "f1"].index(row["metric"])]
        assert (row["value"], row["spread"]) == pytest.approx((values.mean(), values.std(ddof=1)))
        assert row["samples"] == of_class[0, 3]
        assert row["low"] <= row["value"] <= row["high"]


def test_scores_by_speaker_equal_scikit_learns(root):
    gold, (answers,) = by_seed(root, "weak")
    project = affectline.open(root)
    speakers = np.array(project.samples("made")["speaker"].to_pylist())
    found = {(row["speaker"], row["metric"]): row for row in project.scores("weak", by="speaker").to_pylist()}
    assert len(found) == 6 * 4
    for speaker in set(speakers):
        own = gold[speakers == speaker], answers[speakers == speaker]
        assert found[speaker, "accuracy"]["value"] == pytest.approx(100 * accuracy_score(*own))
        assert found[speaker, "macro_f1"]["value"] == pytest.approx(100 * f1_score(*own, average="macro"))
        assert found[speaker, "uar"]["samples"] == 2 * SIZE


@pytest.mark.parametrize(
    ("by", "message"), [("speeker", "Did you mean 'speaker'"), ("dialogue", "has a value")]
)
def test_scores_by_an_unusable_column_are_refused(root, by, message):
    with pytest.raises(ProjectError, match=message):
        affectline.open(root).scores("weak", by=by)
