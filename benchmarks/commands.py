"""Time a whole command, as a user waits for it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
import psutil


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int = 0  # of the whole process tree, with shared pages counted once
    output: str = ""


Timings = Iterator[tuple[str, Timing]]


def time_command(*arguments: object, module: str = "sweep") -> Timing:
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", module, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    while True:
        try:
            # Reading the memory maps takes time from the run, so it is done seldom.
            output, _ = process.communicate(timeout=5)
            break
        except subprocess.TimeoutExpired:
            peak = max(peak, _measure_memory(process.pid))
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}")
    return Timing(time.perf_counter() - started, peak, output)


def run_benchmarks(*benchmarks: Callable[[Path], None]) -> None:
    """Run the benchmarks named on the command line, or all, each in an empty directory."""
    by_name = {benchmark.__name__.removeprefix("benchmark_"): benchmark for benchmark in benchmarks}
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as temporary_directory:
            by_name[name](Path(temporary_directory))


def run_at_two_scales(case: Callable[[Path, int], Timings]) -> Callable[[Path], None]:
    """Wrap `case` in a benchmark that prints its timings at scales 1 and 10."""

    @wraps(case)
    def run_benchmark(temporary_directory: Path) -> None:
        for scale in (1, 10):
            (directory := temporary_directory / str(scale)).mkdir()
            for label, timing in case(directory, scale):
                memory = f", {timing.peak_bytes / 1e9:.1f} GB" if timing.peak_bytes else ""
                print(f"{label}: {timing.seconds:.2f} s{memory}", flush=True)

    return run_benchmark


def make_synthetic_frame(rows: int, columns: int) -> pd.DataFrame:
    """Return a random binary classification table whose target column is `y`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)).round(3)
    y = x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(size=rows) > 0
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def write_synthetic_table(path: Path, rows: int, columns: int) -> tuple[str, ...]:
    """Write a synthetic table to `path` and return the overrides that select it."""
    make_synthetic_frame(rows, columns).to_csv(path, index=False)
    return ("dataset=file", f"dataset.path={path}", "dataset.target=y")


def _measure_memory(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                info = process.memory_full_info()
                total += getattr(info, "pss", info.uss)
    return total
