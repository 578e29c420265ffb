"""The state of the trial that runs in this process, and the `trial` argument of the function."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweep.backends.function.messages import Metrics, StepReport, TrialExit, TrialRequest
from sweep.backends.function.report_parser import InvalidReportError, ReportParser
from sweep.errors import TrialPruned
from sweep.storage.files import get_trial_path

_current_trial: "TrialContext | None" = None


def get_current_trial() -> "TrialContext":
    """Return the trial of this process.

    Raises:
        RuntimeError: The function is not running, as during the import of a module.
    """
    if _current_trial is None:
        raise RuntimeError("ray.tune.report and get_checkpoint must be called inside the function")
    return _current_trial


class TrialContext:
    """What a function receives as `trial`.

    Attributes:
        number: The trial's number in the run.
        seed: The seed for the trial's random numbers.
    """

    def __init__(
        self,
        request: TrialRequest,
        parser: ReportParser,
        send_report: Callable[[StepReport], bool],
    ) -> None:
        """Create the current trial. `send_report` blocks, and returns whether it is pruned."""
        global _current_trial
        _current_trial = self
        self.number, self.seed = request.trial.number, request.trial.seed
        self.directory = request.directory
        # For each objective, the keys of a report that may hold it, by precedence.
        self.objective_keys = [objective.get_report_keys() for objective in parser.objectives]
        self.has_reported = False
        self._parser, self._send_report = parser, send_report
        self._step, self._last_metrics = request.step, request.last_metrics
        self._is_step_valid = False
        self._is_prunable = request.step == 0
        self._is_pruned = False
        self._report_error: InvalidReportError | None = None
        self._lock: Any = threading.Lock()
        self._pid = os.getpid()

    @property
    def step(self) -> int:
        """The number of reports so far, including those before an interruption."""
        self._is_prunable |= not self.has_reported
        self._is_step_valid = True
        return self._step

    @property
    def folder(self) -> Path:
        """The directory for the trial's files, which is restored as of the last report."""
        self._is_step_valid = True
        return self.directory

    def report(self, metrics: Any) -> None:
        """Report one step.

        Args:
            metrics: A number, a tuple with a number for each objective, or a dictionary.

        Raises:
            TrialPruned: The trial is pruned.
            ValueError: `metrics` has no number for an objective. The trial fails.
        """
        if os.getpid() != self._pid:
            raise RuntimeError("trial.report cannot be called in a child process of the function")
        with self._lock:
            if not self._is_pruned:
                parsed_metrics = self._parse_report(metrics)
                self._validate_step()
                self._step += 1
                self._last_metrics, self.has_reported = parsed_metrics, True
                report = StepReport(self._step, parsed_metrics, self._is_prunable)
                self._is_pruned = self._send_report(report)
            if self._is_pruned:
                raise TrialPruned(f"trial {self.number} was pruned at step {self._step}")

    def build_exit(self, return_value: Any, error: BaseException | None) -> TrialExit:
        """Return the result of a function that returned `return_value` or raised `error`.

        Raises:
            BaseException: `error` or an `InvalidReportError`, if the trial has failed.
        """
        # A framework may wrap TrialPruned in its own exception, or swallow it.
        is_pruned = self._is_pruned or isinstance(error, TrialPruned)
        if failure := (error if error and not is_pruned else self._report_error):
            raise failure
        self._validate_step()
        metrics, step_count = self._last_metrics, self._step
        if is_pruned and not step_count:
            return TrialExit("pruned", {"reports": 0})
        if not is_pruned and (return_value is not None or not step_count):
            metrics, step_count = self._parse_report(return_value), max(step_count, 1)
        status = "pruned" if is_pruned else "ok"
        if not self._parser.has_objectives(metrics):
            status = "diverged"
        return TrialExit(status, metrics | {"reports": step_count})

    def __getstate__(self) -> dict[str, Any]:
        """Let a model that refers to the trial be pickled. The copy cannot report."""
        return vars(self) | {"_send_report": None, "_lock": None, "_pid": None}

    def _validate_step(self) -> None:
        """A function that has read neither `step` nor `folder` has started from the beginning."""
        if not self._is_step_valid:
            self._step, self._last_metrics = 0, {}
            self._is_step_valid = self._is_prunable = True

    def _parse_report(self, report: Any) -> Metrics:
        try:
            return self._parser.parse(report, self.directory, get_trial_path(self.number))
        except InvalidReportError as error:
            self._report_error = error  # fails the trial even if the function catches it
            raise
