"""The Python calls that a user waits for, at a usual size and at ten times it.

python -m benchmarks.calls [NAME ...]
"""

import pickle
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

import sweep
from benchmarks.commands import (
    Timing,
    Timings,
    make_synthetic_frame,
    run_at_two_scales,
    run_benchmarks,
)
from benchmarks.waits import QUICK
from sweep.backends.pack import session_cache


def time_call(
    label: str, function: Callable[..., Any], *arguments: Any, **keywords: Any
) -> Generator[tuple[str, Timing], None, Any]:
    """Yield the timing of `function` and return its result. No call reuses a warm worker."""
    session_cache.release_session()
    started = time.perf_counter()
    returned = function(*arguments, **keywords)
    yield label, Timing(time.perf_counter() - started)
    return returned


def benchmark_frames(directory: Path, scale: int) -> Timings:
    """A churn model's features together: text, dates in order, weights and a threshold."""
    rows, rng = 50_000 * scale, np.random.default_rng(0)
    frame = make_synthetic_frame(rows, 10).assign(
        town=np.char.add("town ", rng.zipf(1.5, rows).clip(max=500).astype(str)),
        day=pd.date_range("2020-01-01", "2025-01-01", rows).floor("D"),
        value=rng.uniform(1, 3, rows),
    )
    overrides = ("time_limit=30s", "metric=f1", "dataset.weight=value", f"out={directory}")
    label = f"run for 30 s, {rows:,} rows"
    result = yield from time_call(label, sweep.run, *overrides, data=frame, target="y", quiet=True)
    yield from time_call(f"predict, {rows:,} rows", result.predict, frame, quiet=True)
    yield from time_call(f"encode, {rows:,} rows", result.encode, frame)
    yield from time_call("predict, one row", result.predict, frame[:1], quiet=True)


def benchmark_estimators(directory: Path, scale: int) -> Timings:
    x = make_synthetic_frame(rows := 2000 * scale, 10)
    y, model = x.pop("y"), sweep.ZoomClassifier(trials=4, settings={"epochs": 10})
    yield from time_call(f"fit of 4 trials, {rows:,} rows", model.fit, x, y)
    yield from time_call(f"predict_proba, {rows:,} rows", model.predict_proba, x)
    yield from time_call("predict_proba, one row", model.predict_proba, x[:1])
    yield from time_call("pickle and unpickle", lambda: pickle.loads(pickle.dumps(model)))
    yield from time_call(
        f"cross_val_score, 3 folds of {rows:,}", cross_val_score, model, x, y, cv=3
    )


def benchmark_function(directory: Path, scale: int) -> Timings:
    def compute_loss(config: dict[str, Any]) -> float:
        return (config["x"] - 0.3) ** 2 + config.get("degree", 2.5)

    space = {
        "x": {"type": "float", "low": 0.0, "high": 1.0},
        "kernel": {"type": "choice", "values": ["rbf", "poly"]},
        "degree": {"type": "int", "low": 2, "high": 5, "when": {"kernel": ["poly"]}},
    }
    settings = {"trials": 50 * scale, "finalists": 0, "quiet": True, "out": directory}
    label = f"an instant function, {50 * scale} trials"
    yield from time_call(label, sweep.run, model=compute_loss, space=space, **settings)


def benchmark_stored(directory: Path, scale: int) -> Timings:
    count, overrides = f"{500 * scale:,} trials", (*QUICK, "epochs=2", f"trials={500 * scale}")
    yield from time_call(
        f"run, {count} of 2 epochs", sweep.run, *overrides, quiet=True, out=directory
    )
    yield from time_call(
        f"the finished run again, {count}", sweep.run, *overrides, quiet=True, out=directory
    )
    result = yield from time_call(f"open_run, {count}", sweep.open_run, directory)
    yield from time_call(f"figures, {count}", result.figures)


if __name__ == "__main__":
    run_benchmarks(
        *map(
            run_at_two_scales,
            (benchmark_frames, benchmark_estimators, benchmark_function, benchmark_stored),
        )
    )
