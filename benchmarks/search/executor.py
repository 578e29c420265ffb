"""python -m benchmarks.search.executor: compare the executor mode on one worker with rounds."""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.search import tasks
from surrogate import RandomSearch, ZoomSearch

MODES = ("rounds", "instant trials", "slow trials")
BASELINE_SEED_COUNT = 100


class DeferredExecutor(Executor):
    """Holds one call until `run_pending`."""

    def __init__(self) -> None:
        self._pending: list[tuple[Future, Callable[[], Any]]] = []

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        self._pending.append((Future(), lambda: function(*args, **kwargs)))
        return self._pending[-1][0]

    def run_pending(self) -> None:
        """Run the held calls, and complete their futures."""
        while self._pending:
            future, call = self._pending.pop(0)
            future.set_result(call())


def run_search(task: tasks.Task, mode: str, budget: int, seed: int) -> tuple[float, float]:
    """Return the recommendation's regret, and the CPU seconds of the search for each trial.

    A fit finishes during a slow trial; with instant trials, only when the searcher waits for it.
    """
    executor, rng = DeferredExecutor(), np.random.default_rng([seed, 1])
    trial, trial_seconds = 0, 60.0 if mode == "slow trials" else 0.0
    searcher = ZoomSearch(
        task.space,
        "loss",
        "min",
        budget,
        seed=seed,
        clock=lambda: trial * trial_seconds,
        executor=None if mode == "rounds" else executor,
    )
    start = time.process_time()
    while (config := searcher.suggest(str(trial))) != searcher.FINISHED:
        if config is None or mode == "slow trials":
            executor.run_pending()
        if config is not None:
            searcher.on_trial_complete(str(trial), {"loss": task.evaluate(config, rng)[0]})
            trial += 1
    seconds = time.process_time() - start
    return task.compute_regret([searcher.recommend()]), seconds / trial


def compute_random_regret(task: tasks.Task, seed: int) -> float:
    """Return the regret of the best observed of 30 random trials, which is a task's unit."""
    searcher, rng = RandomSearch(task.space, "loss", "min", seed=seed), np.random.default_rng(seed)
    configs = [searcher.suggest(str(trial)) for trial in range(30)]
    return task.compute_regret([min(configs, key=lambda config: task.evaluate(config, rng))])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search.executor")
    parser.add_argument("--surfaces", type=Path, required=True, help="a CSV of stored trainings")
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    results = []  # [task, mode, seed, regret or seconds]
    for name in tasks.HELD_OUT:
        task = tasks.load_task(name, args.surfaces)
        unit = np.mean([compute_random_regret(task, seed) for seed in range(BASELINE_SEED_COUNT)])
        runs = [[run_search(task, m, args.trials, s) for s in range(args.seeds)] for m in MODES]
        results.append(np.array(runs) / np.array([unit, 1]))
    regrets, seconds = np.transpose(results, (3, 1, 0, 2)).reshape(2, len(MODES), -1)
    for mode, mode_regrets, mode_seconds in zip(MODES, regrets, seconds, strict=True):
        differences = mode_regrets - regrets[0]
        print(
            f"{mode}: score {mode_regrets.mean():.2f}, difference from rounds "
            f"{differences.mean():+.2f} ± {differences.std() / len(differences) ** 0.5:.2f}, "
            f"{1000 * mode_seconds.mean():.1f} ms a trial"
        )


if __name__ == "__main__":
    main()
