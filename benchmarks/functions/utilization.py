"""How busy the workers are, with trials that sleep."""

import heapq
import math
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from sweep.backends.backend import Backend, TrialBatch
from sweep.config.space import parse_space
from sweep.events import TrialEvent, TrialReported, TrialsCompleted, TrialStarted
from sweep.metrics.metric import Metric
from sweep.storage.journal import Journal
from sweep.trial import Config, TrialResult
from sweep.tuning.phases import Phase

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in ("a", "b", "c", "d")}
WORKER_COUNT = 16
_SIMULATED_STEP_COUNT = 10


def compute_loss(config: Config) -> float:
    return sum((config[name] - 0.3) ** 2 for name in SPACE)


def run_zoomsweep(directory: Path, trial_count: int, max_seconds: float) -> Any:
    import sweep

    def train(config: Config, trial: Any) -> dict[str, float]:
        # The duration depends on the trial's number alone, so both tuners have the same work.
        start = time.time()
        time.sleep(random.Random(trial.number).uniform(max_seconds / 8, max_seconds))
        loss = sum((config[name] - 0.3) ** 2 for name in "abcd")
        return {"loss": loss, "start": start, "end": time.time()}

    settings = {"trials": trial_count, "finalists": 0, "compute": {"cpus": WORKER_COUNT}}
    return sweep.run(model=train, space=SPACE, out=directory, quiet=True, **settings)


def run_plain_tune(directory: Path, trial_count: int, max_seconds: float) -> None:
    from sweep.backends.start import start_local_ray

    def train(config: Config) -> dict[str, float]:
        time.sleep(random.Random(config["number"]).uniform(max_seconds / 8, max_seconds))
        return {"loss": sum((config[name] - 0.3) ** 2 for name in "abcd")}

    with start_local_ray(cpus=WORKER_COUNT):
        from ray import tune

        space: dict[str, Any] = {name: tune.uniform(0, 1) for name in SPACE}
        tune.Tuner(
            train,
            param_space=space | {"number": tune.grid_search(list(range(trial_count)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=str(directory), verbose=0),
        ).fit()


def measure_utilization(directory: Path, trial_count: int = 320) -> None:
    trials = run_zoomsweep(directory, trial_count, max_seconds=16).trials
    print(f"busy: {_describe_utilization(trials['start'], trials['end'], WORKER_COUNT)}")


def compare_wall_time(directory: Path, trial_count: int = 80) -> None:
    """Time two whole processes. Plain Tune gets the same quickly started Ray."""
    seconds = {}
    for function in (run_plain_tune, run_zoomsweep):
        name, started = function.__name__, time.perf_counter()
        call = f"{name}({str(directory / name)!r}, {trial_count}, 8)"
        command = [sys.executable, "-c", f"from {__name__} import {name}; {call}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds[name] = time.perf_counter() - started
    tune_seconds, zoomsweep_seconds = seconds.values()
    ratio = zoomsweep_seconds / tune_seconds
    print(f"wall: {zoomsweep_seconds:.1f} s over Tune's {tune_seconds:.1f} s is {ratio:.2f}")


class SleepingBackend(Backend):
    """Workers without processes. Each trial's events fall due in real time."""

    def __init__(self, worker_count: int) -> None:
        self._free_count = worker_count
        self._events: list[tuple[float, int, TrialEvent]] = []  # a heap
        self.intervals: list[tuple[float, float]] = []

    def get_capacity(self, round_size: int) -> int:
        return self._free_count

    def submit_batch(self, batch: TrialBatch) -> None:
        for trial in batch.trials:
            number, start = trial.number, time.monotonic()
            seconds, loss = random.Random(number).uniform(2, 16), compute_loss(trial.config)
            events: list[tuple[float, TrialEvent]] = [(0, TrialStarted(number))]
            for step in range(1, _SIMULATED_STEP_COUNT + 1):
                elapsed, metrics = (
                    seconds * step / (_SIMULATED_STEP_COUNT + 1),
                    {"val_loss": loss + 1 / step},
                )
                events.append((elapsed, TrialReported(number, step, elapsed, metrics)))
            events.append((seconds, TrialsCompleted([TrialResult(number, "ok", metrics)])))
            for elapsed, event in events:
                heapq.heappush(self._events, (start + elapsed, number, event))
            self.intervals.append((start, start + seconds))
            self._free_count -= 1

    def poll_events(self, timeout: float) -> list[TrialEvent]:
        due = self._events[0][0] if self._events else math.inf
        time.sleep(min(max(due - time.monotonic(), 0), timeout))
        if due > time.monotonic():
            return []
        event = heapq.heappop(self._events)[2]
        self._free_count += isinstance(event, TrialsCompleted)
        return [event]


def measure_simulated_utilization(directory: Path, worker_count: int = 256) -> None:
    """The real tuner, searcher and journal, without Ray's processes."""
    from sweep.tuning.tuner import Deadlines, Tuner

    backend, journal = SleepingBackend(worker_count), Journal(directory / "journal")
    with ThreadPoolExecutor(1) as executor:
        objectives = [Metric("loss", "min")]
        tuner = Tuner(journal, backend, parse_space(SPACE), objectives, 0, False, executor=executor)
        tuner.run_phase(Phase("search", 20 * worker_count, "surrogate.ZoomSearch", 10), Deadlines())
    starts, ends = np.array(backend.intervals).T
    print(f"simulated: {_describe_utilization(starts, ends, worker_count)}")


def _describe_utilization(starts: Any, ends: Any, worker_count: int) -> str:
    total_seconds, last_start = ends.max() - starts.min(), starts.max()
    overall = (ends - starts).sum() / (worker_count * total_seconds)
    busy_seconds = (np.minimum(ends, last_start) - starts).sum()
    until_last = busy_seconds / (worker_count * (last_start - starts.min()))
    return (
        f"{worker_count} workers are busy for {overall:.1%} of {total_seconds:.0f} s, "
        f"and {until_last:.1%} until the last trial starts"
    )
