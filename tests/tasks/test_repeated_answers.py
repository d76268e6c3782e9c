"""Models and baselines that only repeat one answer or each other, and samples that repeat a speaker."""

import numpy as np
import pytest

from affectline.outputs.comparison.summary import comparison_as_json
from affectline.tasks.comparison import compare_tasks
from made_up_corpora import corpus, methods_of, printed, project_of_corpora
from made_up_features import train
from made_up_ratings import rated, with_splits
from without_dagster import state_of


@pytest.fixture
def project(tmp_path, small_models):
    return lambda rows, folder="project", **task: project_of_corpora(
        tmp_path / folder, small_models, {"a": rows}, **task
    )


def without_signal(rows):
    return [row | {"vector": np.ones(8)} for row in rows]


def test_a_model_that_is_the_majority_gets_a_warning_and_no_comparison(project):
    rows = without_signal(
        [row | {"label": row["label"][:3]} for row in corpus({"sad": 0, "sad2": 0, "joy": 1}, 6)]
    )
    (summary,) = train(root := project(rows, folds=2))
    assert summary["warnings"] == [
        "The model answers 'sad' for every test sample, so its score owes nothing to the features."
    ]
    assert "text alone" in summary["baselines"] and "text alone" not in printed(summary)
    comparison = comparison_as_json(compare_tasks(state_of(root), ["task"]))
    (difference,) = comparison["blocks"][0]["differences"]
    assert (difference["name"], difference["p_holm"], comparison["comparisons"]) == ("task: majority", 1, 0)


def test_a_constant_rating_gets_a_warning(project):
    (summary,) = train(project(without_signal(with_splits(rated(3))), head="regression", label="valence"))
    assert "one value of 'valence' for every test sample" in summary["warnings"][0]
    assert summary["metrics"]["pearson"] is None


def test_without_groups_the_intervals_resample_what_the_folds_keep_together(project):
    rows = corpus({"sad": 0, "joy": 1}, actors=6, times=5, offset=1.5)
    (grouped,) = train(project(rows, "grouped", folds=2))
    rows = [{"speaker": row.pop("group")} | row for row in rows]
    (by_speaker,) = train(root := project(rows, folds=2, fold_by=["speaker"]))
    assert by_speaker["metrics"]["accuracy"] < 100 and by_speaker["intervals"] == grouped["intervals"]
    assert "resampling by speaker" in methods_of(state_of(root))
