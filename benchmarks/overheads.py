"""The time around training: python -m benchmarks.overheads [fixed] [ending] [again] [table]"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import sweep
from benchmarks.commands import run_benchmarks, time_command, write_synthetic_table
from benchmarks.peak import measure_peak_flops
from sweep.storage import files

REPEATS = 3
NARROW = ("split.test=0", "search=random", "trials=8", "space.units.high=16")


def benchmark_fixed(directory: Path) -> None:
    run_seconds, import_seconds = [], []
    for repeat in range(REPEATS):
        run_seconds.append(time_command(*NARROW, f"out={directory / str(repeat)}").seconds)
        started = time.perf_counter()
        command = [sys.executable, "-c", "import tensorflow, keras"]
        subprocess.run(command, capture_output=True, check=True)
        import_seconds.append(time.perf_counter() - started)
    median_run, median_import = statistics.median(run_seconds), statistics.median(import_seconds)
    print(
        f"fixed: {median_run:.1f} s, "
        f"{median_run / median_import:.2f} times the imports' {median_import:.1f} s"
    )


def benchmark_ending(directory: Path) -> None:
    """Trials as quick as a GPU's leave the analyses the least time to run beside them."""
    overrides = ("split.test=0", "epochs=2", "space.units.high=64", f"out={directory}")
    journal, results, read, last = directory / files.JOURNAL, b'"kind":"completed"', 0, 0.0
    command = [sys.executable, "-m", "sweep", *overrides]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.02)
            if journal.exists() and journal.stat().st_size > read:
                written = journal.read_bytes()
                last = time.perf_counter() if results in written[read:] else last
                read = len(written)
    if process.returncode or not last:
        raise SystemExit("the run failed")
    print(f"ending: {time.perf_counter() - last:.1f} s from the last of 2,125 trials to the exit")


def benchmark_again(directory: Path) -> None:
    x = np.random.default_rng(0).normal(size=(1000, 10))

    def run(seed: int) -> dict[str, float]:
        result = sweep.run(*NARROW, seed=seed, quiet=True, out=directory / str(seed))
        return result.summary["timing"]

    def fit(seed: int) -> dict[str, float]:
        model = sweep.ZoomClassifier(trials=4, random_state=seed)
        return model.fit(x, x[:, seed] > x[:, 9] ** 2).summary_["timing"]

    for call in (run, fit):
        overhead_seconds = []
        for seed in range(2):
            started = time.perf_counter()
            training = call(seed)["train_s"]
            overhead_seconds.append(time.perf_counter() - started - training)
        print(
            f"again: {call.__name__} takes {overhead_seconds[0]:.1f} s beyond training, "
            f"then {overhead_seconds[1]:.1f}"
        )


def benchmark_table(directory: Path) -> None:
    """The default run on 5,000 rows, and prediction with its ensemble."""
    overrides = write_synthetic_table(directory / "table.csv", 5000, 20)
    run, log, flops = directory / "run", directory / "packs", measure_peak_flops()
    command = time_command(log, *overrides, f"out={run}", module="benchmarks.logged")
    result = sweep.open_run(run)
    slot_count, trials = result.summary["environment"]["lanes"], result.trials
    _, starts, ends = np.loadtxt(log).T
    order = np.argsort(event_times := np.append(starts, ends))
    running_count = np.cumsum(np.repeat([1, -1], len(starts))[order])[:-1]
    saturated_seconds = np.diff(event_times[order])[running_count == slot_count].sum()
    # Each of five folds trains on four fifths of the 4,000 rows outside the test.
    flop_count = 6 * (trials["parameters"] * trials["epochs"]).sum() * 4 * 4000
    print(
        f"table: {len(trials)} trials in {command.seconds:.0f} s and "
        f"{command.peak_bytes / 1e9:.1f} GB; all {slot_count} slots train for "
        f"{saturated_seconds / command.seconds:.0%} of it, and the products are "
        f"{flop_count / command.seconds / flops:.0%} of the peak ({flops / 1e9:.0f} GFLOP/s)"
    )
    for rows in (1000, 10_000):
        write_synthetic_table(new := directory / "new.csv", rows, 20)
        timing = time_command(run, new, module="sweep.predict")
        print(f"table: predict {rows:,} rows, {timing.seconds:.1f} s")


if __name__ == "__main__":
    run_benchmarks(benchmark_fixed, benchmark_ending, benchmark_table, benchmark_again)
