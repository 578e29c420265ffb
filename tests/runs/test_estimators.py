"""The scikit-learn estimators. `pytest -m slow` runs every estimator check with real training."""

import pickle
import subprocess
import sys
import tempfile
from unittest import SkipTest

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import sweep
from sweep import ZoomClassifier, ZoomRegressor
from sweep.predict import Predictor

TINY = {
    "trials": 1,
    "settings": {
        "search": "random",
        "space": {"units": 16, "depth": 1, "epochs": 40, "learning_rate": 0.02, "dropout": 0},
    },
}
ESTIMATORS = [ZoomClassifier(**TINY), ZoomRegressor(**TINY)]
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "copies of a row change the folds and the batches, and its weight does not"
    ),
    "check_methods_sample_order_invariance": (
        "the networks compute in float32, whose last digit can depend on a row's index in a batch"
    ),
}
PREDICT = """
import pickle, sys
model, rows = pickle.load(sys.stdin.buffer)
print(*model.predict(rows), *{"ray", "tensorflow", "keras", "jax"} & set(sys.modules))
"""


class TrainingStarted(BaseException):
    """The input was accepted. Not an Exception, which checks would take for a refusal."""


@pytest.fixture
def no_training(monkeypatch):
    def raise_training_started(invocation, callbacks):
        raise TrainingStarted(invocation.objective._data.encoding)

    monkeypatch.setattr("sweep.pipeline._Invocation.complete_run", raise_training_started)


def test_a_classifier_of_a_raw_frame_leaves_no_files_and_predicts_anywhere(
    local_ray, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=300), "plan": rng.choice(["A", "B", "C"], 300)})
    y = np.where((X["plan"] == "A") & (X["size"] > 0), "churned", "stayed")
    X.loc[::50, "size"] = np.nan
    # A third of the labels are wrong, but those rows have no weight.
    wrong = np.arange(300) % 3 == 0
    model = ZoomClassifier(metric="f1", **TINY).fit(X, np.where(wrong, "churned", y), 1.0 - wrong)

    assert not list(tmp_path.iterdir())
    assert model.summary_["rows"] == {"train": 300, "validation": 300, "test": 0}
    assert model.summary_["dataset"]["classes"] == ["churned", "stayed"]
    assert model.score(X, y) > 0.95
    second = model.predict_proba(X)[:, 1]
    threshold = model.predictor_.encoding.threshold
    assert threshold != 0.5
    assert (model.predict(X) == model.classes_[1 * (second >= threshold)]).all()
    rows = pd.DataFrame({"size": [2, 2, -2], "plan": ["A", "B", "A"]})
    payload = pickle.dumps((model, rows))
    printed = subprocess.check_output([sys.executable, "-c", PREDICT], input=payload)
    assert printed.split() == [b"churned", b"stayed", b"stayed"]
    contributions = model.explain(rows, label="churned")
    assert contributions.sum(axis=1).tolist() == pytest.approx(
        model.predict_proba(rows)[:, 0], abs=1e-5
    )
    model.export_onnx("model.onnx")
    inputs = {"size": rows["size"].to_numpy(float), "plan": rows["plan"].to_numpy()}
    labels, probabilities = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
    assert list(labels) == ["churned", "stayed", "stayed"]
    assert probabilities == pytest.approx(model.predict_proba(rows), abs=1e-5)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(rows[["plan", "size"]])
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, ["stayed"] * 300)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.slow
def test_a_regressor_of_arrays_is_cross_validated_in_a_pipeline(local_ray):
    X = np.random.default_rng(0).normal(size=(200, 3))
    pipeline = make_pipeline(StandardScaler(), ZoomRegressor(**TINY))
    assert cross_val_score(pipeline, X, 1e6 + X[:, 0] - X[:, 1], cv=2).min() > 0.9


def test_a_refitted_regressor_has_intervals_and_contributions(local_ray):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3100, 3))
    y = 1e6 + X[:, 0] + rng.normal(size=3100) * np.where(X[:, 1] > 0, 0.5, 0.1)
    model = ZoomRegressor(refit=True, **TINY).fit(X[:1100], y[:1100])
    assert model.summary_["refit"]["rows"] == 1100
    X, y = X[1100:], y[1100:]
    _, lower, upper = model.predict(X, interval=0.9).to_numpy().T
    assert 0.87 <= np.mean((lower <= y) & (y <= upper)) <= 0.93
    assert (upper - lower)[X[:, 1] > 0].mean() > 2 * (upper - lower)[X[:, 1] < 0].mean()
    assert model.explain(X[:5]).sum(axis=1).tolist() == pytest.approx(
        model.predict(X[:5]), abs=1e-4
    )


@pytest.mark.slow
def test_a_refit_learns_the_test_rows_and_keeps_the_scored_model(local_ray, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    is_test = X["a"] > 0.5  # Only these rows show the step.
    table = X.assign(y=X["b"] + 3 * is_test, side=np.where(is_test, "test", "train"))
    settings = {"data": table, "target": "y", "split": {"column": "side"}, "out": tmp_path}
    settings |= {"trials": 1, "quiet": True, **TINY["settings"]}

    def compute_test_loss(predict):
        return ((predict(table)["prediction"] - table["y"])[is_test] ** 2).mean() ** 0.5

    refitted = sweep.run(refit=True, **settings)
    summary, predictor = refitted.summary, Predictor.from_directory(tmp_path)
    scored_path = tmp_path / summary["refit"]["scored_model"]
    scored_loss = compute_test_loss(Predictor(predictor.encoding, scored_path.read_bytes()))
    assert summary["test"]["loss"] == pytest.approx(scored_loss, rel=1e-4)
    assert compute_test_loss(refitted.predict) < scored_loss / 2
    assert "belong to scored_model.keras" in " ".join(refitted.answer)
    assert {"coverage", "contributions"} <= refitted.figures().keys()

    plain = sweep.run(**settings)
    assert plain.summary["refit"] is None and not scored_path.exists()
    assert compute_test_loss(plain.predict) == pytest.approx(scored_loss)
    assert len(plain.trials) == 1


@pytest.mark.parametrize(
    ("X", "features"),
    [
        (np.arange(40)[:, None], ["x0"]),
        ([[k / 3, "ab"[k % 2]] for k in range(40)], ["x0", "x1"]),
        (pd.DataFrame({"y": np.arange(40) / 3, "target": np.arange(40) % 7 / 2}), ["y", "target"]),
    ],
)
def test_every_input_column_is_a_feature(X, features, no_training):
    with pytest.raises(TrainingStarted) as stopped:
        ZoomRegressor().fit(X, np.sin(np.arange(40)))
    assert set(stopped.value.args[0].feature_columns) == set(features)


@pytest.mark.parametrize(
    "labels",
    [["a", "A", "NA"], ["a", " a", ""], ["1e3", "1000"], [10, 9, -1], [True, False], [0.0, 1.0]],
)
def test_distinct_labels_remain_distinct(labels, no_training):
    model = ZoomClassifier()
    with pytest.raises(TrainingStarted) as stopped:
        model.fit(np.random.default_rng(0).normal(size=(30, 2)), np.resize(labels, 30))
    encoding = stopped.value.args[0]
    assert sorted(encoding.classes) == sorted(encoding.labels) == sorted(model._get_class_names())


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"time_limit": "soon"}, [0, 1] * 20, "time_limit"),
        ({"metric": "mae"}, [0, 1] * 20, "mae needs a number"),
        ({"settings": {"ensembel": 2}}, [0, 1] * 20, "ensemble"),
        ({}, ["a", None] * 20, "missing values"),
        ({}, [0, 1] * 19, "inconsistent numbers"),
    ],
)
def test_bad_input_is_refused_before_training(parameters, y, message, no_training):
    with pytest.raises(ValueError, match=message):
        sweep.ZoomClassifier(**parameters).fit(np.random.default_rng(0).normal(size=(40, 2)), y)


def test_estimator_checks_pass_up_to_the_point_of_training(no_training):
    finished = 0
    for instance, check in estimator_checks_generator(ZoomClassifier(**TINY)):
        try:
            check(instance)
            finished += 1
        except (TrainingStarted, SkipTest):
            pass
        except AssertionError as error:
            if not isinstance(error.__cause__, TrainingStarted):
                raise
    assert finished >= 20


@pytest.mark.slow
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: EXCEPTIONS)
def test_every_estimator_check(estimator, check, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # a changed environment would get a new worker
    check(estimator)
