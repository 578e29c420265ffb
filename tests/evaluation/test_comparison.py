import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit
from sklearn import metrics

from sweep.data.rows import Rows
from sweep.evaluation.comparison import Predictions, compare_models, decide_verdict
from sweep.evaluation.intervals import IntervalEstimator, group_by_time_block
from sweep.metrics.registry import METRICS
from sweep.metrics.scores import Task

SQUARES, BINARY = Task("regression"), Task("binary")


def compare_logits(
    task, y, model_predictions, groups=None, metric="loss", weight=None, **baselines
):
    groups = np.arange(len(y)) if groups is None else groups
    baseline_predictions = {name: Predictions(z[:, None]) for name, z in baselines.items()}
    test = Rows(np.empty((len(y), 0)), y, weight)
    return compare_models(
        task, metric, test, groups, Predictions(model_predictions[:, None]), baseline_predictions
    )


def sample_noise(rng, groups):
    """Half of the variance is shared by a group's rows."""
    return (rng.normal(size=groups.max() + 1)[groups] + rng.normal(size=len(groups))) / 2**0.5


def sample_equal_regressors(rng, groups):
    y = sample_noise(rng, groups)
    return SQUARES, y, y + sample_noise(rng, groups), y + sample_noise(rng, groups)


def sample_skewed_regressors(rng, groups):
    """One errs at random, and the other always by the same amount."""
    y = sample_noise(rng, groups)
    return SQUARES, y, y + sample_noise(rng, groups), y + 1


def sample_equal_classifiers(rng, groups):
    z = 1.5 * sample_noise(rng, groups) - 1
    y = (rng.random(len(z)) < expit(z)).astype(float)
    return BINARY, y, z + sample_noise(rng, groups), z + sample_noise(rng, groups)


def measure_false_verdict_rate(equal_models, metric, count, unequal, runs):
    rng, false = np.random.default_rng(count), 0
    for _ in range(runs):
        sizes = np.ceil(8 * rng.lognormal(size=count)).astype(int) if unequal else 15
        groups = np.arange(count).repeat(sizes)
        task, y, *models = equal_models(rng, groups)
        estimator = IntervalEstimator(task, y, np.ones(len(y)), groups)
        a, b = (
            estimator.compute_jackknife(task.build_scorer(metric, z[:, None], y, 0.5))
            for z in models
        )
        false += decide_verdict(metric, estimator.compute_interval(a - b)) in ("better", "worse")
    return false / runs


@pytest.mark.parametrize("unequal", [False, True])
@pytest.mark.parametrize(
    ("models", "metric", "runs"),
    [
        (sample_equal_regressors, "loss", 300),
        (sample_skewed_regressors, "loss", 600),
        (sample_equal_classifiers, "loss", 200),
        (sample_equal_classifiers, "accuracy", 200),
        (sample_equal_classifiers, "average_precision", 100),
        (sample_equal_classifiers, "f1", 100),
    ],
)
def test_at_most_7_percent_of_verdicts_on_equal_models_are_false(models, metric, runs, unequal):
    for count in (1, 5, 6, 10, 30):
        assert measure_false_verdict_rate(models, metric, count, unequal, runs) <= 0.07


@pytest.mark.parametrize("autocorrelation", [0, 0.9, 0.97, 0.99])
def test_intervals_cover_autocorrelated_errors(autocorrelation):
    """At 0.99, errors persist for five of the 20 blocks, and independent blocks cover 47%."""
    rng, y, covered = np.random.default_rng(0), np.zeros(400), []
    times = rng.permutation(400)
    estimator = IntervalEstimator(SQUARES, y, np.ones(400), group_by_time_block(times), True)
    for _ in range(100):
        noise = rng.normal(size=(2, 400))
        noise[:, 1:] *= (1 - autocorrelation**2) ** 0.5
        errors = 2 + lfilter([1], [1, -autocorrelation], noise)[:, times]
        a, b = (
            estimator.compute_jackknife(SQUARES.build_scorer("loss", z[:, None], y)) for z in errors
        )
        low, high = estimator.compute_loss_interval(a)
        verdict = decide_verdict("loss", estimator.compute_interval(a - b))
        covered.append([low < 5**0.5 < high, verdict == "no difference"])
    assert np.mean(covered, axis=0).min() >= 0.9


def test_a_split_by_time_still_shows_a_real_difference():
    rng, blocks = np.random.default_rng(0), group_by_time_block(np.arange(1000))
    _, y, z, _ = sample_equal_classifiers(rng, np.arange(1000))
    rows, baselines = Rows(np.empty((1000, 0)), y), {"a": Predictions(-z[:, None])}
    test, comparisons = compare_models(
        BINARY, "loss", rows, blocks, Predictions(z[:, None]), baselines, by_time=True
    )
    assert comparisons["a"]["verdict"] == "better"
    assert test["accuracy_interval"] == pytest.approx([test["accuracy"]] * 2, abs=0.08)


@pytest.mark.parametrize("metric", METRICS)
def test_a_real_difference_is_seen_the_right_way_round(metric):
    rng, groups = np.random.default_rng(0), np.arange(200).repeat(3)
    task, y, model_predictions, _ = (
        sample_equal_regressors if metric == "mae" else sample_equal_classifiers
    )(rng, groups)
    truth = y if metric == "mae" else 8 * y - 4
    test, comparisons = compare_logits(
        task,
        y,
        model_predictions,
        groups,
        metric,
        a=-model_predictions,
        b=truth,
        c=model_predictions,
    )
    assert [one["verdict"] for one in comparisons.values()] == ["better", "worse", "no difference"]
    assert test["score_interval"][0] < test["score"] == test[metric] < test["score_interval"][1]
    assert comparisons["a"]["difference"] == pytest.approx(test[metric] - comparisons["a"][metric])


@pytest.mark.parametrize(
    ("caveat", "positives", "groups", "weight"),
    [
        ("few groups", 100, np.zeros(200), None),
        ("few groups", 100, np.arange(200) % 5, None),
        ("few groups", 100, np.maximum(np.arange(200), 180), None),
        ("few groups", 100, None, np.append(np.ones(199), 1000)),
        ("few groups", 100, None, 1.0 * (np.arange(200) % 40 == 0)),
        ("one class", 0, None, None),
        ("one class", 200, None, None),
        ("rare class", 3, None, None),
        ("rare class", 20, np.arange(200) // 10, None),
    ],
)
@pytest.mark.parametrize("metric", ["loss", "f1"])
def test_rows_that_cannot_carry_a_verdict_give_none(caveat, positives, groups, weight, metric):
    y = 1.0 * (np.arange(200) < positives)
    test, comparisons = compare_logits(
        BINARY, y, 8 * y - 4, groups, metric, weight, a=np.zeros(200)
    )
    assert (test["caveat"], comparisons["a"]["verdict"]) == (caveat, "too few to tell")
    assert [value for key, value in test.items() if key.endswith("interval")] == [None] * 3


def test_the_interval_covers_the_true_loss_as_often_as_it_says():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        low, high = compare_logits(SQUARES, rng.normal(size=150), np.zeros(150))[0]["loss_interval"]
        covered += low < 1 < high
    assert 88 <= covered < 100


def test_copies_of_a_row_do_not_narrow_the_interval():
    y = np.random.default_rng(0).normal(size=50)
    once, _ = compare_logits(SQUARES, y, np.zeros(50))
    copied, _ = compare_logits(SQUARES, y.repeat(8), np.zeros(400), np.arange(50).repeat(8))
    assert copied["loss_interval"] == pytest.approx(once["loss_interval"])


def test_pairing_shows_a_small_steady_difference_and_not_noise():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    _, comparisons = compare_logits(
        SQUARES, y, 0 * y, a=-0.01 * y, b=0.01 * y, c=rng.normal(0, 0.01, 200)
    )
    assert [one["verdict"] for one in comparisons.values()] == ["better", "worse", "no difference"]


@pytest.mark.parametrize("metric", ["accuracy", "auc", "f1"])
def test_a_perfect_score_still_has_an_interval(metric):
    y = np.arange(20) % 2.0
    test, _ = compare_logits(BINARY, y, 2 * y - 1, metric=metric)
    assert test["accuracy_interval"] == pytest.approx([0.839, 1], abs=1e-3)
    assert 0.5 < test["score_interval"][0] < 0.9


@pytest.mark.parametrize("positive", [0, 1])
def test_precision_and_recall_are_of_the_positive_class_at_the_threshold(positive):
    rng = np.random.default_rng(0)
    _, y, z, _ = sample_equal_classifiers(rng, np.arange(200))
    rows, task = Rows(np.empty((200, 0)), y, rng.random(200)), Task("binary", positive=positive)
    test, _ = compare_models(task, "f1", rows, np.arange(200), Predictions(z[:, None], 0.3), {})
    expected = metrics.precision_recall_fscore_support(
        y, expit(z) >= 0.3, average="binary", pos_label=positive, sample_weight=rows.weight
    )
    assert (test["precision"], test["recall"], test["f1"]) == pytest.approx(expected[:3])
