"""python -m benchmarks.fidelity.overhead: the searcher's and pruner's cost as trials accumulate."""

import resource
import time

import numpy as np

from benchmarks.fidelity.tasks import SPACE
from benchmarks.search.executor import DeferredExecutor
from surrogate import ZoomSearch
from surrogate.pruning import AshaPruner

STEP_COUNT = 100
TRIAL_COUNTS = (200, 2_000, 20_000)


def main() -> None:
    """Run trials of 100 reports, none pruned, and print CPU times since the previous row."""
    executor, pruner = DeferredExecutor(), AshaPruner()
    searcher = ZoomSearch(SPACE, "loss", "min", TRIAL_COUNTS[-1], executor=executor)
    rng = np.random.default_rng(0)
    suggest_seconds, report_seconds, fit_seconds = [], [], []
    print("| Trials | Median suggest, ms | Mean report, µs | Longest fit, s | Peak memory, MB |")
    print("| --- | --- | --- | --- | --- |")
    for trial in range(TRIAL_COUNTS[-1]):
        start = time.process_time()
        while (config := searcher.suggest(str(trial))) is None:
            executor.run_pending()
            fit_seconds.append(time.process_time() - start)
            start = time.process_time()
        suggest_seconds.append(time.process_time() - start)
        final_loss = (config["dropout"] - 0.3) ** 2 + 0.01 * rng.normal()
        start = time.process_time()
        for step in range(1, STEP_COUNT + 1):
            result = {"loss": final_loss + 1 / step, "training_iteration": step}
            pruner.should_prune(trial, step, result["loss"])
            pruner.record_report(trial, step, result["loss"])
            searcher.on_trial_result(str(trial), result)
        pruner.record_completion(trial, STEP_COUNT)
        searcher.on_trial_complete(str(trial), result)
        report_seconds.append((time.process_time() - start) / STEP_COUNT)
        if trial + 1 in TRIAL_COUNTS:
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"| {trial + 1:,} | {1e3 * np.median(suggest_seconds):.2f} "
                f"| {1e6 * np.mean(report_seconds):.0f} | {max(fit_seconds):.2f} "
                f"| {megabytes:.0f} |",
                flush=True,
            )
            suggest_seconds, report_seconds, fit_seconds = [], [], []


if __name__ == "__main__":
    main()
