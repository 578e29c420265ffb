"""The driver's time and memory, with trials that do no work."""

import json
import multiprocessing
import resource
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in ("a", "b", "c", "d")}


def run_trials(directory: Path, trial_count: int, report_count: int, file_bytes: int = 0) -> Any:
    """Run the default search with one worker and no pruning, and return the result."""
    import sweep

    def train(config: dict[str, float], trial: Any) -> float:
        loss = sum((config[name] - 0.3) ** 2 for name in "abcd")
        for step in range(report_count):
            if file_bytes:
                with (trial.folder / "weights").open("wb") as file:
                    file.truncate(file_bytes)
            trial.report(loss + 1 / (step + 1))
        return loss

    model = {"function": train, "asha": False}
    settings = {"trials": trial_count, "finalists": 0, "compute": {"workers": 1}}
    return sweep.run(model=model, space=SPACE, out=directory, quiet=True, **settings)


def measure_overhead(directory: Path) -> None:
    """The time from the first trial's start to the last one's, for each trial or report."""
    for unit, trial_count, report_count in (("trial", 500, 0), ("report", 21, 1000)):
        run_trials(directory / unit, trial_count, report_count)
        lines = (directory / unit / "journal.jsonl").read_bytes().splitlines()
        starts = [json.loads(line)["time"] for line in lines if b'"kind":"started"' in line]
        seconds = (starts[-1] - starts[1]) / (trial_count - 2) / (report_count or 1)
        print(f"overhead: {seconds * 1e3:.2f} ms for a {unit}", flush=True)


def measure_memory(directory: Path) -> None:
    for trial_count in (2000, 20_000):
        peaks = run_in_new_process(_measure_peaks, directory / str(trial_count), trial_count, 100)
        print(f"memory: {trial_count:,} trials of 100 reports: {peaks}", flush=True)


def measure_memory_with_files(directory: Path) -> None:
    for file_bytes in (10**6, 10**9):
        peaks = run_in_new_process(_measure_peaks, directory / str(file_bytes), 2, 2, file_bytes)
        print(f"files: checkpoints of {file_bytes / 1e6:,.0f} MB: {peaks}", flush=True)


def run_in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def _measure_peaks(directory: Path, trial_count: int, *arguments: int) -> str:
    """Describe this process's peak memory during the search, and over the whole run."""
    samples, is_done = [0], threading.Event()
    last_trial_directory = directory / "trials" / str(trial_count - 1)

    def sample_memory() -> None:
        while not (is_done.wait(0.2) or last_trial_directory.exists()):
            samples.append(psutil.Process().memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    run_trials(directory, trial_count, *arguments)
    is_done.set()
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return f"{max(samples) / 1e6:.0f} MB while searching, {peak_bytes / 1e6:.0f} MB with the report"
