"""Each metric against scikit-learn, or against a case worked by hand, under random sample weights."""

from typing import get_args

import numpy as np
import pytest
from sklearn import metrics as reference

from affectline.errors import ProjectError
from affectline.scoring.labels import sentiment, words
from affectline.scoring.metrics import scorer
from affectline.scoring.ratings import RATING_METRICS
from affectline.scoring.suites import MMEVERSE, UNIBENCH, suite_means
from affectline.scoring.wheels import read_wheels, wheel_files
from affectline.settings import Metric
from generated_suites import write_wheels

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

SEEDS = range(8)
CLASSES = np.array(["anger", "doubt/confusion", "fear", "joy", "no words"])


def f1_of(average):
    return lambda *labels, **options: reference.f1_score(*labels, average=average, **options)


def once(metric, gold, predicted, *arguments, **options):
    return scorer(metric, gold, predicted, *arguments, **options)(np.ones((1, len(gold))))[0]


def resamples(random, size):
    """Rows of weights [3, size], and the samples that each row stands for."""
    draws = [np.arange(size), random.integers(size, size=size), random.permutation(size)[: size // 2]]
    return np.stack([np.bincount(draw, minlength=size) for draw in draws]), draws


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("accuracy", reference.accuracy_score),
        ("micro_f1", f1_of("micro")),
        ("macro_f1", f1_of("macro")),
        ("weighted_f1", f1_of("weighted")),
        ("uar", reference.balanced_accuracy_score),
    ],
)
def test_single_label_metrics(metric, expected, seed):
    random = np.random.default_rng(seed)
    size = random.integers(4, 40)
    gold, predicted = random.choice(CLASSES[:4], size), random.choice(CLASSES[1:], size)
    weights, draws = resamples(random, size)
    wanted = [100 * expected(gold[draw], predicted[draw]) for draw in draws]
    assert scorer(metric, gold, [f" {label.upper()}" for label in predicted])(weights) == pytest.approx(
        wanted
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("metric", ["f1", "precision", "recall"])
def test_binary_metrics(metric, seed):
    random = np.random.default_rng(seed)
    gold, predicted = random.random(40) < 0.5, random.random(40) < seed / 8
    low, high = [("low", "high"), ("0.0", "1.0"), ("FALSE", "TRUE"), ("no", "yes")][seed % 4]
    weights, draws = resamples(random, 40)
    wanted = [100 * getattr(reference, f"{metric}_score")(gold[draw], predicted[draw]) for draw in draws]
    score = scorer(metric, np.where(gold, high, low), np.where(predicted, high, low))
    assert score(weights) == pytest.approx(wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_two_wafs_differ_on_predictions_that_take_no_side(seed):
    random = np.random.default_rng(seed)
    values = random.choice([-3, -0.2, 0, 0.2, 1], 60)
    predicted = random.choice(["negative", "neutral", "positive", "mixed", ""], 60)
    named = np.array(["negative", "neutral", "positive"])[np.sign(values).astype(int) + 1]
    weights, draws = resamples(random, 60)
    kept = [draw[values[draw] != 0] for draw in draws]
    unibench = [100 * f1_of("weighted")(values[rows] > 0, predicted[rows] == "positive") for rows in kept]
    mmeverse = [100 * f1_of("weighted")(named[rows], predicted[rows]) for rows in kept]
    for gold in (values.astype(str), named):
        assert scorer("waf_unibench", gold, predicted)(weights) == pytest.approx(unibench)
        assert scorer("waf_mmeverse", gold, predicted)(weights) == pytest.approx(mmeverse)


@pytest.mark.parametrize("seed", SEEDS)
def test_multi_label_metrics(seed):
    random = np.random.default_rng(seed)
    gold = random.random((30, 5)) < [0.5, 0.3, 0.1, 0.9, 0]
    predicted = random.random((30, 5)) < [0.5, 0, 1, 0.3, 0.4]
    texts = ["; ".join(CLASSES[row]) for row in gold], [str(CLASSES[row].tolist()) for row in predicted]
    weights, draws = resamples(random, 30)

    def mean_precision(gold, predicted):
        present = gold.any(axis=0)
        return reference.average_precision_score(gold[:, present], predicted[:, present].astype(float))

    for metric, expected in {
        "map": mean_precision,
        "accuracy": reference.accuracy_score,
        "micro_f1": f1_of("micro"),
        "weighted_f1": f1_of("weighted"),
    }.items():
        wanted = [100 * expected(gold[draw], predicted[draw]) for draw in draws]
        assert scorer(metric, *texts, head="multi")(weights) == pytest.approx(wanted)


def test_a_sentiment_head_is_right_when_the_signs_agree():
    gold, predicted = ["-0.4", "0.0", "2", "1"], ["negative", "neutral", "positive", "negative"]
    assert once("accuracy", gold, predicted, head="sentiment") == 75


def test_a_waf_refuses_gold_that_is_no_sentiment():
    with pytest.raises(ProjectError, match="'joy'"):
        scorer("waf_unibench", ["joy"], ["positive"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", [name for name in get_args(Metric) if name not in RATING_METRICS])
def test_a_row_without_weight_is_undefined(metric, tmp_path):
    labels = {"waf": ["1", "-1"], "hit": ["happy", "sad"], "whe": ["happy", "sad"]}.get(
        metric[:3], ["high", "low"]
    )
    score = scorer(metric, labels, labels, read_wheels(write_wheels(tmp_path)))
    np.testing.assert_array_equal(score(np.array([[1, 1], [0, 0]])), [100, np.nan])


def test_wheel_metrics_by_hand(tmp_path):
    wheels = read_wheels(write_wheels(tmp_path))
    gold = ["happy", "neutral", "sad, angry", "angry"]
    predicted = ["[Gladly, sad]", "sad", "lonely, table", ""]
    assert once("hit_rate", gold, predicted, wheels) == pytest.approx(100 * 2 / 3)
    # Precision is (1/2 + 1 + 0) / 3, and recall (1 + 1/2 + 0) / 3.
    assert once("wheel_f", gold, predicted, wheels) == pytest.approx(50)
    assert scorer("hit_rate", gold, predicted, wheels)(np.array([[3, 5, 0, 1]])) == pytest.approx([75])
    assert once("wheel_f", ["happy"], ["sad"], wheels) == 0


def test_the_published_wheels_group_words_as_upstream_does(data):
    wheels = read_wheels(data / "emotion-wheel")
    for word, groups in {
        "neutral": [None] * 5,
        "angry": ["mad", "angry", "mad", "anger", "mad"],
        "happy": ["happy", "happy", "joyful", "joy", "powerful"],
        "surprise": ["surprised", "surprised", "powerful", "fear", None],
        "disgust": ["disgusted", "disgusted", None, "disgust", None],
        "worried": ["scared", "fearful", "scared", "fear", "scared"],
        "fear": ["scared", "happy", "joyful", "genius", "joyful"],
    }.items():
        assert [wheel.get(word) for wheel in wheels.groups[1]] == groups


def test_a_missing_wheel_table_is_named(tmp_path):
    (write_wheels(tmp_path) / "wheel3.csv").unlink()
    with pytest.raises(ProjectError, match=r"lacks the wheel tables wheel3\."):
        wheel_files(tmp_path)


@pytest.mark.parametrize("label", ["Calm;no words", "['calm', \"no words\"]", "[[calm, calm]], no words,"])
def test_word_lists(label):
    assert words(label) == words(", ".join(words(label))) == ["calm", "no words"]


def test_sentiments():
    labels = ["-0.8", "\u22120,8", "+2", " Positive", "neutral", "mixed", "nan", "1e999", ""]
    assert list(map(sentiment, labels)) == [-0.8, -0.8, 2, 1, 0, None, None, None, None]


NINE = ["MER2023", "MER2024", "MELD-e", "IEMOCAP", "MOSI", "MOSEI", "SIMS", "SIMS-v2", "OV-MERD+"]


def test_a_partial_mean_names_what_is_missing_and_never_mixes_suites():
    scores = {(MMEVERSE, name): 50.0 for name in NINE} | {(MMEVERSE, "BOLD"): 0.0, (UNIBENCH, "MOSI"): 80.0}
    unibench, nine, eighteen = suite_means(scores)
    assert (unibench["name"], unibench["value"]) == ("partial mean of 1 of 9 sets", 80)
    assert (nine["name"], nine["value"]) == ("Avg-9", 50)
    assert (eighteen["name"], eighteen["value"]) == ("partial mean of 10 of 18 sets", 45)
    assert eighteen["missing"] == ["CAER", "E3", "DFEW", "MAFW", "MC-EIU", "MC-EIU-i", "MELD-s", "MAFW-m"]
    assert eighteen["published"] == []


def test_the_positive_side_of_a_sentiment_is_its_sign():
    gold, predicted = ["0.6", "2", "-1.4", "1"], ["positive", "positive", "positive", "negative"]
    assert scorer("recall", gold, predicted, head="sentiment")(np.ones((1, 4))) == pytest.approx([200 / 3])
