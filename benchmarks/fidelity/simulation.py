"""A discrete-event simulation of workers, and of one scheduler whose CPU time is charged."""

import heapq
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.fidelity.tasks import EPOCH_COUNT, Task
from surrogate.space.space import Config


@dataclass
class Clock:
    """The scheduler's simulated time, and the CPU time that the method has used."""

    now: float = 0.0
    cpu_seconds: float = 0.0

    def measure_call(self, function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
        """Return the result and the CPU time of a call, less that of calls measured within it."""
        start, nested_start = time.process_time(), self.cpu_seconds
        result = function(*args)
        seconds = time.process_time() - start - (self.cpu_seconds - nested_start)
        self.cpu_seconds += seconds
        return result, seconds


class Method(ABC):
    """A searcher with its pruner."""

    runs_on_workers = False  # if true, its CPU time delays one worker and not the scheduler
    poll_interval = 0.01  # seconds until a worker that received no configuration asks again

    def __init__(self, seed: int, clock: Clock, time_limit: float) -> None:
        self.seed, self.clock, self.time_limit = seed, clock, time_limit

    @abstractmethod
    def suggest(self, trial: int) -> Config | None:
        """Return the configuration of `trial`, or None to be asked again."""

    @abstractmethod
    def report(self, trial: int, step: int, loss: float) -> bool:
        """Record a report, and return whether the trial ends there. The last step always ends."""


@dataclass
class Trace:
    """The result of one simulation. The lists hold [time, loss] for each new minimum."""

    final_losses: list[list[float]] = field(default_factory=list)
    reported_losses: list[list[float]] = field(default_factory=list)
    trial_count: int = 0
    completed_count: int = 0
    busy_fraction: float = 0.0
    cpu_seconds: float = 0.0


def simulate(task: Task, method: Method, worker_count: int) -> Trace:
    """Run `method` until its time limit. Trials that are still running then are discarded."""
    clock, trace = method.clock, Trace()
    # (time, worker, step): step 0 is a request for a trial, and any other is a report.
    events = [(0.0, worker, 0) for worker in range(worker_count)]
    running: dict[int, tuple[int, float, list[float], list[float]]] = {}
    busy_seconds = 0.0
    while events[0][0] < method.time_limit and clock.now < method.time_limit:
        event_time, worker, step = heapq.heappop(events)
        clock.now = max(clock.now, event_time)
        if step:
            trial, start, seconds, losses = running[worker]
            _record_minimum(trace.reported_losses, clock.now, losses[step - 1])
            if step == EPOCH_COUNT:
                _record_minimum(trace.final_losses, clock.now, losses[-1])
                trace.completed_count += 1
            busy_seconds += seconds[step - 1] - (seconds[step - 2] if step > 1 else 0)
            result, cpu_seconds = clock.measure_call(method.report, trial, step, losses[step - 1])
        else:
            result, cpu_seconds = clock.measure_call(method.suggest, trace.trial_count)
        reply_time = clock.now + cpu_seconds
        if not method.runs_on_workers:
            clock.now = reply_time

        if step and (result or step == EPOCH_COUNT):
            heapq.heappush(events, (reply_time, worker, 0))
        elif step:
            start += cpu_seconds * method.runs_on_workers
            running[worker] = trial, start, seconds, losses
            heapq.heappush(events, (start + seconds[step], worker, step + 1))
        elif result is None:
            heapq.heappush(events, (reply_time + method.poll_interval, worker, 0))
        else:
            seconds, losses = task.compute_curve(result)
            running[worker] = trace.trial_count, reply_time, seconds, losses
            trace.trial_count += 1
            heapq.heappush(events, (reply_time + seconds[0], worker, 1))
    trace.busy_fraction = busy_seconds / (worker_count * method.time_limit)
    trace.cpu_seconds = clock.cpu_seconds
    return trace


def _record_minimum(minima: list[list[float]], now: float, loss: float) -> None:
    if loss < (minima[-1][1] if minima else math.inf):
        minima.append([now, loss])
