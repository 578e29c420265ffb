"""A run's pack workers, each a long-lived Tune trial."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial

from sweep.backends.backend import Log
from sweep.backends.controller import TrialController, open_controller
from sweep.backends.pack.dispatcher import MAX_ATTEMPTS, Dispatcher
from sweep.backends.pack.engine import Engine
from sweep.backends.pack.messages import DeviceInfo, ObjectHandle, WorkerConfig, WorkerReport
from sweep.backends.pack.trainable import REPORT_KEY, PackTrainable
from sweep.backends.workers import Workers
from sweep.errors import RunError

_POLL_SECONDS = 0.1
_OVERDUE_CHECK_SECONDS = 0.2
_MAX_PLACEMENT_SECONDS = 1.0


class _EventCollector(tune.Callback):
    """Collects each worker's reports, and None when the worker is lost."""

    def __init__(self) -> None:
        self.events: list[tuple[TuneTrial, WorkerReport | None]] = []

    def on_trial_result(self, *, trial: TuneTrial, result: dict[str, Any], **_: Any) -> None:  # type: ignore[override]
        # Removed, because Tune keeps a trial's last result in memory.
        self.events.append((trial, result.pop(REPORT_KEY)))

    def on_trial_recover(self, *, trial: TuneTrial, **_: Any) -> None:  # type: ignore[override]
        self.events.append((trial, None))


class WorkerPool:
    """Connects a `Dispatcher` to Tune, which places the workers and restarts lost ones.

    It can serve several runs in turn, each between `start_run` and `end_run`.
    """

    controller: TrialController
    dispatcher: Dispatcher[TuneTrial]
    config: WorkerConfig

    def __init__(self, workers: Workers, engine: type[Engine]) -> None:
        self.workers = workers
        self.collector = _EventCollector()
        self.status_note = ""
        self._engine = engine
        self._trial_ids = map(str, itertools.count())
        self._next_overdue_check = 0.0

    def start_run(
        self, config: WorkerConfig, log: Log, while_starting: Callable[[], object]
    ) -> DeviceInfo:
        """Start the workers, call `while_starting`, and return the first device that has loaded."""
        self.config, self._load_failure_count = config, 0
        self._devices: list[DeviceInfo] = []
        self.dispatcher = Dispatcher(time.monotonic, config.slot_count)
        self._tune_config = {
            "engine": self._engine,
            "worker_config": ObjectHandle(config),
            "slot_count": config.slot_count,
        }
        self._start_missing_workers()
        if note := self.workers.describe_missing_workers(is_any_responsive=True):
            log(note)
        # Tune creates an actor only when it is polled after the placement has succeeded.
        deadline = time.monotonic() + _MAX_PLACEMENT_SECONDS
        self.controller.poll_results(0)
        while (
            self.controller.get_actor_count() < len(self.dispatcher.workers)
            and time.monotonic() < deadline
        ):
            self.controller.poll_results(0.01)
        while_starting()
        self.status_note = self.workers.describe_missing_workers(is_any_responsive=True)
        self.wait_until(lambda: bool(self._devices), log)
        return self._devices[0]

    def end_run(self) -> None:
        """End the Tune trials. Tune keeps the loaded actors for the next run."""
        for trial, worker in self.dispatcher.workers.items():
            self.controller.cancel_trial(trial, replace_actor=not worker.is_loaded)
        self.dispatcher.workers.clear()

    def wait_until(self, condition: Callable[[], bool], log: Log) -> None:
        """Poll until `condition` holds, and log which workers are missing."""
        while not condition():
            previous_note = self.status_note
            self.poll(_POLL_SECONDS)
            if self.status_note not in ("", previous_note):
                log(self.status_note)

    def poll(self, timeout: float) -> None:
        """Send the workers their tasks, and wait up to `timeout` seconds for a report.

        Raises:
            RunError: If no worker can load, or none has answered within `compute.wait`.
        """
        dispatcher = self.dispatcher
        self._start_missing_workers()
        self._exchange_messages(timeout)
        # Read the reports that are waiting, and refill the slots before the caller blocks.
        for _ in range(len(dispatcher.workers)):
            if not self._exchange_messages(0):
                break
        if time.monotonic() >= self._next_overdue_check:
            self._next_overdue_check = time.monotonic() + _OVERDUE_CHECK_SECONDS
            dispatcher.handle_overdue_tasks()
        is_any_responsive = any(
            worker.report and not worker.has_device_error and dispatcher.is_responsive(worker)
            for worker in dispatcher.workers.values()
        )
        self.status_note = self.workers.describe_missing_workers(is_any_responsive)

    def _start_missing_workers(self) -> None:
        dispatcher = self.dispatcher
        for trial, worker in list(dispatcher.workers.items()):
            # TensorFlow frees compiled programs only when its process ends.
            if worker.is_full and not worker.tasks:
                self.controller.cancel_trial(trial, replace_actor=True)
                del dispatcher.workers[trial]
        for _ in range(self.workers.count_workers() - len(dispatcher.workers)):
            trial = self.controller.start_trial(next(self._trial_ids), self._tune_config)
            dispatcher.add_worker(trial)

    def _exchange_messages(self, timeout: float) -> bool:
        """Return whether any worker has reported or been lost."""
        task_count = len(self.dispatcher.tasks)
        self.dispatcher.assign_tasks()
        self.controller.poll_results(timeout if len(self.dispatcher.tasks) == task_count else 0)
        events, self.collector.events = self.collector.events, []
        for trial, report in events:
            if report:
                self.dispatcher.record_report(trial, report)
                if report.device and not self._devices:
                    self._devices.append(report.device)
            else:
                self._handle_lost_worker(trial)
        return bool(events)

    def _handle_lost_worker(self, trial: TuneTrial) -> None:
        dispatcher, error = self.dispatcher, self.controller.get_error_text(trial)
        if any(worker.is_loaded for worker in dispatcher.workers.values()):
            self._load_failure_count = 0
        else:
            self._load_failure_count += 1
        if self._load_failure_count >= MAX_ATTEMPTS * len(dispatcher.workers):
            raise RunError(f"a worker failed {MAX_ATTEMPTS} times: {error}")
        dispatcher.remove_worker(trial, error, self.controller.was_preempted(trial))
        dispatcher.add_worker(trial)


@contextmanager
def open_pool(workers: Workers, engine: type[Engine]) -> Iterator[WorkerPool]:
    """Create a pool on the running Ray, and kill its workers on exit."""
    pool = WorkerPool(workers, engine)
    with open_controller(
        PackTrainable,
        workers.resources,
        lambda trial: pool.dispatcher.build_request(trial),
        pool.collector,
        max_failures=sys.maxsize,  # the dispatcher limits the attempts of each task
    ) as pool.controller:
        yield pool
