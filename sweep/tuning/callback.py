"""The hooks of the tuner's loop."""

from collections.abc import Sequence

from sweep.events import TrialEvent
from sweep.storage.history import Row
from sweep.trial import TrialResult
from sweep.tuning.phases import Phase


class TunerCallback:
    """What the tuner's caller does during a search. By default, nothing."""

    def store_result(self, result: TrialResult) -> Row:
        """Store anything of a result that the journal does not hold, and return its record."""
        return result.journal_record

    def on_poll(self, events: Sequence[TrialEvent], pending_count: int) -> None:
        """Called after each poll of the backend, once its events are in the journal."""

    def on_batch_end(self) -> None:
        """Called when all trials that were submitted together have ended."""

    def on_observations_rejected(self, phase: Phase) -> None:
        """Called if the phase's searcher cannot be told the trials that have ended already."""
