import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import metrics

from sweep.data.prepare import prepare_data
from sweep.data.rows import Rows
from sweep.data.settings import DatasetSettings, SplitSettings
from sweep.errors import RunError
from sweep.evaluation.assessment import BASELINES, Assessment, build_empty_sections
from sweep.evaluation.baselines.baseline import BaselineData
from sweep.evaluation.baselines.boosting import fit_boosting
from sweep.evaluation.baselines.constant import fit_constant
from sweep.evaluation.baselines.linear import fit_linear
from sweep.evaluation.comparison import Predictions
from sweep.evaluation.diagnostics import compute_diagnostics
from sweep.evaluation.importance import MAX_COLUMNS, compute_importance, count_predicted_rows
from sweep.evaluation.task import build_task, choose_positive_class
from sweep.metrics.scores import Task

TARGETS = {
    "binary": lambda signal: np.where(signal > 0, "yes", "no"),
    "multiclass": lambda signal: np.array(["a", "b", "c"])[np.digitize(signal, [-0.6, 0.6])],
    "regression": lambda signal: 100 + 10 * signal,
}
# Each way that a run can lay out its validation rows: folds to share, and the split's settings.
LAYOUTS = [(None, {}), (None, {"folds": 3}), (lambda _: 0, {}), (lambda _: 3, {})]


def build_features(rows=400, count=4, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, count))).add_prefix("x")


def prepare_table(frame, shared=None, weight=None, **split):
    dataset = DatasetSettings(name="file", target="y", weight=weight)
    return prepare_data(dataset, SplitSettings(**split), frame, shared)


def build_baseline_data(data, metric="loss"):
    return BaselineData(build_task(data), metric, data)


def assess_constant_model(data, metric="loss"):
    """With a model of no skill as ours."""
    task = build_task(data)
    return Assessment(task, metric, data).build_sections(lambda x: np.zeros((len(x), task.outputs)))


@pytest.mark.parametrize("kind", TARGETS)
def test_each_baseline_learns_what_it_can(kind):
    x = build_features(600)
    linear_target = assess_constant_model(prepare_table(x.assign(y=TARGETS[kind](x.x0 - x.x1))))[
        "baselines"
    ]
    assert linear_target["linear"]["loss"] < 0.4 * linear_target["constant"]["loss"]
    quadratic_target = assess_constant_model(prepare_table(x.assign(y=TARGETS[kind](x.x0**2 - 1))))[
        "baselines"
    ]
    assert quadratic_target["boosting"]["loss"] < 0.5 * quadratic_target["linear"]["loss"]
    assert linear_target["linear"]["verdict"] == quadratic_target["boosting"]["verdict"] == "worse"


@pytest.mark.parametrize(("shared", "split"), LAYOUTS)
def test_sections_have_the_same_keys_with_and_without_test_rows(shared, split):
    x = build_features(120)
    frame = x.assign(y=TARGETS["binary"](x.x0 + x.x3))
    data = prepare_table(frame, shared, **split)
    sections = json.loads(json.dumps(assess_constant_model(data, "f1"), allow_nan=False))
    assert (
        assess_constant_model(prepare_table(frame, shared, test=0, **split))
        == build_empty_sections()
    )
    assert sections["test"].keys() == build_empty_sections()["test"].keys()
    for name in BASELINES:
        assert (
            sections["baselines"][name].keys() == build_empty_sections()["baselines"][name].keys()
        )
        assert sections["baselines"][name]["rows"] == data.counts["train"]


@pytest.mark.parametrize("kind", TARGETS)
def test_on_noise_the_linear_model_is_as_good_as_the_constant(kind):
    for seed in range(3):
        x = build_features(200, 41, seed)
        y = TARGETS[kind](x.pop("x40"))
        data = prepare_table(x.assign(y=y))
        one, test = build_baseline_data(data), data.test
        linear, constant = fit_linear(one, 5), fit_constant(one)
        loss = [
            one.task.compute_loss(baseline.predict_logits(test.x), test.y)
            for baseline in (linear, constant)
        ]
        assert loss[0] < 1.05 * loss[1]


@pytest.mark.parametrize(("shared", "split"), LAYOUTS)
def test_the_baselines_folds_keep_groups_whole(shared, split):
    site = np.arange(30).repeat(8)
    frame = build_features(240).assign(site=site, y=site + 0.5)
    folds = build_baseline_data(prepare_table(frame, shared, group="site", **split)).build_folds(
        1000, 1000
    )
    assert len(folds) >= 3
    assert not any(np.isin(fold.validation.y, fold.train.y).any() for fold in folds)


def test_a_baseline_gets_a_separate_threshold_that_ignores_the_test_rows():
    x = build_features(1000)
    y = TARGETS["binary"](x.pop("x3") + x.x0 - 1.9)
    data = prepare_table(x.assign(y=y), lambda _: 2)
    sections = assess_constant_model(data, "balanced_accuracy")
    flipped = assess_constant_model(
        replace(data, test=Rows(data.test.x, 1 - data.test.y)), "balanced_accuracy"
    )
    for name in ("linear", "boosting"):
        baseline = sections["baselines"][name]
        assert baseline["threshold"] == flipped["baselines"][name]["threshold"] < 0.3
        assert baseline["recall"] > 0.5
    test = sections["test"]
    assert (test["positive"], test["rare_positives"]) == ("yes", True)
    assert test["majority_accuracy"] == pytest.approx(1 - data.test.y.mean())


@pytest.mark.parametrize("kind", TARGETS)
def test_baselines_follow_the_rows_that_have_weight(kind):
    x = build_features(800)
    heavy = x.pop("x3") > 0.5
    frame = x.assign(y=TARGETS[kind](np.where(heavy, x.x0, -x.x0)), w=np.where(heavy, 100, 0.1))
    baselines = assess_constant_model(prepare_table(frame, weight="w"))["baselines"]
    assert (
        max(baselines[name]["loss"] for name in BASELINES[1:]) < 0.6 * baselines["constant"]["loss"]
    )


def test_the_constant_for_absolute_error_is_the_median():
    x = build_features()
    data = prepare_table(x.assign(y=np.exp(2 * x.x0)))
    [[prediction]] = fit_constant(build_baseline_data(data, "mae")).predict_logits(data.test.x[:1])
    assert prediction == pytest.approx(np.median(data.train.y), abs=0.01)


def test_a_class_that_training_lacks_has_a_finite_loss():
    x = build_features(100)
    data = prepare_table(x.assign(y=TARGETS["multiclass"](x.x0)))
    lacking = Rows(data.train.x, 2 * (data.train.y > 0).astype(np.float32))
    data = replace(data, train=lacking, folds=(replace(data.folds[0], train=lacking),))
    assert all(
        np.isfinite(baseline["loss"])
        for baseline in assess_constant_model(data)["baselines"].values()
    )


def test_little_time_means_fewer_rows_or_no_boosting():
    x = build_features(6000)
    one = build_baseline_data(prepare_table(x.assign(y=x.x0)))
    assert fit_linear(one, 1e-3).rows < one.row_count
    assert fit_boosting(one, 0.1).rows < one.row_count
    assert fit_boosting(one, 1e-3) is None


@pytest.mark.parametrize(("days", "groups", "caveat"), [(200, 20, None), (20, 4, "few groups")])
def test_after_a_split_by_time_the_evidence_is_stretches_of_it(days, groups, caveat):
    x = build_features(200)
    day = pd.date_range("2020-01-01", periods=days).repeat(200 // days)
    test = assess_constant_model(prepare_table(x.assign(day=day, y=x.x0), time="day"))["test"]
    assert (test["groups"], test["caveat"]) == (groups, caveat)


def test_a_model_that_diverged_is_not_scored():
    x = build_features(60)
    data = prepare_table(x.assign(y=x.x0))
    with pytest.raises(RunError, match="diverged"):
        Assessment(build_task(data), "loss", data).build_sections(
            lambda x: np.full((len(x), 1), np.nan)
        )


@pytest.mark.parametrize(
    ("classes", "second_class_fraction", "positive"),
    [
        (("0", "1"), 0.9, 1),
        (("No", "Yes"), 0.9, 1),
        (("False", "True"), 0.9, 1),
        (("churned", "stayed"), 0.9, 0),
        (("active", "left"), 0.1, 1),
        (("1", "2"), 0.1, 1),
    ],
)
def test_the_positive_class_is_named_so_or_rarer(classes, second_class_fraction, positive):
    assert choose_positive_class(classes, np.arange(10) < 10 * second_class_fraction) == positive


def test_figures_of_two_classes_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    z, weight = rng.normal(0, 2, 20_000), rng.random(20_000)
    y = 1.0 * (rng.random(20_000) < expit(z))
    result = compute_diagnostics(
        Task("binary"), "ab", Rows(z, y, weight), Predictions(z[:, None], 0.2)
    )
    expected = metrics.confusion_matrix(y, z >= logit(0.2), sample_weight=weight)
    assert result["confusion"]["counts"] == pytest.approx(expected)
    [curve] = result["precision_recall"]
    precision, recall, _ = metrics.precision_recall_curve(y, z, sample_weight=weight)
    gaps = np.abs(recall - np.c_[curve["recall"]]) + np.abs(precision - np.c_[curve["precision"]])
    assert (len(gaps), gaps.min(axis=1).max()) == (101, pytest.approx(0, abs=2e-5))
    calibration = result["calibration"]
    assert calibration["observed"] == pytest.approx(calibration["predicted"], abs=0.04)


def test_figures_of_many_classes_stay_small_and_lose_no_row():
    rng = np.random.default_rng(0)
    y, z = rng.integers(50, size=500), rng.normal(size=(500, 50))
    names = list(map(str, range(50)))
    result = compute_diagnostics(Task("multiclass", 50), names, Rows(z, y), Predictions(z))
    counts = np.array(result["confusion"]["counts"])
    assert (counts.shape, counts.sum(), result["confusion"]["others"]) == ((21, 21), 500, 30)
    assert (len(result["precision_recall"]), sum(result["calibration"]["rows"])) == (8, 500)


def test_predictions_keep_the_digits_of_a_large_target():
    y = np.linspace(-1, 1, 2000, dtype=np.float32)
    task = Task("regression", mean=1.7e9, scale=10)
    result = compute_diagnostics(task, (), Rows(y, y), Predictions(y[:, None] + 0.1))["predictions"]
    assert np.subtract(result["predicted"], result["true"]) == pytest.approx(np.ones(500), abs=1e-3)


@pytest.mark.parametrize(("rows", "features"), [(60, 6), (5000, 6), (400, 500)])
def test_importance_finds_the_columns_in_use_within_its_budget(rows, features):
    x, predicted = build_features(rows, features).to_numpy(), []

    def predict_logits(x):
        predicted.append(len(x))
        return x[:, [1]] + 2 * (x[:, [2]] - x[:, [3]])

    names = ["", "weak", "strong", "strong", *map(str, range(4, features))]
    z = predict_logits(x)
    result = compute_importance(Task("regression"), names, Rows(x, z[:, 0]), z, predict_logits)
    strong, weak, *unused = result["columns"]
    assert (strong["name"], weak["name"]) == ("strong", "weak")
    assert (strong["increase"], weak["increase"]) == pytest.approx((4, 2**0.5), rel=0.15)
    assert weak["interval"][0] < weak["increase"] < weak["interval"][1]
    assert {column["increase"] for column in unused} == {0}
    assert result["left_out"] == max(features - 2 - MAX_COLUMNS, 0)
    assert sum(predicted[1:]) <= 16_000


@pytest.mark.parametrize("width", [5, 300, 3000])
def test_a_slow_model_predicts_few_rows_and_its_columns_are_still_found(width):
    x = np.random.default_rng(0).normal(size=(400, width)).astype(np.float32)
    predicted = []

    def predict_logits(rows):
        predicted.append(len(rows))
        return rows[:, :1] * rows[:, 1:2] + rows[:, 2:3]

    z, names = predict_logits(x), [f"x{k}" for k in range(width)]
    result = compute_importance(
        Task("regression"), names, Rows(x, z[:, 0]), z, predict_logits, row_seconds=0.01
    )
    assert sum(predicted[1:]) <= count_predicted_rows(0.01) < 600
    assert result["columns"][0]["name"] in {"x0", "x1", "x2"}
    assert result["left_out"] == max(width - 10, 0)


def test_copies_of_a_row_do_not_narrow_the_interval_of_an_importance():
    x = np.random.default_rng(0).normal(size=(50, 1))

    def compute_interval_width(copy_count):
        rows, groups = x.repeat(copy_count, axis=0), np.arange(50).repeat(copy_count)
        test = Rows(rows, rows[:, 0])
        result = compute_importance(Task("regression"), ["x"], test, rows, np.copy, groups=groups)
        return np.ptp(result["columns"][0]["interval"])

    assert compute_interval_width(20) > 0.6 * compute_interval_width(1)
