"""python autogluon_script.py TASK SECONDS THREADS: fit train.parquet, and predict test.parquet."""

import sys
import time

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor, __version__


def main(task: str, seconds: str, threads: str) -> None:
    start_time = time.perf_counter()
    is_regression = task == "regression"
    metric = "root_mean_squared_error" if is_regression else "log_loss"
    predictor = TabularPredictor("target", task, metric, path="models", verbosity=0).fit(
        pd.read_parquet("train.parquet"),
        presets="best_quality",
        time_limit=float(seconds),
        num_cpus=int(threads),
        # In a few minutes, a second level would take the time of the first.
        dynamic_stacking=False,
        num_stack_levels=0,
        # Each fold uses all cores. The alternative starts Ray with its defaults.
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    fit_seconds = time.perf_counter() - start_time
    predict = predictor.predict if is_regression else predictor.predict_proba
    np.savez(
        "result.npz",
        predictions=predict(pd.read_parquet("test.parquet")).to_numpy(),
        seconds=fit_seconds,
        model_count=len(predictor.model_names()) - 1,
        version=__version__,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
