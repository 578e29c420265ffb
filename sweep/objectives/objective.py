"""The interface between the pipeline and the model or function that a run tunes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from surrogate.pruning import AshaPruner
from sweep.backends.backend import Backend, Log
from sweep.config.run_config import RunConfig
from sweep.storage import files
from sweep.storage.history import Row, RunHistory
from sweep.trial import TrialResult
from sweep.tuning.finalists import Candidate
from sweep.tuning.time_budget import TimeBudget


class Objective(ABC):
    task: str
    data_hash: str | None = None
    code_hashes: dict[str, Any] | None = (
        None  # hashes of a user's function, its helpers and arguments
    )
    pruner: AshaPruner | None = None
    max_initial_failures = 5  # the run stops if its first trials, this many, all fail
    split_format: int = 3  # the version of the split rules; a warm start inherits it
    intro_lines: Sequence[str] = ()  # printed before training
    output_files: tuple[str, ...] = (files.TRIALS, files.SUMMARY)  # of a finished run

    @abstractmethod
    def open_backend(
        self, log: Log, on_startup: Callable[[], None]
    ) -> AbstractContextManager[Backend]:
        """Start Ray and the workers. Call `on_startup` before waiting for any worker."""

    @abstractmethod
    def export_winner(
        self, winner: Candidate, history: RunHistory, time_budget: TimeBudget
    ) -> dict[str, Any]:
        """With the backend open, write the model's files and return sections of the summary."""

    def open_directory(self, directory: Path, earlier: Sequence[Row]) -> None:
        """Called once the run directory is locked. `earlier` are the warm start's trials."""
        self._directory = directory

    def check_remaining_time(self, time_budget: TimeBudget) -> None:  # noqa: B027
        """Before Ray starts, raise InputError if the time limit cannot allow one trial."""

    def choose_sizes(self, time_budget: TimeBudget) -> dict[str, Any]:
        """With the backend open, return the values of the `auto` entries for `time_budget`."""
        return {}

    def adjust_time_budget(self, time_budget: TimeBudget, run_config: RunConfig) -> TimeBudget:
        """Return `time_budget` with the time for `export_winner` reserved."""
        return time_budget

    def store_result(self, result: TrialResult) -> Row:
        """Store the parts of `result` that the journal omits, and return its journal record."""
        return result.journal_record

    def on_results(self, history: RunHistory, time_budget: TimeBudget) -> None:  # noqa: B027
        """Called between rounds, and in an asynchronous search whenever trials have completed."""

    def describe_stopped_run(self, trial_count: int) -> list[str]:
        """Return notes for the user about a run that stopped after `trial_count` trials."""
        return []
