"""The driver's CPU time for each trial and report, with simulated workers that answer at once."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.functions.driver import SPACE, run_in_new_process
from sweep.events import TrialEvent, TrialReported, TrialsCompleted

_WORKER_COUNTS = (8, 64, 512)
_WINDOW_SECONDS = 4.0
_FUNCTION = {"model": {"function": lambda config: 0.0, "asha": False}, "space": SPACE}
_RANDOM_SEARCH = {"search": "random", "search.round_size": 200}
# The behavior of the simulated workers, and the run's settings.
WORKLOADS: dict[str, tuple[str, dict[str, Any]]] = {
    "trials": ("completes", _FUNCTION | _RANDOM_SEARCH),
    "zoom": ("completes", _FUNCTION | {"search": "zoom"}),
    "reports": ("reports", _FUNCTION | _RANDOM_SEARCH),
    "idle": ("silent", _FUNCTION | _RANDOM_SEARCH),
    "packs": ("completes", {"dataset": "cleveland"} | _RANDOM_SEARCH),
}


class _WindowEndedError(Exception):
    pass


def measure_scale(directory: Path, worker_counts: Sequence[int] = _WORKER_COUNTS) -> None:
    for worker_count in worker_counts:
        run_in_new_process(measure_workloads, directory / str(worker_count), worker_count)


def measure_workloads(
    directory: Path, worker_count: int, names: Sequence[str] = tuple(WORKLOADS)
) -> None:
    from benchmarks.functions.simulated_workers import simulate_workers
    from sweep.backends.start import start_local_ray

    with start_local_ray(cpus=worker_count, gpus=worker_count):
        for name in names:
            with simulate_workers(WORKLOADS[name][0], worker_count):
                count, seconds, cpu_seconds = _measure_window(directory / name, name)
            usage = f"{cpu_seconds / seconds:.0%} of a core"
            if count:
                usage += f", {count / seconds:,.0f}/s, {cpu_seconds / count * 1e3:.2f} ms each"
            print(f"scale: {worker_count} workers, {name}: {usage}", flush=True)


def _measure_window(directory: Path, name: str) -> tuple[int, float, float]:
    """Return the trials or reports, the seconds and the CPU seconds once all workers are up."""
    import ray

    import sweep
    from sweep.backends.controller import TrialController
    from sweep.reporting.progress import ProgressReporter

    behavior, settings = WORKLOADS[name]
    worker_count, count = ray.cluster_resources()["CPU"], 0
    ready_workers: list[object] = []
    samples: list[tuple[float, float]] = []
    on_actor_started, handle_events = TrialController._actor_started, ProgressReporter.handle_events

    def count_worker(controller: Any, actor: Any, log: str = "STARTED") -> None:
        ready_workers.extend([actor] * (log == "STARTED"))
        on_actor_started(controller, actor, log)

    def count_events(reporter: Any, events: Sequence[Any], pending_count: int) -> None:
        nonlocal count
        handle_events(reporter, events, pending_count)
        is_waiting = behavior != "silent" and not (samples or any(map(_count_results, events)))
        if len(ready_workers) < worker_count or is_waiting:
            return
        if samples:
            count += sum(map(_count_results, events))
        samples[1:] = [(time.monotonic(), time.process_time())]
        if samples[-1][0] - samples[0][0] > _WINDOW_SECONDS:
            raise _WindowEndedError

    with (
        patch.object(TrialController, "_actor_started", count_worker),
        patch.object(ProgressReporter, "handle_events", count_events),
        suppress(_WindowEndedError),
    ):
        sweep.run(trials=100_000, finalists=0, out=directory, quiet=True, **settings)
    (start, cpu_start), (end, cpu_end) = samples
    return count, end - start, cpu_end - cpu_start


def _count_results(event: TrialEvent) -> int:
    if isinstance(event, TrialsCompleted):
        return len(event.results)
    return int(isinstance(event, TrialReported))
