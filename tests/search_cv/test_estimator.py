"""`ZoomSearchCV`, compared with scikit-learn's own searches."""

import pickle
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from sweep import ZoomSearchCV

ROWS = np.arange(20.0)[:, None]
X, Y = load_iris(return_X_y=True, as_frame=True)


class Parabola(BaseEstimator):
    """Its score is best at x=0.3, with an offset for each fold and some noise."""

    def __init__(self, x=0.0, failing_row=None):
        self.x, self.failing_row = x, failing_row

    def fit(self, rows, y=None):
        if self.failing_row is not None and self.failing_row not in rows:
            raise RuntimeError("a row is missing")
        self.is_fitted_ = True
        return self

    def score(self, rows, y=None):
        return rows[0, 0] - (self.x - 0.3) ** 2 + 1e-3 * np.sin(1e3 * self.x * (rows[0, 0] + 1))


def fit_parabola(distributions=None, **options):
    distributions = distributions or {"x": stats.uniform(-2, 4)}
    options = {"n_iter": 15, "random_state": 0} | options
    return ZoomSearchCV(Parabola(), distributions, **options).fit(ROWS)


def get_split_scores(search):
    return pd.DataFrame(search.cv_results_).filter(regex=r"split\d+_test").to_numpy()


@pytest.mark.parametrize("fold_count", [2, 5, 20])
def test_a_pruned_candidate_has_no_mean_and_is_never_the_best(fold_count, caplog):
    search = fit_parabola(cv=fold_count, n_iter=20, return_train_score=True)
    assert not caplog.records
    results, scores = pd.DataFrame(search.cv_results_), get_split_scores(search)
    pruned = results["pruned"]
    assert len(results) == 20 and pruned.sum() >= 5 and not pruned[search.best_index_]
    assert list(np.isnan(scores).any(axis=1)) == list(pruned)
    assert results.filter(regex="(mean|std)_(test|train)")[pruned].isna().all(axis=None)
    assert results["rank_test_score"][pruned].min() > results["rank_test_score"][~pruned].max()
    assert results.filter(like="_time").notna().all(axis=None)
    assert search.best_params_["x"] == pytest.approx(0.3, abs=0.1)
    grid = [{"x": [x]} for x in results["param_x"]]
    expected = get_split_scores(GridSearchCV(Parabola(), grid, cv=fold_count).fit(ROWS))
    assert np.array_equal(scores, np.where(np.isnan(scores), np.nan, expected), equal_nan=True)
    assert search.best_score_ == pytest.approx(expected[search.best_index_].mean())


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_seed_determines_the_results_and_an_error_ends_the_workers_tasks(backend):
    distributions = {"alpha": stats.loguniform(1e-3, 1e4)}
    search = ZoomSearchCV(Ridge(), distributions, n_iter=12, cv=3, random_state=0)
    expected = get_split_scores(search.fit(ROWS, ROWS[:, 0] ** 2))
    with joblib.parallel_config(backend):
        search.set_params(n_jobs=2).fit(ROWS, ROWS[:, 0] ** 2)
        np.testing.assert_allclose(get_split_scores(search), expected)
        with pytest.raises(ValueError, match="Invalid parameter 'alhpa'"):
            search.set_params(param_distributions={"alhpa": range(99)}).fit(ROWS, ROWS[:, 0])


def test_a_pipeline_with_several_grids_and_scorers_matches_grid_search():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    grids = [
        {"scale": ["passthrough", StandardScaler()], "model__C": np.array([0.01, 1])},
        {"model": [DummyClassifier()]},
        {"model__class_weight": [{0: 1, 1: 9, 2: 1}, None]},
    ]
    options = {"cv": GroupKFold(2), "scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}
    metadata = {"groups": np.arange(len(Y)) % 7}
    search = ZoomSearchCV(pipeline, grids, n_iter=99, prune=False, **options)
    search = pickle.loads(pickle.dumps(clone(search).fit(X, Y, **metadata)))
    expected = GridSearchCV(pipeline, grids, **options).fit(X, Y, **metadata)
    assert search.cv_results_.keys() == expected.cv_results_.keys() | {"pruned"}
    assert sorted(get_split_scores(search).tolist()) == sorted(get_split_scores(expected).tolist())
    assert search.best_score_ == expected.best_score_
    assert list(search.classes_) == [0, 1, 2]
    assert search.score(X, Y) > 0.9 and not hasattr(grids[0]["scale"][1], "mean_")


@pytest.mark.parametrize("has_routing", [False, True])
def test_sample_weights_reach_the_fit_and_the_scorer(has_routing):
    with sklearn.config_context(enable_metadata_routing=has_routing):
        model = Ridge()
        if has_routing:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        actual, expected = (
            search(model, {"alpha": [9]}, n_iter=1).fit(ROWS, ROWS**2, sample_weight=ROWS[:, 0])
            for search in (ZoomSearchCV, RandomizedSearchCV)
        )
    assert actual.best_score_ == expected.best_score_
    assert actual.predict(ROWS).tolist() == expected.predict(ROWS).tolist()


def score_twice(estimator, rows):
    return {"near": estimator.score(rows), "large": estimator.x}


@pytest.mark.parametrize(
    "options",
    [
        {"prune": False},
        {"refit": lambda results: int(np.argmin(results["mean_test_score"]))},
        {"refit": False, "scoring": score_twice},
    ],
)
def test_nothing_is_pruned_unless_one_score_selects_the_best(options):
    assert np.isfinite(get_split_scores(fit_parabola(n_iter=10, **options))).all()


def test_refit_names_the_score_to_maximize():
    assert fit_parabola(scoring=score_twice, refit="large").best_params_["x"] > 1.9


@pytest.mark.parametrize("failing_row", [0, 19])
@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_failures_on_any_fold_leave_a_complete_best_candidate(failing_row):
    with pytest.warns(FitFailedWarning, match="a row is missing"):
        search = fit_parabola({"x": stats.norm(), "failing_row": [None, failing_row]})
    assert search.best_params_["failing_row"] is None
    assert np.isfinite(get_split_scores(search)[search.best_index_]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distributions": {"x": []}}, r"\['x'\] must be a non-empty list"),
        ({"distributions": {"x": "abc"}}, r"\['x'\] must be a non-empty list"),
        ({"distributions": {"x": 3}}, "'x' is not iterable"),
        ({"distributions": {"x": stats.uniform(1, -1)}}, "arguments are invalid"),
        ({"distributions": {"y": [1, 2]}}, "Invalid parameter 'y'"),
        ({"distributions": {"failing_row": [-1, -2]}}, "All the 10 fits failed"),
        ({"distributions": {"failing_row": [-1]}, "error_score": "raise"}, "a row is missing"),
        ({"n_iter": 0}, "'n_iter' parameter"),
        ({"cv": []}, "at least one split"),
        ({"scoring": "acuracy"}, "'scoring' parameter"),
        ({"scoring": score_twice}, "refit must be set to a scorer key"),
    ],
)
def test_invalid_input_names_the_cause(options, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        fit_parabola(**options)


def test_the_documented_example():
    page = (Path(__file__).parents[2] / "docs/search-cv.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], variables := {})
    assert variables["search"].best_score_ > 0.95


def test_an_unsupervised_estimator_with_nothing_to_vary():
    search = ZoomSearchCV(KernelDensity(), {}).fit(X)
    assert search.cv_results_["params"] == [{}] and len(search.score_samples(X)) == len(X)
    assert list(search.feature_names_in_) == list(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "name"), [(Ridge(), "alpha"), pytest.param(SVC(), "C", marks=pytest.mark.slow)]
)
def test_it_passes_the_estimator_checks_that_randomized_search_passes(estimator, name):
    def get_failed_checks(search_class):
        search = search_class(estimator, {name: [0.1, 1.0]}, cv=2, error_score="raise")
        checks = check_estimator(search, on_fail=None)
        return {check["check_name"] for check in checks if check["status"] == "failed"}

    failed = get_failed_checks(ZoomSearchCV)
    assert not failed or failed <= get_failed_checks(RandomizedSearchCV)
