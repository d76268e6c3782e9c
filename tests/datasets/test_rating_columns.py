"""What `init` proposes for a table with ratings."""

import pytest

from affectline.datasets.table import TableDataset

BOTH = {"head": "regression", "label": ["valence", "arousal"]}


def proposal_of(tmp_path, **columns):
    rows = zip(
        ("one", "two", "three", "four", "five"), *(cells.split() for cells in columns.values()), strict=True
    )
    (path := tmp_path / "study" / "labels.csv").parent.mkdir()
    path.write_text("\n".join(";".join(row) for row in [("text", *columns), *rows]))
    return TableDataset.recognise(path)


@pytest.mark.parametrize(
    ("columns", "tasks"),
    [
        ({"Valence": "1 2 3 4 5", "arousal": "0,5 1,5 NA 2,25 1"}, {"study_ratings": BOTH}),
        (
            {"emotion": "a b a b a", "EmoVal": "1.2 3 4 5 7", "valence_std": "0.1 0.2 0.3 0.4 0.5"},
            {"study_emotion": {}, "study_ratings": {"head": "regression", "label": "emoval"}},
        ),
        (
            {"rating": "1 2 3 4 5", "num_ratings": "9 12 11 10 8", "rating_date": "201 202 203 204 205"},
            {"study_ratings": {"head": "regression", "label": "rating"}},
        ),
        ({"sentiment": "-2.4 0 1.2 3 0.6"}, {"study_sentiment": {"head": "regression"}}),
        ({"label": "1 5 9 12 30", "duration": "1.5 2.5 3.1 2 1"}, {"study_label": {}}),
        ({"label": "1,2 3,4 1,3 1 2"}, {"study_label": {}}),
        ({"valence": "0 1 0 1 1"}, {"study_valence": {}}),
        ({"valence": "high low high low low"}, {"study_valence": {}}),
    ],
)
def test_ratings_get_a_regression_and_classes_do_not(tmp_path, columns, tasks):
    proposed = proposal_of(tmp_path, **columns).tasks
    assert {name: {key: task[key] for key in BOTH if key in task} for name, task in proposed.items()} == tasks


def test_a_column_with_text_is_left_out_with_a_note(tmp_path):
    proposal = proposal_of(tmp_path, valence="1 2 3 4 5", arousal="1 2 ? 4 5")
    assert proposal.tasks["study_ratings"]["label"] == "valence"
    assert "ratings in 'arousal', correct labels.csv: line 4: '?' is not a number" in proposal.notes[0]
