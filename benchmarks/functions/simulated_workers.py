"""Hundreds of Tune actors as coroutines of one real Ray actor, since each process takes 200 MB.

The driver runs its real code, and each of its messages is a real Ray call.
"""

import asyncio
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import ray
from ray.air.execution.resources.request import AcquiredResources

from sweep.backends.controller import IS_LAST_RESULT
from sweep.backends.function.trainable import AWAITS_DECISION, EVENT, TrialControl
from sweep.backends.pack.messages import DeviceInfo, Outcome, WorkerReport, WorkerRequest
from sweep.backends.pack.trainable import REPORT_KEY
from sweep.events import TrialReported, TrialsCompleted
from sweep.trial import Trial, TrialResult

_HEARTBEAT_SECONDS = 0.5
_DEVICE = DeviceInfo("a simulation", "pretend device", 2e10)


class WorkerHost:
    """Answers for all workers. A function's trial `completes` at once, `reports` or is `silent`.

    All are silent until `worker_count` have started, or the first few would do all the work.
    """

    def __init__(self, behavior: str, worker_count: int) -> None:
        self._behavior, self._worker_count = behavior, worker_count
        self._started_workers: set[int] = set()
        self._trials: dict[int, Trial] = {}  # by worker
        self._steps: dict[int, int] = defaultdict(int)  # by trial

    async def call_method(self, worker: int, name: str, *arguments: Any, **_: Any) -> Any:
        if name != "handle_message":
            return True
        self._started_workers.add(worker)
        message = arguments[0]
        if isinstance(message, TrialControl) and message.start:
            self._trials[worker] = message.start.trial
        if self._behavior == "silent" or len(self._started_workers) < self._worker_count:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            return []
        if isinstance(message, WorkerRequest):
            return [{REPORT_KEY: self._complete_packs(message)}]
        return [self._advance_trial(self._trials[worker])]

    def _complete_packs(self, request: WorkerRequest) -> WorkerReport:
        outcomes = {}
        for assignment in request.assignments:
            pack: Any = assignment.job.pack  # type: ignore[union-attr]
            results = [
                TrialResult(number, "ok", {"train_loss": 0.5, "val_loss": 1 / (1 + number)})
                for number in pack.trials
            ]
            outcomes[assignment.task_id] = Outcome(results, seconds=pack.cost)
        return WorkerReport(_DEVICE, outcomes)

    def _advance_trial(self, trial: Trial) -> dict[str, Any]:
        metrics = {"val_loss": sum((value - 0.3) ** 2 for value in trial.config.values())}
        self._steps[trial.number] += 1
        is_last = self._behavior == "completes"
        event = (
            TrialsCompleted([TrialResult(trial.number, "ok", metrics)])
            if is_last
            else TrialReported(trial.number, self._steps[trial.number], 1.0, metrics)
        )
        flags = {"done": is_last, IS_LAST_RESULT: is_last, AWAITS_DECISION: False}
        return metrics | flags | {EVENT: event, "time_total_s": 1.0}


class _WorkerHandle:
    def __init__(self, host: Any, worker: int) -> None:
        self._call = partial(host.call_method.remote, worker)

    def __getattr__(self, name: str) -> Any:
        return SimpleNamespace(remote=partial(self._call, name))


@contextmanager
def simulate_workers(behavior: str, worker_count: int) -> Iterator[None]:
    """Tune's actors that are started inside are served by one `WorkerHost`."""
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    host = ray.remote(num_cpus=0)(WorkerHost).remote(behavior, worker_count)
    handles = (_WorkerHandle(host, worker) for worker in itertools.count())
    actor_class = SimpleNamespace(remote=lambda **_: next(handles))
    with (
        patch.object(AcquiredResources, "annotate_remote_entities", lambda *_: [actor_class]),
        patch.object(ray, "kill", lambda _: None),
    ):
        yield
    ray.kill(host)
