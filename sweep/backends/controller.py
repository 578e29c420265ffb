"""Ray Tune's controller, stepped by the caller's loop instead of `Tuner.fit`.

Tune places the trials, reuses their actors, retries them and calls the scheduler and callbacks.
This module depends on the controller's private names, so Ray's version is bounded.
"""

import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ray
from ray import tune
from ray.train._internal.storage import StorageContext
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import TrialScheduler

from sweep.backends.start import override_environment

# Set in the last result of a trial. Tune also sets `done` when a scheduler stops the trial.
IS_LAST_RESULT = "is_last_result"
_MAX_CACHED_ACTORS = 10**6
_TUNE_ENVIRONMENT = {"TUNE_MAX_PENDING_TRIALS_PG": "4096", "TUNE_PRINT_ALL_TRIAL_ERRORS": "0"}


class MessageTrainable(tune.Trainable):
    """A trainable whose steps take a message from the driver."""

    def handle_message(self, message: Any, stop_requested: bool) -> list[dict[str, Any]]:
        """Handle `message`, and return the Tune results since the last call, if any.

        It must return within about a second, so that the actor can be stopped or reused.
        With `stop_requested`, the scheduler has stopped the trial, which should now end.
        """
        raise NotImplementedError

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


class _LightweightTrial(TuneTrial):
    """A Tune trial with less overhead."""

    # Tune would fetch it from Ray's key-value store on each use.
    trainable: type[MessageTrainable]

    def get_trainable_cls(self) -> type[MessageTrainable]:
        return self.trainable

    def set_ray_actor(self, ray_actor: Any) -> None:
        """Skip the call that fetches the worker's default metrics, which nothing reads."""
        self.temporary_state.ray_actor = ray_actor

    def update_last_result(self, result: dict[str, Any]) -> None:
        """Skip the running statistics, which nothing reads and which double a report's cost."""
        self.run_metadata.last_result = result


class TrialController(TuneController):
    """Runs Tune trials of one trainable.

    Args:
        trainable: The class of every trial's actor.
        resources: The Ray resources of one trial.
        build_message: Returns the next message for a trial, or None to send nothing yet.
        callback: Receives Tune's notifications. Tune hides its exceptions, so it should only
            collect events.
        scheduler: May stop a trial after a result.
        max_failures: The number of times that a trial is retried after losing its worker.
    """

    def __init__(
        self,
        storage: StorageContext,
        trainable: type[MessageTrainable],
        resources: Mapping[str, float],
        build_message: Callable[[TuneTrial], Any],
        callback: tune.Callback,
        scheduler: TrialScheduler | None,
        max_failures: int,
    ) -> None:
        super().__init__(
            scheduler=scheduler, callbacks=[callback], storage=storage, reuse_actors=True
        )
        self._trainable, self._build_message = trainable, build_message
        self._placement = tune.PlacementGroupFactory([dict(resources)])
        self._max_failures = max_failures
        self._awaiting_message: list[TuneTrial] = []
        self._stop_requested: set[TuneTrial] = set()
        self._errors: dict[TuneTrial, Exception] = {}
        # Tune would add a runtime environment with the driver's AWS keys, which Ray writes to its
        # logs. Each worker would also start twice.
        self._class_cache = {trainable: ray.remote(trainable)}  # type: ignore[assignment]
        # Tune would keep only one idle actor, and the others would repeat their imports.
        self._actor_cache.increase_max(self._placement, by=_MAX_CACHED_ACTORS)

    def start_trial(self, trial_id: str, config: dict[str, Any]) -> TuneTrial:
        trial = _LightweightTrial(
            self._trainable.__name__,
            config=config,
            trial_id=trial_id,
            storage=self._storage,
            placement_group_factory=self._placement,
            max_failures=self._max_failures,
            trial_dirname_creator=lambda _: trial_id,
            stub=True,
        )
        trial.trainable = self._trainable
        self.add_trial(trial)
        return trial

    def cancel_trial(self, trial: TuneTrial, replace_actor: bool = False) -> None:
        """End a trial without a further result or notification."""
        if trial in self._staged_trials:
            self._unstage_trial_with_resources(trial)
        # An actor that is being reset has no trial to return to.
        is_reusable = not replace_actor and trial.status == TuneTrial.RUNNING
        self._schedule_trial_stop(trial, None if is_reusable else RuntimeError("cancelled"))

    def poll_results(self, timeout: float) -> None:
        """Send the pending messages, and wait up to `timeout` seconds for the actors' events.

        Messages are sent only here, so a worker continues after the caller has stored its results.
        """
        self._discard_finished_trials()
        awaiting, self._awaiting_message = self._awaiting_message, []
        for trial in awaiting:
            if trial.status == TuneTrial.RUNNING:
                self._send_message(trial)
        self._maybe_add_actors()
        deadline = time.monotonic() + timeout
        if self._actor_manager.next(timeout=timeout):
            self._resolve_finished_calls()
        else:
            time.sleep(max(deadline - time.monotonic(), 0))  # without futures, Ray does not wait
        self.on_step_end()

    def get_error_text(self, trial: TuneTrial) -> str:
        """Return the last error of a trial's worker, without terminal colors."""
        return re.sub(r"\x1b\[\d+m", "", str(self._errors[trial])).strip()

    def was_preempted(self, trial: TuneTrial) -> bool:
        """Return whether the trial lost its last worker because the node was drained."""
        error = self._errors[trial]
        return isinstance(error, ray.exceptions.RayActorError) and error.preempted

    def get_actor_count(self) -> int:
        """Return the number of actors that are starting, running or cached."""
        return self._actor_manager.num_live_actors

    def close(self) -> None:
        """Kill all actors. Tune's own cleanup would wait for the running steps."""
        self._actor_manager.cleanup()

    def _send_message(self, trial: TuneTrial) -> None:
        if (message := self._build_message(trial)) is None:
            self._awaiting_message.append(trial)
            return
        self._schedule_trial_task(
            trial,
            "handle_message",
            args=(message, trial in self._stop_requested),
            on_result=self._on_training_result,
            on_error=self._trial_task_failure,
        )

    def _resolve_finished_calls(self) -> None:
        """Tune waits on all actors for each result, so its cost would grow with their number."""
        calls = self._actor_manager._actor_task_events
        futures = list(calls.get_futures())
        for future in ray.wait(futures, num_returns=len(futures), timeout=0)[0] if futures else ():
            if future in calls._tracked_futures:  # an actor's failure drops its other calls
                calls.resolve_future(future)

    def _discard_finished_trials(self) -> None:
        """Tune keeps every trial, so the driver's memory and time would grow with the run."""
        for trial in self._stopped_trials | self._failed_trials:
            self._trials.remove(trial)
            self._errors.pop(trial, None)
            for trials in (self._live_trials, self._stop_requested, self._resetting_trials):
                trials.discard(trial)
        self._stopped_trials.clear()
        self._failed_trials.clear()

    def _schedule_trial_train(self, trial: TuneTrial) -> None:
        self._awaiting_message.append(trial)

    def _on_training_result(self, trial: TuneTrial, result: list[dict[str, Any]]) -> None:
        if result:
            super()._on_training_result(trial, result)
        else:
            self._schedule_trial_train(trial)

    def _execute_action(self, trial: TuneTrial, decision: str, after_save: bool = False) -> None:
        """A stopped trial ends by itself, so that its files and its log are stored."""
        if decision == TrialScheduler.STOP and not trial.last_result.get(IS_LAST_RESULT):
            self._stop_requested.add(trial)
            decision = TrialScheduler.CONTINUE
        super()._execute_action(trial, decision, after_save)

    def _process_trial_failure(self, trial: TuneTrial, exception: Any) -> None:
        # Tune reports a dead idle actor twice, and the second report would prevent the retry.
        if self._errors.get(trial) is exception:
            return
        self._errors[trial] = exception
        if trial in self._resetting_trials:
            self._resetting_trials.remove(trial)
            trial.max_failures += 1  # the actor died before this trial started
        super()._process_trial_failure(trial, exception)

    def _validate_result_metrics(self, result: dict[str, Any]) -> None:
        """The trainable validates the metrics."""

    def _mark_trial_to_checkpoint(self, trial: TuneTrial) -> None:
        """The journal replaces Tune's experiment checkpoints."""


@contextmanager
def open_controller(
    trainable: type[MessageTrainable],
    resources: Mapping[str, float],
    build_message: Callable[[TuneTrial], Any],
    callback: tune.Callback,
    scheduler: TrialScheduler | None = None,
    max_failures: int = 0,
) -> Iterator[TrialController]:
    """Create a `TrialController` on the running Ray, and kill its actors on exit."""
    ray_directory = ray.get_runtime_context().get_temp_dir()
    with tempfile.TemporaryDirectory(dir=ray_directory, ignore_cleanup_errors=True) as directory:
        storage = StorageContext(directory, experiment_dir_name="zoomsweep")
        with override_environment(_TUNE_ENVIRONMENT):
            controller = TrialController(
                storage, trainable, resources, build_message, callback, scheduler, max_failures
            )
        try:
            yield controller
        finally:
            controller.close()
