"""The application's Hydra launcher as a backend of the tuner."""

import logging
import math
import reprlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from hydra._internal.core_plugins.basic_launcher import BasicLauncher
from hydra.core.utils import JobReturn
from hydra.errors import HydraException
from hydra.plugins.sweeper import Sweeper

from hydra_plugins.zoomsweep_sweeper._overrides import Overrides
from sweep.backends.backend import Backend, TrialBatch
from sweep.errors import InputError
from sweep.events import TrialEvent, TrialsCompleted
from sweep.metrics.metric import Metric
from sweep.trial import Trial, TrialResult, build_failed_result

logger = logging.getLogger(__name__)


class LauncherBackend(Backend):
    """A trial's number is its job's. Each poll is one call of the launcher, which blocks."""

    def __init__(
        self, sweeper: Sweeper, overrides: Overrides, objectives: Sequence[Metric]
    ) -> None:
        self._sweeper, self._overrides, self._objectives = sweeper, overrides, objectives
        self._trials: list[Trial] = []
        self._is_sequential = isinstance(sweeper.launcher, BasicLauncher)
        self._needs_validation = True
        self.hardware = {}

    def get_capacity(self, round_size: int) -> int:
        return 0 if self._trials else round_size

    def submit_batch(self, batch: TrialBatch) -> None:
        self._trials = [trial for trial in batch.trials if trial.number not in batch.completed]

    def poll_events(self, timeout: float) -> list[TrialEvent]:
        assert self._sweeper.launcher
        job_overrides = [self._overrides.build_job_overrides(t.config) for t in self._trials]
        # With one job for each call, an interruption loses no finished job.
        count = 1 if self._is_sequential else len(self._trials)
        trials, self._trials = self._trials[:count], self._trials[count:]
        try:
            if self._needs_validation:
                self._sweeper.validate_batch_is_legal(job_overrides)
            # Validation composes each job a second time, which is most of a sweep's overhead.
            self._needs_validation = not self._is_sequential
            jobs = self._sweeper.launcher.launch(job_overrides[:count], trials[0].number)
        except HydraException as error:
            raise InputError(str(error)) from error
        pairs = zip(trials, jobs, strict=True)
        return [TrialsCompleted([self._parse_job(trial.number, job) for trial, job in pairs])]

    def _parse_job(self, number: int, job: JobReturn) -> TrialResult:
        try:
            returned = job.return_value
        except Exception as error:
            logger.warning("Job %d failed:", number, exc_info=error)
            return build_failed_result(number, f"{type(error).__name__}: {error}")
        with suppress(TypeError, ValueError):
            values = np.ravel(returned)
            metrics = {m.column: float(v) for m, v in zip(self._objectives, values, strict=True)}
            if all(map(math.isfinite, metrics.values())):
                return TrialResult(number, "ok", metrics)
        reason = (
            "the application must return a finite number for each entry of hydra.sweeper.mode, "
            f"not {reprlib.repr(returned)}"
        )
        logger.warning("Job %d failed: %s", number, reason)
        return build_failed_result(number, reason)
