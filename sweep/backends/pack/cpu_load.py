"""Measure how much other processes slow this machine down."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_SHORT_PROBE_SECONDS, _LONG_PROBE_SECONDS = 0.15, 1.0
_PROBE_SIZE = 500_000  # a few milliseconds of work without the GIL
_MAX_UNCONFIRMED_SLOWDOWN = 2.5  # more may be a brief peak of load, so it is measured for longer


def measure_slowdown(thread_count: int) -> float:
    """Return wall time divided by CPU time when `thread_count` threads are busy; at least 1.

    This process's other threads count as useful work, since they end long before the run does.
    """
    from joblib import cpu_count

    thread_count = min(thread_count, cpu_count())
    slowdown = _run_probes(thread_count, _SHORT_PROBE_SECONDS)
    if slowdown > _MAX_UNCONFIRMED_SLOWDOWN:
        slowdown = _run_probes(thread_count, _LONG_PROBE_SECONDS)
    return max(slowdown, 1.0)


def _run_probes(thread_count: int, seconds: float) -> float:
    values = np.linspace(0, 1, _PROBE_SIZE)
    start_time, start_cpu_time = time.monotonic(), time.process_time()

    def run_probe(output: np.ndarray) -> None:
        while time.monotonic() < start_time + seconds:
            np.sin(values, out=output)

    with ThreadPoolExecutor(thread_count) as threads:
        list(threads.map(run_probe, np.empty((thread_count, _PROBE_SIZE))))
    wall_seconds, cpu_seconds = time.monotonic() - start_time, time.process_time() - start_cpu_time
    return wall_seconds * thread_count / cpu_seconds
