"""The metrics of ratings, and `affectline score` on tables of them."""

import json

import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from typer.testing import CliRunner

from affectline.errors import ProjectError
from affectline.scoring.label_checks import rating_warnings
from affectline.scoring.metrics import scorer
from affectline.scoring.rating_tables import score_rating_tables
from affectline_cli.main import app
from score_command import scored

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def lin(x, y):
    return 2 * pearsonr(x, y).statistic * x.std() * y.std() / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


UPSTREAM = {
    "ccc": lin,
    "pearson": lambda x, y: pearsonr(x, y).statistic,
    "rmse": root_mean_squared_error,
    "mae": mean_absolute_error,
}


def value(metric, gold, predicted, weights=None):
    return scorer(metric, *(list(map(str, side)) for side in (gold, predicted)))(
        np.ones((1, len(gold))) if weights is None else np.array(weights, float)
    )


@pytest.mark.parametrize("metric", UPSTREAM)
@pytest.mark.parametrize("centre", [0, 1e6])
def test_every_resample_equals_scipy_and_scikit_learn(metric, centre):
    random = np.random.default_rng(0)
    gold = random.normal(centre, 2, 50)
    predicted = centre + 0.5 * (gold - centre) + random.normal(1, 1, 50)
    weights = np.vstack([np.ones(50, int), random.multinomial(50, [1 / 50] * 50, 5)])
    expected = [UPSTREAM[metric](gold.repeat(own), predicted.repeat(own)) for own in weights]
    assert value(metric, gold, predicted, weights) == pytest.approx(expected, abs=1e-9)
    assert np.isnan(value(metric, gold, predicted, np.zeros((1, 50))))


def test_a_constant_has_no_r_and_no_concordance():
    assert value("ccc", [0, 1, 2], [0, 1, 1]) == pytest.approx(2 / 3)
    assert value("ccc", [0, 1, 2], [0.1] * 3) == 0
    assert np.isnan(value("pearson", [0, 1, 2], [0.1] * 3))
    # Within one fold, where the others have another constant.
    assert np.isnan(value("pearson", [0, 1, 2, 3], [0.1, 0.1, 0.1, 0.7], [[1, 1, 1, 0]]))


@pytest.mark.parametrize(
    ("gold", "far"),
    [
        ([1, 2, 3, 4, 5] * 4 + [999] * 20, "from 1 to 5, and these far outside: '999' (20)"),
        ([1, 2, 3] * 4 + [-99] * 6, "from 1 to 3, and these far outside: '-99' (6)"),
        ([1, 2] * 20 + [99], "from 1 to 2, and these far outside: '99' (1)"),
        ([1, 2, 3, 4, 5], None),
        ([0] * 9 + [100] * 9 + [50], None),
        ([0] * 20 + [100] * 20 + [49, 51], None),
    ],
)
def test_a_code_for_a_missing_rating_is_found_however_common_it_is(gold, far):
    warnings = list(rating_warnings(gold))
    assert far in warnings[0] if far else not warnings


def test_score_reads_decimal_commas_and_leaves_out_missing_gold(tmp_path):
    verdict, remarks = scored(tmp_path, "mae", ["0,5", "", "-1,25", "NA"], [["1"], ["9"], ["-1"], [""]])
    assert verdict["metrics"] == {"mae": 0.375} and "'no label' (2)" in remarks
    verdict, remarks = scored(tmp_path, "pearson", [1, 2, 3], [[2]] * 3)
    assert verdict["metrics"] == {"pearson": None} and "a constant has no correlation" in remarks


def test_score_takes_several_columns(tmp_path):
    (tmp_path / "gold.csv").write_text("id,V,A\na,0,10\nb,1,20\nc,2,30\n")
    (tmp_path / "mine.csv").write_text("id,A,V\nc,30,1\nb,20,1\na,10,0\n")
    command = ["score", "ccc", "--gold", f"{tmp_path}/gold.csv", "--predictions", f"{tmp_path}/mine.csv"]
    command += ["--label", "V", "--label", "A"]
    assert CliRunner().invoke(app, command).stdout.startswith("V/ccc: 0.667\nA/ccc: 1.000\n")
    metrics = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["metrics"]
    assert metrics == pytest.approx({"V/ccc": 2 / 3, "A/ccc": 1})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1\n", "the id 'b' has no predicted 'label'"),
        ("a,1\nb,nan\n", "line 3: the id 'b' has no predicted"),
        ("a,1\nb,high\n", "line 3: 'high' is not a number"),
        ('a,1\nb,"1,234"\n', "may be 1234 or 1.234"),
    ],
)
def test_score_refuses_a_missing_or_unclear_prediction(tmp_path, rows, message):
    (tmp_path / "gold.csv").write_text("id,label\na,1\nb,2\n")
    (tmp_path / "mine.csv").write_text("id,label\n" + rows)
    with pytest.raises(ProjectError, match=message):
        score_rating_tables("rmse", tmp_path / "gold.csv", tmp_path / "mine.csv", ["label"])
