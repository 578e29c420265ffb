"""The peer: Ray Tune with one Keras `model.fit` a trial, a worker for each core, actors reused.

Only the time inside each trial counts, after a warm-up, so Tune's own costs are left out.
"""

import os
import sys
import tempfile
import time
from typing import Any

import numpy as np
from ray import cloudpickle, tune

from sweep.data.rows import Fold


def fit_network(width: int, fold: Fold, epochs: int, tuned: bool) -> None:
    import keras

    keras.backend.clear_session()
    model = keras.Sequential([keras.Input(fold.train.x.shape[1:])])
    for _ in range(6):
        model.add(keras.layers.Dense(width, "relu"))
        model.add(keras.layers.Dropout(0.5))
    model.add(keras.layers.Dense(1, "sigmoid"))
    steps = 100 if tuned else 1
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"], steps_per_execution=steps)
    x, y = fold.train.x, fold.train.y
    if tuned:
        rng = np.random.default_rng(0)
        rows = np.concatenate([rng.permutation(len(y)) for _ in range(epochs)])
        model.fit(x[rows], y[rows], batch_size=128, shuffle=False, verbose=0)
    else:
        model.fit(x, y, batch_size=128, epochs=epochs, verbose=0)
    model.evaluate(fold.validation.x, fold.validation.y, batch_size=4096, verbose=0)


def _run_trial(config: dict[str, Any], fold: Fold, epochs: int) -> dict[str, float]:
    if "keras" not in sys.modules:
        os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
        os.environ |= {
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        fit_network(8, fold, 1, tuned=False)
    started = time.perf_counter()
    fit_network(config["width"], fold, epochs, config["tuned"])
    return {"seconds": time.perf_counter() - started}


def time_widths(
    widths: list[int], fold: Fold, epochs: int, resources: dict[str, float]
) -> dict[bool, np.ndarray]:
    """A trial's seconds at each width, for the plain form (False) and the tuned one (True)."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    trainable = tune.with_resources(
        tune.with_parameters(_run_trial, fold=fold, epochs=epochs), resources
    )
    grid = {"tuned": tune.grid_search([False, True]), "width": tune.grid_search(widths[::-1])}
    with tempfile.TemporaryDirectory() as storage:
        results = tune.Tuner(
            trainable,
            param_space=grid,
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
        seconds = {(r.config["tuned"], r.config["width"]): r.metrics["seconds"] for r in results}
    return {tuned: np.array([seconds[tuned, w] for w in widths]) for tuned in (False, True)}
