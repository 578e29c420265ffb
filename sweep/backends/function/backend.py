"""The backend for a user function: each trial is a Ray Tune trial with its own configuration."""

import math
import statistics
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.tune.experiment import Trial as TuneTrial
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sweep.backends.backend import Backend, Log, TrialBatch
from sweep.backends.controller import open_controller
from sweep.backends.function.resources import build_environment, choose_workers
from sweep.backends.function.serialization import SerializedObjective
from sweep.backends.function.trainable import (
    FunctionTrainable,
    TrialControl,
    TrialStart,
    WorkerSetup,
)
from sweep.backends.function.tune_plugins import JournalCallback, PruningScheduler
from sweep.backends.workers import Workers, request_workers
from sweep.config.schema import Settings
from sweep.events import TrialEvent, TrialReported, TrialsCompleted, TrialsSkipped, TrialStarted
from sweep.storage.trial_files import TrialFileStore
from sweep.trial import Trial

_MAX_RETRIES = 2
# A trial seems to hang once it is silent for this long, and for these multiples of the slowest.
_MIN_SILENT_SECONDS = 5.0
_WARNING_FACTOR, _FAILURE_FACTOR = 3, 10
_CANCEL_SECONDS = 3.0  # after its deadline, a trial whose worker has not answered is cancelled
_FILE_STORE_THREADS = 8


@dataclass
class _ActiveTrial:
    trial: Trial
    batch: TrialBatch
    tune_trial: TuneTrial
    is_new_attempt: bool = True
    decision_step: float = 0
    checkpoint: str | None = None


@contextmanager
def open_function_backend(
    settings: Settings,
    objective: SerializedObjective,
    run_directory: Path,
    scheduler: PruningScheduler | None,
    log: Log,
) -> Iterator["FunctionBackend"]:
    """Request the workers from the running Ray, and wait until the first node is up."""
    compute = settings.compute
    workers = choose_workers(compute, settings.model.resources, objective.imported_packages)
    store, node = TrialFileStore(run_directory), ray.get_runtime_context().get_node_id()
    with ExitStack() as stack:
        stack.enter_context(request_workers(compute, workers))
        # An actor, so that other nodes' files pass neither the driver's memory nor its loop.
        store_actor: Any = None
        if compute.address or len(ray.nodes()) > 1:
            store_actor = (
                ray.remote(TrialFileStore)
                .options(  # type: ignore[attr-defined]
                    num_cpus=0,
                    max_concurrency=_FILE_STORE_THREADS,
                    max_restarts=-1,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                )
                .remote(run_directory)
            )
            stack.callback(ray.kill, store_actor)
        working_directory = None if compute.address else Path.cwd()
        environment = build_environment(workers.resources)
        timeout = settings.model.timeout
        setup = WorkerSetup(
            objective, working_directory, environment, timeout, store, store_actor, node
        )
        if not workers.count_workers():
            log(workers.describe_missing_workers(is_any_responsive=True))
        while not workers.count_workers():
            workers.describe_missing_workers(is_any_responsive=False)
            time.sleep(0.5)
        yield FunctionBackend(stack, workers, setup, scheduler, log)


class FunctionBackend(Backend):
    """Gives Tune one trial for each free worker. `stack` closes Tune's controller."""

    def __init__(
        self,
        stack: ExitStack,
        workers: Workers,
        setup: WorkerSetup,
        scheduler: PruningScheduler | None,
        log: Log,
    ) -> None:
        self._workers, self._scheduler, self._log = workers, scheduler, log
        self._setup, self._store = ray.put(setup), setup.store
        self._callback = JournalCallback(lambda trial: self._controller.get_error_text(trial))
        self._controller = stack.enter_context(
            open_controller(
                FunctionTrainable,
                workers.resources,
                self._build_message,
                self._callback,
                scheduler,
                _MAX_RETRIES,
            )
        )
        # Tune would request resources for every pending trial, and a round may have thousands.
        self._queue: deque[tuple[Trial, TrialBatch]] = deque()
        self._active: dict[int, _ActiveTrial] = {}
        self._returned_events: list[TrialEvent] = []
        self._durations: deque[float] = deque(maxlen=100)  # of the latest trials with a score
        self._max_duration = 0.0
        self._warned_trials: set[int] = set()
        self._status_note = ""
        self.hardware = {"device": workers.device, "workers": workers.count_workers()}

    def get_capacity(self, round_size: int) -> int:
        return max(self._workers.count_workers() - len(self._active) - len(self._queue), 0)

    def submit_batch(self, batch: TrialBatch) -> None:
        self._queue += [
            (trial, batch) for trial in batch.trials if trial.number not in batch.completed
        ]

    def poll_events(self, timeout: float) -> list[TrialEvent]:
        self._remove_obsolete_checkpoints()
        events = self._callback.events
        if skipped := self._start_queued_trials() + self._cancel_late_trials():
            events.append(TrialsSkipped(skipped))
        self._controller.poll_results(0 if events else timeout)
        self._returned_events, self._callback.events = events, []
        for event in events:
            self._handle_event(event)
        statuses = (active.tune_trial.status for active in self._active.values())
        is_served = bool(events) or TuneTrial.RUNNING in statuses
        is_idle = not (self._active or self._queue) and self._workers.count_workers() > 0
        self._status_note = self._workers.describe_missing_workers(is_served or is_idle)
        self._warn_of_silent_trials()
        return events

    def estimate_seconds(self, trials: Sequence[Trial]) -> float:
        return self._estimate_wall_seconds(len(trials))

    def estimate_remaining_seconds(self) -> float:
        return self._estimate_wall_seconds(len(self._active) + len(self._queue))

    def get_status_note(self) -> str:
        silent = list(self._callback.silent_seconds.items())[:2]
        notes = (
            f"trial {number} has not reported for {seconds:.0f} s" for number, seconds in silent
        )
        return self._status_note or ", ".join(notes)

    def _estimate_wall_seconds(self, trial_count: int) -> float:
        typical = statistics.fmean(self._durations) if self._durations else math.nan
        return typical * math.ceil(trial_count / max(self._workers.count_workers(), 1))

    def _get_deadline(self, batch: TrialBatch) -> float:
        """A trial is not ended for lack of time while it may give the run's only result."""
        if self._durations or batch.is_final:
            return batch.deadline
        return max(batch.deadline, batch.first_result_deadline)

    def _start_queued_trials(self) -> list[int]:
        """Fill the free workers, and return the trials that are too late to start."""
        skipped = []
        while self._queue and len(self._active) < self._workers.count_workers():
            trial, batch = self._queue.popleft()
            expected_seconds = self._estimate_wall_seconds(1) if self._durations else 0
            if time.monotonic() + expected_seconds > self._get_deadline(batch):
                skipped.append(trial.number)
                continue
            config = trial.config | {"seed": trial.seed}
            tune_trial = self._controller.start_trial(str(trial.number), config)
            self._active[trial.number] = active = _ActiveTrial(trial, batch, tune_trial)
            if report := batch.last_reports.get(trial.number):
                active.checkpoint = report.checkpoint
        return skipped

    def _cancel_late_trials(self) -> list[int]:
        cutoff = time.monotonic() - _CANCEL_SECONDS
        late = [
            trial for trial in self._active.values() if self._get_deadline(trial.batch) < cutoff
        ]
        for active in late:
            self._controller.cancel_trial(active.tune_trial, replace_actor=True)
        return [active.trial.number for active in late]

    def _build_message(self, tune_trial: TuneTrial) -> TrialControl:
        active = self._active[int(tune_trial.trial_id)]
        trial, batch = active.trial, active.batch
        scheduler = None if batch.is_final else self._scheduler
        report, start = batch.last_reports.get(trial.number), None
        step = report.step if report else 0
        if active.is_new_attempt:
            is_pruned = bool(scheduler and report and scheduler.should_prune(report))
            start = TrialStart(self._setup, trial, report, is_pruned)
            # The function may continue at `step`, or start from the beginning.
            active.is_new_attempt, active.decision_step, step = False, 0, 0
        if step >= active.decision_step:
            active.decision_step = scheduler.find_decision_step(step) if scheduler else math.inf
        max_silent_seconds = math.inf
        if self._durations:  # until then, this may just be how long a trial takes
            limits = (_MIN_SILENT_SECONDS, _FAILURE_FACTOR * self._max_duration)
            max_silent_seconds = max(batch.max_trial_seconds, *limits)
        return TrialControl(
            start,
            active.decision_step,
            remaining_seconds=self._get_deadline(batch) - time.monotonic(),
            warning_seconds=max(_MIN_SILENT_SECONDS, _WARNING_FACTOR * self._max_duration),
            max_silent_seconds=max_silent_seconds,
        )

    def _handle_event(self, event: TrialEvent) -> None:
        match event:
            case TrialStarted():
                self._active[event.trial].is_new_attempt = True
            case TrialsCompleted(results=[result]):
                last_result = self._active.pop(result.trial).tune_trial.run_metadata.last_result
                seconds = last_result.get("time_total_s", math.nan)
                if result.status != "failed" and math.isfinite(seconds):
                    self._durations.append(seconds)
                    self._max_duration = max(self._max_duration, seconds)
            case TrialsSkipped():
                for number in event.trials:
                    self._callback.silent_seconds.pop(number, None)
                    active = self._active.pop(number, None)
                    if active and number in self._warned_trials:
                        self._log(f"The time limit ended {_describe_trial(active.trial)}.")

    def _remove_obsolete_checkpoints(self) -> None:
        """Delete those that the events of the last poll, now in the journal, have replaced."""
        for event in self._returned_events:
            if isinstance(event, TrialsCompleted):
                self._store.remove_checkpoint(event.results[0].trial)
            elif isinstance(event, TrialReported) and (active := self._active.get(event.trial)):
                if active.checkpoint not in (None, event.checkpoint):
                    self._store.remove_checkpoint(event.trial, active.checkpoint or "")
                active.checkpoint = event.checkpoint
        self._returned_events = []

    def _warn_of_silent_trials(self) -> None:
        for number, seconds in self._callback.silent_seconds.items():
            if self._durations and number not in self._warned_trials:
                self._warned_trials.add(number)
                self._log(
                    f"warning: {_describe_trial(self._active[number].trial)} has not reported for "
                    f"{seconds:.0f} s, far longer than the others took. model.timeout ends a trial "
                    "that hangs."
                )


def _describe_trial(trial: Trial) -> str:
    values = (f"{k}={v:.4g}" if type(v) is float else f"{k}={v}" for k, v in trial.config.items())
    return f"trial {trial.number} ({', '.join(values)})"
