"""Tune real models beside Optuna, with the same cores and wall time.

python -m benchmarks.functions.training TABLE.parquet [--seconds 60] [--seeds 3] [--models ...]

The table has numeric features and a binary `target`.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.functions.models import MODELS, SPACES

WORKER_COUNT = os.cpu_count() or 1


def run_zoomsweep(model: str, arrays: tuple, log: Path, seconds: float, seed: int) -> None:
    import sweep

    function = MODELS[model]

    def train(config: dict[str, Any], trial: Any) -> None:
        function(config, arrays, trial.report, log)

    settings = {"trials": 100_000, "finalists": 0, "seed": seed, "out": log.with_suffix(".run")}
    # The results of the first `seconds` count; the limit's last part is kept for the report.
    sweep.run(
        model=train, space=SPACES[model], time_limit=f"{seconds + 20}s", quiet=True, **settings
    )


def run_optuna(model: str, arrays: tuple, log: Path, seconds: float, seed: int) -> None:
    """TPE with the median pruner, which are Optuna's defaults, in one process for each core."""
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(
            target=_run_optuna_worker, args=(model, arrays, log, seconds, 100 * seed + k)
        )
        for k in range(WORKER_COUNT)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(seconds + 5)
        process.kill()


def _run_optuna_worker(model: str, arrays: tuple, log: Path, seconds: float, seed: int) -> None:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    def train(trial: optuna.Trial) -> float:
        config, losses = {"seed": trial.number}, []
        for name, entry in SPACES[model].items():
            suggest: Any = trial.suggest_int if entry["type"] == "int" else trial.suggest_float
            config[name] = suggest(name, entry["low"], entry["high"], log=entry.get("log", False))

        def report(loss: float) -> None:
            losses.append(loss)
            trial.report(loss, len(losses))
            if trial.should_prune():
                raise optuna.TrialPruned

        MODELS[model](config, arrays, report, log)
        return losses[-1]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(JournalFileBackend(str(log.with_suffix(".optuna"))))
    sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
    study = optuna.create_study(
        study_name="s", storage=storage, sampler=sampler, load_if_exists=True
    )
    study.optimize(train, timeout=seconds)


def measure_best_losses(
    run: Callable[..., None], model: str, arrays: tuple, seconds: int, seed: int
) -> np.ndarray:
    """Return the best loss of a completed trial after each second, start-up included."""
    with tempfile.TemporaryDirectory() as directory:
        log, started = Path(directory, "completed"), time.time()
        run(model, arrays, log, seconds, seed)
        times, losses = np.loadtxt(log, ndmin=2).T
    is_done = times - started <= np.arange(1, seconds + 1)[:, None]
    return np.where(is_done, losses, np.inf).min(axis=1)


def load_arrays(path: Path) -> tuple:
    """Return x and y of the training rows, and of the validation rows."""
    table = pd.read_parquet(path).sample(frac=1, random_state=0)
    y = pd.factorize(table.pop("target"), sort=True)[0]
    x = table.drop(columns="is_test", errors="ignore").select_dtypes("number")
    x = ((x - x.mean()) / x.std()).fillna(0).to_numpy(np.float32)
    cut = len(y) * 7 // 10
    return x[:cut], y[:cut], x[cut:], y[cut:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), "1")
    arrays, seconds = load_arrays(options.table), options.seconds
    for model in options.models:
        means = []
        for run in (run_optuna, run_zoomsweep):
            curves = [
                measure_best_losses(run, model, arrays, seconds, k) for k in range(options.seeds)
            ]
            means.append(np.mean(curves, axis=0))
            finals = " ".join(f"{curve[-1]:.4f}" for curve in curves)
            print(f"{model}, {run.__name__}: mean {means[-1][-1]:.4f} of {finals}", flush=True)
        for name, curve, other in (("zoomsweep", *means[::-1]), ("Optuna", *means)):
            if len(reached := np.flatnonzero(curve <= other[-1])):
                print(f"{model}: {name} has the other's final loss after {reached[0] + 1} s")


if __name__ == "__main__":
    main()
