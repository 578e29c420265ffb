"""Console progress: a bar on a terminal, or periodic lines in a log."""

import math
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from sweep.backends.backend import Backend
from sweep.events import TrialEvent, TrialsCompleted
from sweep.metrics.constraints import is_feasible
from sweep.metrics.metric import Metric
from sweep.reporting.formatting import get_column_label
from sweep.reporting.phrases import format_count
from sweep.storage.history import RunHistory
from sweep.tuning.time_budget import TimeBudget

_LINE_SECONDS = 15.0
_REFRESH_SECONDS = 0.1
_MIN_LINE_COUNT = 6  # in the log of a run with a time limit
_HOUR = 3600.0


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * _HOUR else f"{seconds / _HOUR:.1f} h"


def describe_hardware(hardware: Mapping[str, Any]) -> str:
    """Describe the workers, from `Backend.hardware`."""
    workers, name = hardware["workers"], hardware["hardware"]
    if hardware["device"] == "gpu":
        return f"Training with {hardware['backend']} on {format_count(workers, 'GPU')} ({name})."
    cores = format_count(workers * hardware["lanes"], "CPU core")
    return f"Training with {hardware['backend']} on {cores} ({name.removesuffix(' CPU')})."


class ProgressReporter:
    def __init__(self, metric: Metric, quiet: bool = False) -> None:
        self._label = metric.column
        self._metric, self._quiet = metric, quiet
        console = Console(stderr=True, quiet=quiet)
        self._is_interactive = console.is_terminal or console.is_jupyter
        columns = (BarColumn(bar_width=20), TextColumn("{task.description}", markup=False))
        self._bar = Bar(
            *columns,
            console=console,
            transient=True,
            disable=not self._is_interactive,
            auto_refresh=False,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._last_render_time = self._last_update_time = -math.inf
        self._best_loss, self._has_warned = math.inf, False
        self._seconds_per_trial, self._estimated_trial_count = math.nan, 0  # as of that count

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        if self._is_interactive:
            self._bar.stop()

    def set_metric_label(self, task: str) -> None:
        """Set the label for `task`: a regression's loss is shown as RMSE."""
        self._label = get_column_label(self._metric.column, task)

    def log(self, line: str) -> None:
        if not self._quiet:
            print(line, flush=True)

    def start_search(self, history: RunHistory, backend: Backend, time_budget: TimeBudget) -> None:
        self._history, self._backend = history, backend
        self._start_time, self._deadline = (
            time.monotonic(),
            time_budget.start_time + time_budget.limit_seconds,
        )
        self._line_seconds = min(_LINE_SECONDS, time_budget.limit_seconds / _MIN_LINE_COUNT)
        self._update_best(history.results.values())

    def handle_events(self, events: Sequence[TrialEvent], pending_count: int) -> None:
        """Record `events`, and redraw if the refresh interval has elapsed."""
        for event in events:
            if isinstance(event, TrialsCompleted):
                self._update_best(result.journal_record for result in event.results)
        now = time.monotonic()
        if now - self._last_update_time < _REFRESH_SECONDS or not self._history.rounds:
            return
        self._last_update_time = now
        text, later_count = self._describe_counts(pending_count)
        remaining = self._backend.estimate_remaining_seconds()
        if (
            pending_count
            and math.isfinite(remaining)
            and self._estimated_trial_count < self._history.next_trial
        ):
            # Later trials are not known yet, so they are taken to cost what the latest do.
            self._seconds_per_trial = remaining / pending_count
            self._estimated_trial_count = self._history.next_trial
        remaining += later_count * self._seconds_per_trial
        remaining = max(min(remaining, self._deadline - now), 0)
        if remaining > _HOUR and not self._has_warned:
            self._has_warned = True
            self.log(
                f"This run will take about {format_duration(remaining)}. To shorten it, set "
                "time_limit=30m or search=zoom, or lower trials, epochs or space.units.high."
            )
        if self._is_interactive or now - self._last_render_time >= self._line_seconds:
            self._last_render_time = now
            self._render_status(text, now - self._start_time, remaining)

    def _update_best(self, records: Iterable[Mapping[str, Any]]) -> None:
        records = (record for record in records if is_feasible(record, self._history.constraints))
        # NaN never compares as lower.
        self._best_loss = min([self._best_loss, *map(self._metric.compute_loss, records)])

    def _describe_counts(self, pending_count: int) -> tuple[str, int]:
        """Describe the phase in progress, and count the trials that have yet to be proposed."""
        history, round_ = self._history, self._history.rounds[-1]
        if not round_.is_search:
            total = len(round_.trials)
            return f"{round_.stage} {total - pending_count}/{total} trials", 0
        completed, planned = history.result_counts, history.planned_counts
        total = max(planned[round_.phase], completed[round_.phase] + pending_count)
        remaining_count = history.planned_count - sum(completed[phase] for phase in planned)
        text = f"{round_.stage} {completed[round_.phase]}/{total} trials"
        if history.goal.get("open_ended"):
            text = f"{round_.stage} {format_count(completed[round_.phase], 'trial')}"
        elif (after := remaining_count - (total - completed[round_.phase])) > 0:
            text += f" (then {after:,} more)"
        return text, max(remaining_count - pending_count, 0)

    def _render_status(self, counts: str, elapsed: float, remaining: float) -> None:
        parts = [counts]
        if math.isfinite(self._best_loss):
            parts.append(f"best {self._label} {self._metric.sign * self._best_loss:.4g}")
        parts += [f"about {format_duration(remaining)} left"] if math.isfinite(remaining) else []
        text = ", ".join(filter(None, [*parts, self._backend.get_status_note()]))
        if self._is_interactive:
            total = elapsed + remaining if math.isfinite(remaining) else None
            self._bar.update(
                self._task, description=text, completed=elapsed, total=total, refresh=True
            )
        elif not self._quiet:
            print(text, file=sys.stderr, flush=True)
