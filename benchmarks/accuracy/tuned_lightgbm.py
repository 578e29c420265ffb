"""LightGBM as a careful user would run it: tuned, bagged over five folds, and ensembled.

The budget is CPU time, spent in single-threaded fits. So two cores for three minutes are 360
seconds, none of it lost to threads that wait, and a busy machine gives the same result.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.accuracy.tables import BenchmarkTable, FitResult, compute_test_loss

_FOLD_COUNT = 5
_MAX_TREES = 10_000
_SELECTION_STEPS = 40
_RANDOM_TRIALS = 12  # after these, every other trial varies one of the best
_OBJECTIVES = {"binary": "binary", "multiclass": "multiclass", "regression": "l2"}
_COMMON = {"learning_rate": 0.04, "bagging_fraction": 0.8, "feature_fraction": 0.7}
_INITIAL_CONFIGS: tuple[dict[str, Any], ...] = (
    {"learning_rate": 0.05},
    _COMMON | {"extra_trees": True, "num_leaves": 48, "min_data_in_leaf": 3},
    _COMMON | {"num_leaves": 6, "min_data_in_leaf": 5, "feature_fraction": 0.5},
    _COMMON | {"num_leaves": 100, "min_data_in_leaf": 5, "lambda_l2": 1.0},
)


@dataclass(frozen=True)
class _Trial:
    config: dict[str, Any]
    out_of_fold: np.ndarray
    test: np.ndarray  # the mean of the folds' models
    loss: float


class _BudgetExhaustedError(Exception):
    pass


def fit_tuned_lightgbm(table: BenchmarkTable, cpu_seconds: float) -> FitResult:
    import lightgbm

    trials: list[_Trial] = []
    bagger = _Bagger(table, cpu_seconds)
    for config in _generate_configs(trials):
        try:
            trials.append(bagger.fit(config, seed=len(trials)))
        except _BudgetExhaustedError:
            break
    chosen = _select_ensemble(trials, table.y)
    details = {"trials": len(trials), "members": len(set(chosen))}
    predictions = np.mean([trials[k].test for k in chosen], axis=0)
    return FitResult(predictions, f"LightGBM {lightgbm.__version__}", details)


def _generate_configs(trials: list[_Trial]) -> Iterator[dict[str, Any]]:
    """Good defaults, then random draws, mixed later with variations of the best of `trials`."""
    yield from _INITIAL_CONFIGS
    rng = np.random.default_rng(0)
    while True:
        config = _sample_config(rng)
        if len(trials) >= len(_INITIAL_CONFIGS) + _RANDOM_TRIALS and len(trials) % 2:
            parent = sorted(trials, key=lambda trial: trial.loss)[rng.integers(3)]
            config |= {name: value for name, value in parent.config.items() if rng.random() < 0.7}
        yield config


def _sample_config(rng: np.random.Generator) -> dict[str, Any]:
    def sample_log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    return {
        "learning_rate": sample_log_uniform(0.015, 0.1),
        "num_leaves": round(sample_log_uniform(3, 200)),
        "min_data_in_leaf": round(sample_log_uniform(1, 64)),
        "feature_fraction": rng.uniform(0.3, 1),
        "bagging_fraction": rng.uniform(0.6, 1),
        "extra_trees": bool(rng.integers(2)),
        "lambda_l1": sample_log_uniform(1e-4, 1),
        "lambda_l2": sample_log_uniform(1e-3, 10),
        "min_data_per_group": round(sample_log_uniform(2, 100)),
        "cat_l2": sample_log_uniform(0.005, 10),
        "cat_smooth": sample_log_uniform(0.01, 100),
        "max_cat_to_onehot": round(sample_log_uniform(4, 100)),
    }


class _Bagger:
    def __init__(self, table: BenchmarkTable, cpu_seconds: float) -> None:
        import lightgbm
        from sklearn.model_selection import KFold, StratifiedKFold

        self._deadline = time.process_time() + cpu_seconds
        self._table = table
        rows = pd.concat([table.x, table.test_x])
        for name in table.text_columns:
            rows[name] = pd.Index(table.x[name].dropna().unique()).get_indexer(rows[name])
        self._x, self._test_x = np.split(rows.to_numpy(float), [len(table.y)])
        dataset = lightgbm.Dataset(
            self._x,
            table.y,
            categorical_feature=[rows.columns.get_loc(name) for name in table.text_columns],
            params={"feature_pre_filter": False, "verbosity": -1, "num_threads": 1},
            free_raw_data=False,
        )
        splitter = (StratifiedKFold if table.classes else KFold)(
            _FOLD_COUNT, shuffle=True, random_state=0
        )
        self._folds = [
            (
                dataset.subset(train.tolist()),
                dataset.subset(validation_rows.tolist()),
                validation_rows,
            )
            for train, validation_rows in splitter.split(self._x, table.y)
        ]

    def fit(self, config: dict[str, Any], seed: int) -> _Trial:
        import lightgbm

        table = self._table
        params = config | {
            "objective": _OBJECTIVES[table.task],
            "num_class": len(table.classes) if table.task == "multiclass" else 1,
            "bagging_freq": 1,
            "force_col_wise": True,
            "num_threads": 1,
            "seed": seed,
            "verbosity": -1,
        }
        callbacks = [lightgbm.early_stopping(round(3 / config["learning_rate"]), verbose=False)]
        if seed:  # the first trial always finishes, so that there is a model
            callbacks.append(self._check_time)
        out_of_fold = np.zeros(
            (len(table.y), len(table.classes)) if table.classes else len(table.y)
        )
        tests = []
        for train, validation, validation_rows in self._folds:
            model = lightgbm.train(params, train, _MAX_TREES, [validation], callbacks=callbacks)
            out_of_fold[validation_rows] = self._predict_rows(model, self._x[validation_rows])
            # Predicting the test rows is no part of the budget.
            started = time.process_time()
            tests.append(self._predict_rows(model, self._test_x))
            self._deadline += time.process_time() - started
        return _Trial(
            config, out_of_fold, np.mean(tests, axis=0), compute_test_loss(out_of_fold, table.y)
        )

    def _check_time(self, _: object) -> None:
        if time.process_time() > self._deadline:
            raise _BudgetExhaustedError

    def _predict_rows(self, model: Any, x: np.ndarray) -> np.ndarray:
        p = model.predict(x, num_threads=1)
        return np.column_stack([1 - p, p]) if self._table.task == "binary" else p


def _select_ensemble(trials: list[_Trial], y: np.ndarray) -> list[int]:
    """Caruana's forward selection with replacement, cut at its best step."""
    chosen: list[int] = []
    step_losses = []
    total = np.zeros_like(trials[0].out_of_fold)
    for step in range(1, _SELECTION_STEPS + 1):
        losses = [compute_test_loss((total + trial.out_of_fold) / step, y) for trial in trials]
        chosen.append(int(np.argmin(losses)))
        step_losses.append(min(losses))
        total += trials[chosen[-1]].out_of_fold
    return chosen[: int(np.argmin(step_losses)) + 1]
