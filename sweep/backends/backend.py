"""The interface between the tuner and whatever runs its trials."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweep.events import TrialEvent, TrialReported
from sweep.trial import Trial

Log = Callable[[str], None]  # prints one line for the user


@dataclass(frozen=True)
class TrialBatch:
    """Trials that were proposed together.

    Attributes:
        trials: All trials of the batch, so that a resumed batch is planned into the same packs.
        completed: The numbers of those that have a result already, and must not run again.
        known_shapes: The pack shapes of earlier rounds, which need no compilation.
        is_final: Whether these are the finalists' trials, which are never pruned.
        deadline: The monotonic time by which a trial must end, or be skipped.
        max_trial_seconds: The longest that a pack, or a trial of the search, may take.
        first_result_deadline: A later deadline, which may be used while the run has no result.
        last_reports: The journal's latest report of each unfinished trial, kept up to date.
    """

    trials: Sequence[Trial]
    completed: Collection[int] = ()
    known_shapes: Sequence[dict[str, Any]] = ()
    is_final: bool = False
    deadline: float = math.inf
    max_trial_seconds: float = math.inf
    first_result_deadline: float = -math.inf
    last_reports: Mapping[int, TrialReported] = field(default_factory=dict)


class Backend(ABC):
    """Runs trials on workers. Several batches may be in progress at once.

    Every submitted trial that is not in `TrialBatch.completed` ends in exactly one
    `TrialsCompleted` or `TrialsSkipped` event, shortly after its deadline at the latest.
    """

    hardware: dict[str, Any]  # stored as the run's `environment`

    @abstractmethod
    def get_capacity(self, round_size: int) -> int:
        """Return the number of trials to submit now, so that no worker is idle.

        A backend that trains in packs returns `round_size`, or 0 while it has enough work.
        """

    @abstractmethod
    def submit_batch(self, batch: TrialBatch) -> None:
        """Queue the batch and return at once. It may exceed the capacity."""

    @abstractmethod
    def poll_events(self, timeout: float) -> list[TrialEvent]:
        """Wait up to `timeout` seconds, and return the new events.

        The caller has written them to the journal by the time of its next call.

        Raises:
            RunError: If no worker has answered within `compute.wait`.
        """

    def estimate_seconds(self, trials: Sequence[Trial]) -> float:
        """Estimate the wall time of `trials` as one batch; NaN while unknown."""
        return math.nan

    def estimate_remaining_seconds(self) -> float:
        """Estimate the wall time until all submitted trials have ended; NaN while unknown."""
        return math.nan

    def get_status_note(self) -> str:
        """Return text for the progress line, such as the number of missing workers."""
        return ""
