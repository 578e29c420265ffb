"""Call the user's Ray Tune callbacks from the tuner's events, whichever backend sent them."""

import copy
import logging
import math
import time
import uuid
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.utils import instantiate
from ray import tune
from ray.tune.experiment import Trial as TuneTrial

from sweep.config.run_config import RunConfig
from sweep.errors import InputError
from sweep.events import TrialEvent, TrialReported, TrialsCompleted, TrialsSkipped, TrialStarted
from sweep.metrics.metric import RENAMED_PREFIX
from sweep.storage import files
from sweep.storage.history import RunHistory
from sweep.trial import METRIC_COLUMNS, Trial, TrialResult

_logger = logging.getLogger(__name__)


def build_callbacks(entries: Iterable[Any]) -> list[tune.Callback]:
    """Return a callback for each entry: a callback itself, or a mapping with `_target_`.

    Raises:
        InputError: If an entry cannot be instantiated, or is not a `ray.tune.Callback`.
    """
    callbacks = []
    for index, entry in enumerate(entries):
        if isinstance(entry, Mapping) and "_target_" in entry:
            try:
                entry = instantiate(dict(entry), _convert_="all")
            except Exception as error:
                target, cause = entry["_target_"], error.__cause__ or error
                raise InputError(f"callbacks[{index}]: cannot create {target} ({cause})") from error
        if not isinstance(entry, tune.Callback):
            found = f"the class {entry.__name__}" if isinstance(entry, type) else repr(entry)
            raise InputError(
                f"callbacks[{index}] must be an instance of ray.tune.Callback, or a mapping with "
                f"the import path of one as _target_, not {found}"
            )
        callbacks.append(entry)
    return callbacks


class CallbackTrial(TuneTrial):
    """The Tune trial that callbacks see. Nothing schedules it.

    Attributes:
        number: The trial's number in the run.
        error: Why the trial has failed, if it has.
        start_time: The Unix time at which the callbacks were told of its start.
    """

    def __init__(self, trial: Trial, stage: str, run_directory: Path) -> None:
        super().__init__(
            run_directory.name,
            config=copy.deepcopy(trial.config) | {"seed": trial.seed},
            evaluated_params=copy.deepcopy(trial.config),
            # Unique among all runs, since trackers such as W&B use it as their own run's id.
            trial_id=f"trial_{trial.number}_{uuid.uuid4().hex[:8]}",
            experiment_tag=stage,
            trial_name_creator=lambda _: f"trial_{trial.number}",
            stub=True,
        )
        self.number, self._run_directory = trial.number, run_directory
        self.error: str | None = None
        self.start_time = time.time()

    @property
    def experiment_dir_name(self) -> str:
        return self._run_directory.name

    @property
    def remote_experiment_path(self) -> str:
        return str(self._run_directory)

    @property
    def path(self) -> str:
        """The directory of a function's log and final files."""
        return str(self._run_directory / files.get_trial_path(self.number))

    @property
    def local_experiment_path(self) -> str:
        return str(files.make_directory(self._run_directory, files.CALLBACKS))

    @property
    def local_path(self) -> str:
        """Where loggers write. It is created on first use."""
        return str(files.make_directory(self._run_directory, f"{files.CALLBACKS}/{self.number}"))

    def init_local_path(self) -> None:
        """`local_path` needs no initialization."""

    def get_error(self) -> tune.TuneError | None:
        return tune.TuneError(self.error) if self.error else None


class CallbackDispatcher:
    """Translates events that are in the journal to the hooks of `ray.tune.Callback`.

    Args:
        callbacks: Their `setup` is called at once.
        run_config: Has the objectives, which every result contains.
        history: Has each trial's configuration.
        run_directory: Receives the loggers' files.

    Raises:
        InputError: If a callback's `setup` fails.
    """

    def __init__(
        self,
        callbacks: Sequence[tune.Callback],
        run_config: RunConfig,
        history: RunHistory,
        run_directory: Path,
    ) -> None:
        self._callbacks, self._history, self._run_directory = callbacks, history, run_directory
        self._missing_metrics = {metric.column: math.nan for metric in run_config.objectives}
        self._trials: list[CallbackTrial] = []
        self._running: dict[int, CallbackTrial] = {}
        self._last_reports: dict[int, TrialReported] = {}
        self._failed_hooks: set[tuple[int, str]] = set()
        self._iteration, trial_count = 0, run_config.settings.trials
        for callback in callbacks:
            try:
                callback.setup(stop=None, num_samples=trial_count, total_num_samples=trial_count)
            except Exception as error:
                name = type(callback).__name__
                raise InputError(f"callbacks: {name}.setup failed ({error!r})") from error

    def handle_events(self, events: Sequence[TrialEvent]) -> None:
        """Handle the events of one poll, which is one step of the loop."""
        self._call_hook("on_step_begin")
        for event in events:
            match event:
                case TrialStarted():
                    self._start_trial(event.trial)
                case TrialReported():
                    self._last_reports[event.trial] = event
                    self._send_result(event.trial, event.metrics, event.step, status="running")
                case TrialsCompleted():
                    for result in event.results:
                        self._complete_trial(result)
                case TrialsSkipped():
                    for number in self._running.keys() & event.trials:
                        self._end_trial(number, "the search ended before the trial did")
        self._call_hook("on_step_end")
        self._iteration += 1

    def close(self) -> None:
        """End the unfinished trials, so that loggers close their files, and then the experiment."""
        for number in list(self._running):
            self._end_trial(number, "the run was interrupted")
        self._call_hook("on_experiment_end")

    def _start_trial(self, number: int) -> None:
        if number in self._running:
            self._call_hook("on_trial_recover", trial=self._running[number])
        else:
            rounds = self._history.rounds
            round_ = rounds[bisect_right(rounds, number, key=lambda r: r.trials[0].number) - 1]
            trial = round_.trials[number - round_.trials[0].number]
            self._running[number] = CallbackTrial(trial, round_.stage, self._run_directory)
            self._running[number].set_status(TuneTrial.RUNNING)
            self._trials.append(self._running[number])
        self._call_hook("on_trial_start", trial=self._running[number])

    def _complete_trial(self, result: TrialResult) -> None:
        number = result.trial
        if number not in self._running:  # a pack announces only its end
            self._start_trial(number)
        if result.status == "failed":
            self._end_trial(number, result.error or "no message")
            return
        metrics = dict(result.metrics)
        step = int(metrics.pop("reports", 1))
        if result.parameters is not None:
            metrics["parameters"] = result.parameters
        report = self._last_reports.get(number)
        if report and report.metrics == metrics:
            self._running[number].last_result.update(done=True, status=result.status)
        else:
            self._send_result(number, metrics, step + bool(report), result.status)
        self._end_trial(number, error=None)

    def _send_result(self, number: int, metrics: dict[str, Any], step: int, status: str) -> None:
        trial, metrics = self._running[number], self._missing_metrics | metrics
        result = {_get_reported_name(column): value for column, value in metrics.items()}
        result |= metrics | {
            "training_iteration": step,
            "time_total_s": time.time() - trial.start_time,
            "done": status != "running",
            "status": status,
            "trial_id": trial.trial_id,
            "config": trial.config,
        }
        self._call_hook("on_trial_result", trial=trial, result=result)
        trial.update_last_result(dict(result))

    def _end_trial(self, number: int, error: str | None) -> None:
        trial = self._running.pop(number)
        self._last_reports.pop(number, None)
        trial.error = error
        trial.set_status(TuneTrial.ERROR if error else TuneTrial.TERMINATED)
        self._call_hook("on_trial_error" if error else "on_trial_complete", trial=trial)
        trial.metric_n_steps.clear()  # Tune's moving windows are most of a trial's memory

    def _call_hook(self, hook: str, **arguments: Any) -> None:
        """A logger's failure, such as an unreachable server, must not end the search."""
        if hook != "on_experiment_end":
            arguments["iteration"] = self._iteration
        for index, callback in enumerate(self._callbacks):
            try:
                getattr(callback, hook)(trials=self._trials, **arguments)
            except Exception:
                if (index, hook) not in self._failed_hooks:
                    self._failed_hooks.add((index, hook))
                    message = "warning: %s.%s failed; the run continues. The first failure:"
                    _logger.warning(message, type(callback).__name__, hook, exc_info=True)


def _get_reported_name(column: str) -> str:
    """Return the name under which a function may have reported `column`."""
    return column.removeprefix("val_" if column in METRIC_COLUMNS else RENAMED_PREFIX)
