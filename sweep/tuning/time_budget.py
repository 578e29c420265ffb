"""How a time limit is divided between the search, the finalists and the report."""

import math
import time
from dataclasses import dataclass

_SEARCH_FRACTION = 0.72
# Five seeds and the exported model must fit in what the search leaves.
_MAX_REPEATED_TRIAL_FRACTION = 0.05
_MAX_TRIAL_FRACTION = 0.4
# To export a model, stop Ray and write the report: about 3 s, with a margin.
_CLOSING_SECONDS = 5.0


@dataclass(frozen=True)
class TimeBudget:
    """A run's deadlines on the monotonic clock; all are infinite without a limit.

    Attributes:
        start_time: The time from which the limit counts.
        limit_seconds: The time limit in seconds.
        has_finalists: Whether finalists are trained after the search.
        retrains_winner: Whether the winner is retrained for export; ensemble members are not.
        export_seconds: The CPU seconds to write the model and to score it on the test rows.
        slowdown: Wall time divided by CPU time, which exceeds 1 on a loaded machine.
    """

    start_time: float
    limit_seconds: float = math.inf
    has_finalists: bool = True
    retrains_winner: bool = True
    export_seconds: float = 0.0
    slowdown: float = 1.0

    def compute_training_deadline(self, trial_count: int) -> float:
        """Return the end of all training, in a run that will report on `trial_count` trials."""
        training_fraction = 1 - _MAX_REPEATED_TRIAL_FRACTION * self.retrains_winner
        reporting_seconds = min(trial_count / 100, 30, self.limit_seconds / 10)
        closing_seconds = self._closing_seconds + reporting_seconds * self.slowdown
        return self.start_time + self.limit_seconds * training_fraction - closing_seconds

    def compute_phase_deadline(self, fraction: float, trial_count: int) -> float:
        """Return the deadline of a phase that gets `fraction` of the search's remaining time."""
        if math.isinf(self.limit_seconds):
            return math.inf
        now, end = time.monotonic(), self.compute_training_deadline(trial_count)
        remaining = max(end - now, 0)
        reserved = (1 - _SEARCH_FRACTION) * max(end - self.start_time, 0) * self.has_finalists
        return now + fraction * max(remaining - reserved, remaining / 2)

    @property
    def first_result_deadline(self) -> float:
        """The deadline while a run has no result. A run of one trial closes in half the time."""
        return self.start_time + self.limit_seconds - self._closing_seconds / 2

    @property
    def max_trial_seconds(self) -> float:
        is_repeated = self.retrains_winner or self.has_finalists
        return self.limit_seconds * (
            _MAX_REPEATED_TRIAL_FRACTION if is_repeated else _MAX_TRIAL_FRACTION
        )

    def compute_required_limit(self, trial_seconds: float) -> float:
        """Return a limit, with a margin, under which a first trial could start now and finish."""
        training_seconds = trial_seconds * (1 + self.retrains_winner)
        return 1.2 * (time.monotonic() - self.start_time + training_seconds + self._closing_seconds)

    @property
    def _closing_seconds(self) -> float:
        return (_CLOSING_SECONDS + self.export_seconds) * self.slowdown
