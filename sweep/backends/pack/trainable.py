"""The Tune trainable of a pack worker. One Tune trial serves a whole run."""

import queue
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweep.backends.controller import MessageTrainable
from sweep.backends.pack.engine import Engine, TaskCancelledError
from sweep.backends.pack.messages import (
    Assignment,
    DeviceInfo,
    Outcome,
    TrainJob,
    WorkerReport,
    WorkerRequest,
)

REPORT_KEY = "report"
_HEARTBEAT_SECONDS = 0.5
# The driver can send work only between exchanges, so they are short while a slot is free.
# It is also the time over which quick packs are gathered, to limit the driver's load.
_SHORT_EXCHANGE_SECONDS = 0.05
_MAX_QUEUED_WITHOUT_GATHERING = 2


@dataclass
class _Execution:
    """One assignment on this worker."""

    assignment: Assignment
    deadline: float
    progress: float | None = None  # None until it starts
    is_cancelled: bool = False

    def update_progress(self, fraction: float) -> None:
        if self.is_cancelled or (fraction < 1 and time.monotonic() > self.deadline):
            raise TaskCancelledError
        self.progress = fraction

    def run_job(self, engine: Engine) -> Outcome:
        if time.monotonic() + self.assignment.expected_seconds > self.deadline:
            return Outcome()
        try:
            self.update_progress(0.0)
            return engine.run_job(self.assignment.job, self.update_progress)
        except TaskCancelledError:
            return Outcome()
        except Exception as error:
            return Outcome(error=f"{type(error).__name__}: {error}")


class PackTrainable(MessageTrainable):
    """Runs jobs in threads, and reports their outcomes and progress in each exchange.

    Its Tune config has the `engine` class, a handle of the `WorkerConfig` and the `slot_count`.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self._slot_count: int = config["slot_count"]
        self._slots = ThreadPoolExecutor(self._slot_count)
        # Loading and exporting never wait for a pack.
        self._extra_thread = ThreadPoolExecutor(1)
        self._executions: dict[int, _Execution] = {}
        self._finished: queue.SimpleQueue[tuple[_Execution, Outcome] | None] = queue.SimpleQueue()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Start loading a run's table at once, while the driver does other work."""
        self.cleanup()
        self._engine: Engine = new_config["engine"](new_config["worker_config"].fetch())
        self._device: Future[DeviceInfo] = self._extra_thread.submit(self._engine.load_backend)
        self._device.add_done_callback(lambda _: self._finished.put(None))
        return True

    def handle_message(self, message: WorkerRequest, stop_requested: bool) -> list[dict[str, Any]]:
        for task_id in message.cancelled_ids:
            self._executions.pop(task_id).is_cancelled = True
        for assignment in message.assignments:
            execution = _Execution(assignment, time.monotonic() + assignment.timeout_seconds)
            self._executions[assignment.task_id] = execution
            self._engine.prepare_job(assignment.job)
            threads = self._slots if isinstance(assignment.job, TrainJob) else self._extra_thread
            threads.submit(self._run_execution, execution)
        outcomes = self._wait_for_outcomes()
        progress = {
            task_id: execution.progress
            for task_id, execution in self._executions.items()
            if execution.progress is not None
        }
        device = self._device.result() if self._device.done() else None
        return [{REPORT_KEY: WorkerReport(device, outcomes, progress, self._engine.is_full)}]

    def cleanup(self) -> None:
        while self._executions:
            self._executions.popitem()[1].is_cancelled = True

    def _run_execution(self, execution: _Execution) -> None:
        self._finished.put((execution, execution.run_job(self._engine)))

    def _wait_for_outcomes(self) -> dict[int, Outcome]:
        queued_count = len(self._executions) - self._slot_count
        if queued_count > _MAX_QUEUED_WITHOUT_GATHERING:
            time.sleep(_SHORT_EXCHANGE_SECONDS)
        has_free_slot = queued_count < 0 and self._device.done()
        timeout = _SHORT_EXCHANGE_SECONDS if has_free_slot else _HEARTBEAT_SECONDS
        finished = []
        with suppress(queue.Empty):
            finished.append(self._finished.get(timeout=timeout))
            while True:
                finished.append(self._finished.get_nowait())
        outcomes = {
            execution.assignment.task_id: outcome
            for execution, outcome in filter(None, finished)
            if not execution.is_cancelled
        }
        for task_id in outcomes:
            del self._executions[task_id]
        return outcomes
