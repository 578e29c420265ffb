"""`ZoomSearchCV` against `RandomizedSearchCV`, each as a whole process on all cores.

python -m benchmarks.search_cv compare [--tables data/tables] [--task NAME] [--seed N]
python -m benchmarks.search_cv overhead [--trials N]
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import loguniform, randint, uniform
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sweep
from benchmarks.commands import time_command

# The table, estimator, distributions, scorer and n_iter. No default was tuned on these tables.
TASKS: dict[str, tuple[str, Any, dict[str, Any], str, int]] = {
    "svm": (
        "satimage",
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": loguniform(1e-2, 1e3), "svc__gamma": loguniform(1e-4, 1)},
        "accuracy",
        60,
    ),
    "boosting": (
        "churn",
        HistGradientBoostingClassifier(random_state=0),
        {
            "learning_rate": loguniform(0.01, 0.5),
            "max_iter": randint(30, 300),
            "max_leaf_nodes": randint(4, 64),
            "min_samples_leaf": randint(2, 100),
            "l2_regularization": loguniform(1e-3, 30),
            "max_features": uniform(0.2, 0.8),
        },
        "neg_log_loss",
        35,
    ),
    "forest": (
        "abalone",
        RandomForestRegressor(random_state=0),
        {
            "max_depth": randint(2, 30),
            "min_samples_leaf": randint(1, 40),
            "max_features": uniform(0.1, 0.9),
            "max_samples": uniform(0.2, 0.8),
        },
        "neg_root_mean_squared_error",
        90,
    ),
}


def run_search(tables: Path, task: str, method: str, seed: int) -> None:
    """Print each complete candidate's mean score and end time, and the number of fits."""
    table, estimator, distributions, scorer_name, n_iter = TASKS[task]
    frame = pd.read_parquet(tables / f"{table}.parquet").drop(columns="is_test")
    search_class = sweep.ZoomSearchCV if method == "zoom" else RandomizedSearchCV
    search = search_class(
        estimator,
        distributions,
        n_iter=n_iter,
        scoring=lambda *args: {"score": get_scorer(scorer_name)(*args), "clock": time.time()},
        refit="score",
        cv=KFold(5, shuffle=True, random_state=seed),
        n_jobs=-1,
        random_state=seed,
    )
    search.fit(pd.get_dummies(frame.drop(columns="target")).astype(float), frame["target"])
    results = pd.DataFrame(search.cv_results_)
    clocks = results.filter(regex=r"split\d_test_clock")
    columns = {
        "score": results["mean_test_score"],
        "end_time": clocks.max(axis=1),
        "fit_count": clocks.count(axis=1),
    }
    print(json.dumps({name: column.tolist() for name, column in columns.items()}))


def compare_searches(tables: Path, task: str, seed: int) -> None:
    target = None
    for method in ("random", "zoom"):
        start_time = time.time()
        options = ("--tables", tables, "--task", task, "--seed", seed)
        timing = time_command(method, *options, module="benchmarks.search_cv")
        results = pd.DataFrame(json.loads(timing.output))
        target = results["score"].max() if target is None else target
        reached = results["end_time"][results["score"] >= target].min() - start_time
        print(
            f"{task} {method}: {timing.seconds:.1f} s, {results['fit_count'].sum()} fits, best "
            f"{results['score'].max():.5f}; random search's best reached at {reached:.1f} s"
        )


class InstantModel(BaseEstimator):
    """Takes no time to fit, so that a search's time is its overhead."""

    def __init__(self, a: float = 0, b: float = 0) -> None:
        self.a, self.b = a, b

    def fit(self, rows: np.ndarray) -> "InstantModel":
        return self

    def score(self, rows: np.ndarray) -> float:
        return 0.01 * np.sin(1e4 * self.a * (rows[0, 0] + 1)) - self.a**2 - self.b**2


def measure_overhead(trial_count: int) -> None:
    distributions = {"a": uniform(-1, 3), "b": uniform(-1, 3)}
    for search_class in (RandomizedSearchCV, sweep.ZoomSearchCV):
        search = search_class(InstantModel(), distributions, n_iter=trial_count, random_state=0)
        start_time = time.perf_counter()
        search.fit(np.arange(10.0)[:, None])
        print(f"{search_class.__name__}: {time.perf_counter() - start_time:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("compare", "overhead", "random", "zoom"))
    parser.add_argument("--tables", type=Path, default=Path("data/tables"))
    parser.add_argument("--task", choices=TASKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    if options.command == "overhead":
        measure_overhead(options.trials)
        return
    for task in [options.task] if options.task else TASKS:
        if options.command == "compare":
            compare_searches(options.tables, task, options.seed)
        else:
            run_search(options.tables, task, options.command, options.seed)


if __name__ == "__main__":
    main()
