"""The Tune trainable for a user function. Each of the function's reports is one Tune result."""

import math
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from sweep.backends.controller import IS_LAST_RESULT, MessageTrainable
from sweep.backends.function.checkpoints import FilesTooLargeError, RemoteFileStore, TrialFileSync
from sweep.backends.function.fork_server import ForkServer, TrialProcess
from sweep.backends.function.messages import StepReport, TrialExit
from sweep.backends.function.serialization import SerializedObjective
from sweep.config.schema import parse_duration
from sweep.events import TrialReported, TrialsCompleted, TrialsSkipped, end_worker_span
from sweep.storage import files
from sweep.storage.trial_files import TrialFileStore
from sweep.trial import Trial, TrialResult

# Keys of a Tune result, beside the function's metrics.
EVENT, AWAITS_DECISION, SILENT_SECONDS = "zoomsweep_event", "awaits_decision", "silent_seconds"
_HEARTBEAT_SECONDS = 0.5
# Reports within this time travel together, so this much work may be repeated after a crash.
_BUFFER_SECONDS = 0.05
_MAX_BUFFERED_REPORTS = 200


@dataclass(frozen=True)
class WorkerSetup:
    """Reaches each worker once, through Ray's object store."""

    objective: SerializedObjective
    working_directory: Path | None
    environment: Mapping[str, str]
    timeout: str | None
    store: TrialFileStore  # for a worker on `driver_node`
    store_actor: Any  # for the others
    driver_node: str


@dataclass(frozen=True)
class TrialStart:
    setup: "ray.ObjectRef[WorkerSetup]"
    trial: Trial
    last_report: TrialReported | None  # to continue from
    is_pruned: bool  # at that report


@dataclass(frozen=True)
class TrialControl:
    """The driver's message for each call of `handle_message`."""

    start: TrialStart | None  # in the first message of an attempt
    decision_step: float  # the next step after which the scheduler may prune the trial
    remaining_seconds: float  # until the trial is skipped
    warning_seconds: float  # without a report, after which the driver is told
    max_silent_seconds: float  # without a report, after which the trial fails


class FunctionTrainable(MessageTrainable):
    """Runs one trial after another, each in a new process of the same fork server."""

    _server: ForkServer | None = None

    def handle_message(self, message: TrialControl, stop_requested: bool) -> list[dict[str, Any]]:
        if message.start:
            self._prepare_trial(message.start)
        assert self._server
        self._is_pruned |= stop_requested
        if message.remaining_seconds <= 0:
            return [self._finish_trial(TrialsSkipped([self._trial.number]))]
        if self._process is None:
            if self._is_pruned and (report := self._last_report):
                metrics = report.metrics | {"reports": report.step}
                return [self._complete_trial(TrialExit("pruned", metrics))]
            if not self._server.wait_until_ready(_HEARTBEAT_SECONDS):
                return []
            self._start_process(self._server)
        try:
            return self._collect_results(message)
        except FilesTooLargeError as error:
            return [self._complete_trial(TrialExit("failed", {}, str(error)), save_files=False)]

    def cleanup(self) -> None:
        if self._server:
            self._server.close()

    def _prepare_trial(self, start: TrialStart) -> None:
        if self._server is None:
            self._load_setup(ray.get(start.setup))
        assert self._server
        self._trial, self._last_report = start.trial, start.last_report
        self._is_pruned = start.is_pruned
        self._process: TrialProcess | None = None
        self._is_blocked = False  # in a report
        directory = self._server.scratch_directory / files.get_trial_path(start.trial.number)
        shutil.rmtree(directory.parent, ignore_errors=True)
        log_path = directory.with_suffix(".log")
        self._files = TrialFileSync(self._store, start.trial.number, directory, log_path)
        checkpoint = start.last_report and start.last_report.checkpoint
        if checkpoint and not self._files.restore_checkpoint(checkpoint):
            self._last_report, self._is_pruned = None, False  # the files have been deleted

    def _load_setup(self, setup: WorkerSetup) -> None:
        context = ray.get_runtime_context()
        self._node, self._timeout = context.get_node_id(), setup.timeout
        is_local = self._node == setup.driver_node
        self._store: Any = setup.store if is_local else RemoteFileStore(setup.store_actor)
        # A function that uses Ray joins this one, and does not start another.
        environment = {**setup.environment, "RAY_ADDRESS": context.gcs_address}
        self._server = ForkServer(setup.objective, setup.working_directory, environment)

    def _start_process(self, server: ForkServer) -> None:
        report = self._last_report or TrialReported(self._trial.number, 0, 0.0, {})
        self._process = server.start_trial(
            self._trial, report.step, self._files.directory, self._files.log_path, report.metrics
        )
        self._last_activity = self._attempt_start = time.monotonic()
        self._restored_step, self._restored_seconds = report.step, report.elapsed_seconds

    @property
    def _elapsed_seconds(self) -> float:
        return round(self._restored_seconds + time.monotonic() - self._attempt_start, 4)

    def _collect_results(self, control: TrialControl) -> list[dict[str, Any]]:
        """Let the function run until the driver must hear of it."""
        assert self._process
        results: list[dict[str, Any]] = []
        started = time.monotonic()
        while True:
            if self._is_blocked:
                self._process.resume(prune=self._is_pruned)
                self._is_blocked, self._last_activity = False, time.monotonic()
            timeout = _BUFFER_SECONDS if results else _HEARTBEAT_SECONDS
            message = self._process.receive(max(started + timeout - time.monotonic(), 0))
            if not isinstance(message, TrialExit):
                message = self._check_time_limits(control) or message
            if isinstance(message, TrialExit):
                return [*results, self._complete_trial(message)]
            if message is None:
                break
            self._is_blocked, has_new_files = True, False
            if not self._is_pruned:
                has_new_files = self._files.save_checkpoint()
                results.append(self._build_report_result(message, control))
            # The function waits while the driver prunes it or records its checkpoint.
            is_due = time.monotonic() - started > _BUFFER_SECONDS
            is_full = len(results) >= _MAX_BUFFERED_REPORTS
            if has_new_files or is_due or is_full or (results and results[-1][AWAITS_DECISION]):
                break
        self._files.upload_log()
        silent_seconds = time.monotonic() - self._last_activity
        if not results and silent_seconds > control.warning_seconds:
            return [{SILENT_SECONDS: silent_seconds}]
        return results

    def _check_time_limits(self, control: TrialControl) -> TrialExit | None:
        if self._elapsed_seconds > parse_duration(self._timeout):
            return TrialExit("failed", {}, f"the trial timed out: model.timeout is {self._timeout}")
        silent_seconds = time.monotonic() - self._last_activity
        if silent_seconds > control.max_silent_seconds:
            error = f"the trial hung for {silent_seconds:.0f} s, so time_limit ended it"
            return TrialExit("failed", {}, error)
        return None

    def _build_report_result(self, report: StepReport, control: TrialControl) -> dict[str, Any]:
        if report.step <= self._restored_step:  # the function has started from the beginning
            self._restored_step, self._restored_seconds = 0, 0.0
        seconds, checkpoint = self._elapsed_seconds, self._files.checkpoint
        event = TrialReported(self._trial.number, report.step, seconds, report.metrics, checkpoint)
        return report.metrics | {
            EVENT: event,
            AWAITS_DECISION: report.is_prunable and report.step >= control.decision_step,
            "training_iteration": report.step,
            "time_total_s": seconds,
            # The function's own keys must not control Tune.
            **dict.fromkeys(("done", "should_checkpoint", IS_LAST_RESULT), False),
        }

    def _complete_trial(self, end: TrialExit, save_files: bool = True) -> dict[str, Any]:
        seconds = math.nan
        if self._process:
            seconds = self._elapsed_seconds
            self._process.kill()
        if end.is_retryable:
            self._files.upload_log()
            raise RuntimeError(end.error)  # Tune retries the trial
        if save_files:
            self._files.save_checkpoint()
        self._files.publish_files()
        result = TrialResult(self._trial.number, end.status, end.metrics, error=end.error)
        span = end_worker_span(self._attempt_start) if self._process else None
        event = TrialsCompleted([result], node=self._node, span=span)
        return end.metrics | self._finish_trial(event) | {"time_total_s": seconds}

    def _finish_trial(self, event: TrialsCompleted | TrialsSkipped) -> dict[str, Any]:
        if self._process:
            self._process.kill()
        self._files.upload_log()
        flags = {"done": True, IS_LAST_RESULT: True, "should_checkpoint": False}
        return {EVENT: event, AWAITS_DECISION: False, **flags}
