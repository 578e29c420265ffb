"""python -m benchmarks.scheduling [busy] [cores] [flat] [throughput] [kills] [programs]"""

import json
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

import sweep
from benchmarks.commands import run_benchmarks, time_command, write_synthetic_table
from benchmarks.interruptions import kill_repeatedly
from benchmarks.simulated import SimulatedEnsemble, use_engine
from sweep.backends.start import start_local_ray
from sweep.storage import files
from sweep.storage.journal import read_history
from sweep.training.network import ACTIVATIONS

SURVEY = ("search.zoom_trials=0", "finalists=0", "compute.pretend_gpus=true")


def benchmark_busy(directory: Path, workers: int = 8) -> None:
    """The fraction of the survey for which the workers' slots are training, in simulated packs."""
    log = directory / "packs"
    with start_local_ray(gpus=workers), use_engine(speed=0.5, log=log):
        summary = sweep.run(*SURVEY, "split.test=0", quiet=True, out=directory / "run").summary
    print(f"busy: {_format_utilization(log, summary)}")


def benchmark_cores(directory: Path) -> None:
    """The same for one machine of many cores: the paper's survey, and the zoom on a table."""
    table = write_synthetic_table(directory / "table.csv", 5000, 13)
    runs = {
        "the survey": ("search.zoom_trials=0", "split.test=0"),
        "a table": (*table, "ensemble=0", "split.folds=5", "trials=400"),
    }
    for cpus in (16, 64):
        for name, overrides in runs.items():
            log, out = directory / f"{name} {cpus}.log", directory / f"{name} {cpus}"
            with start_local_ray(cpus=cpus, gpus=0), use_engine(speed=0.25, log=log):
                summary = sweep.run(*overrides, "finalists=0", quiet=True, out=out).summary
            print(f"cores: {cpus} on {name}: {_format_utilization(log, summary)}")


def _format_utilization(log: Path, summary: dict[str, Any]) -> str:
    processes, starts, ends = np.loadtxt(log).T
    environment, span = summary["environment"], ends.max() - starts.min()
    utilization = (ends - starts).sum() / (environment["workers"] * environment["lanes"] * span)
    return f"training for {utilization:.1%} of {span:.0f} s; workers used: {len(set(processes))}"


def benchmark_flat(directory: Path, trials: int = 20_000) -> None:
    """The driver's CPU time and memory over a long survey of simulated packs."""
    journal, samples, done = directory / files.JOURNAL, [], threading.Event()

    def sample() -> None:
        while not done.wait(0.2):
            size = journal.stat().st_size if journal.exists() else 0
            samples.append((size, time.process_time(), psutil.Process().memory_info().rss))

    threading.Thread(target=sample, daemon=True).start()
    with start_local_ray(gpus=1), use_engine(speed=0.002):
        sweep.run(*SURVEY, trials=trials, quiet=True, out=directory)
    done.set()
    lines = journal.read_bytes().splitlines(keepends=True)
    counts = np.cumsum([len(json.loads(line).get("results", ())) for line in lines])
    sizes, cpu, memory = np.array(samples).T
    finished = np.interp(sizes, np.cumsum([len(line) for line in lines]), counts)
    for low in range(0, trials, trials // 4):
        part = np.flatnonzero((finished > low) & (finished < low + trials // 4))[[0, -1]]
        seconds_per_trial = np.ptp(cpu[part]) / np.ptp(finished[part])
        print(
            f"flat: from trial {low:,}, {seconds_per_trial * 1e3:.2f} ms a trial, "
            f"{memory[part[1]] / 1e6:.0f} MB"
        )
    print(f"flat: peak with the report, {memory.max() / 1e6:.0f} MB")


def benchmark_throughput(directory: Path) -> None:
    """A one-minute run on a table, with a simulated GPU that can train 40 trials a second."""
    table, log = write_synthetic_table(directory / "table.csv", 5000, 13), directory / "packs"
    start_time, start_cpu_time = time.monotonic(), time.thread_time()
    with start_local_ray(gpus=1), use_engine(SimulatedEnsemble, log=log):
        result = sweep.run(*table, time_limit="1m", quiet=True, out=directory / "run")
    seconds, count = time.monotonic() - start_time, len(result.trials)
    milliseconds = 1e3 * (time.thread_time() - start_cpu_time) / count
    print(
        f"throughput: {count} trials in {seconds:.0f} s; {_format_utilization(log, result.summary)}"
    )
    print(f"throughput: {milliseconds:.1f} ms of the main thread's CPU time for each trial")


def benchmark_kills(directory: Path, count: int = 20) -> None:
    """Kill a real run at random moments, start-up included, and compare with an intact one."""
    overrides = ["trials=300", "search.zoom_trials=300", "space.units.high=16", "space.depth=2"]
    time_command(*overrides, f"out={directory / 'whole'}")
    journal = directory / "killed" / files.JOURNAL
    command = [sys.executable, "-m", "sweep", *overrides, f"out={journal.parent}"]
    kill_counts = kill_repeatedly(
        command, journal, count, max_results=40, max_delay=0.05, max_startup_delay=6
    )
    time_command(*overrides, f"out={journal.parent}")
    tables = [pd.read_parquet(directory / name / files.TRIALS) for name in ("whole", "killed")]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    records = map(json.loads, journal.read_bytes().splitlines())
    recorded = sum(len(record.get("results", ())) for record in records)
    print(
        f"kills: {count}, at {kill_counts} trials; {recorded} results for {len(tables[0])}, equal"
    )


def benchmark_programs(directory: Path) -> None:
    """A real run with more shapes than one worker may hold."""
    space = ("depth={low:1,high:12}", "batch_size={values:[16,32,64,128]}", "units=8")
    overrides = [
        f"space.{override}"
        for override in (*space, f"activation={{values:[{','.join(ACTIVATIONS)}]}}")
    ]
    run = time_command(
        *overrides, "search=random", "trials=1000", "epochs=1", "finalists=0", f"out={directory}"
    )
    shapes = len(set(map(repr, read_history(directory / files.JOURNAL).shapes.values())))
    print(
        f"programs: {shapes} shapes in {run.seconds:.0f} s, at most {run.peak_bytes / 1e9:.1f} GB"
    )


if __name__ == "__main__":
    run_benchmarks(
        benchmark_flat,
        benchmark_throughput,
        benchmark_busy,
        benchmark_cores,
        benchmark_kills,
        benchmark_programs,
    )
