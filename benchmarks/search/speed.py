"""The processor time of a round's proposal."""

import time

import numpy as np

from benchmarks.search.history import ROUND
from benchmarks.search.tasks import Task
from surrogate.searchers.zoom import Zoom


def measure_proposal_time(task: Task) -> str:
    lines = ["| Trials known | First round, s | Next round, s | Recommend, s |", "| --- " * 4 + "|"]
    rng = np.random.default_rng(0)
    for known in (115, 2000, 20_000):
        zoom, times = Zoom(task.space, 2 * ROUND, ROUND), []
        for config in task.space.decode(rng.random((known, len(task.space.axes)))):
            zoom.add_trial(config, task.evaluate(config, rng))
        times.append(time.process_time())
        for _ in range(2):
            for trial in zoom.ask_many(ROUND):
                zoom.tell(trial, task.evaluate(zoom.configs[trial], rng))
            times.append(time.process_time())
        zoom.recommend()
        seconds = np.diff([*times, time.process_time()])
        lines.append(f"| {known:,} | {' | '.join(f'{s:.2f}' for s in seconds)} |")
    return "\n".join(lines)
