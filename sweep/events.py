"""The events that a backend reports about its trials."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweep.trial import TrialResult


@dataclass(frozen=True)
class TrialStarted:
    """A function's trial has started, or restarted, on a worker."""

    trial: int


@dataclass(frozen=True)
class TrialReported:
    """A function's trial has reported one step. It replaces any reports from that step on."""

    trial: int
    step: int  # from 1
    elapsed_seconds: float  # the trial's running time, over all its attempts
    metrics: dict[str, Any]  # by column name
    checkpoint: str | None = None  # the name of the checkpoint that has its files as of this step


@dataclass(frozen=True)
class WorkerSpan:
    """The process that ran a pack or a trial's last attempt, and the Unix times on its node."""

    pid: int
    start: float
    end: float


def end_worker_span(start_time: float) -> WorkerSpan:
    """Return this process's span from `start_time`, a `time.monotonic` value, until now."""
    end = time.time()
    return WorkerSpan(os.getpid(), round(end - (time.monotonic() - start_time), 3), round(end, 3))


@dataclass(frozen=True)
class TrialsCompleted:
    """One function's trial, or the trials of one pack, have ended with a result."""

    results: Sequence[TrialResult]
    shape: dict[str, Any] | None = None  # of the pack
    node: str = ""
    span: WorkerSpan | None = None


@dataclass(frozen=True)
class TrialsSkipped:
    """These trials could not finish by their deadline, and have no result."""

    trials: Sequence[int]


TrialEvent = TrialStarted | TrialReported | TrialsCompleted | TrialsSkipped
