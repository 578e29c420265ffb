"""A trial's learning curve, log and error, as `trial.js` takes them. Each is bounded in size."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep.report.plots.curves import plot_trial_curve
from sweep.reporting.analysis.curves import sample_points
from sweep.reporting.analysis.failures import group_failures
from sweep.reporting.analysis.searched import SearchedTrials
from sweep.reporting.formatting import get_column_label
from sweep.storage import files
from sweep.storage.run import Run
from sweep.storage.table import REPORT_COLUMNS

MAX_EMBEDDED_TRIALS = 300
_MAX_EMBEDDED_FAILURES = 100  # before the best trials; more follow if there is room
_TERMINAL_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f]")


@dataclass(frozen=True)
class DetailLimits:
    """The maximum size of one trial's details."""

    text_length: int  # bytes of the log, and characters of the error
    point_count: int
    metric_count: int


REPORT_LIMITS = DetailLimits(text_length=6_000, point_count=100, metric_count=4)
DASHBOARD_LIMITS = DetailLimits(text_length=100_000, point_count=1_000, metric_count=8)


def select_embedded_trials(searched: SearchedTrials) -> list[int]:
    """Return the trials whose details the report holds: finalists, failures, then the best."""
    run = searched.run
    # The first trial of every reason precedes the second of any.
    failures = sorted(
        (index, trial) for _, trials in group_failures(run) for index, trial in enumerate(trials)
    )
    ranked = run.trials.sort_values(run.metric.column, ascending=run.metric.sign > 0)
    is_candidate = searched.get_candidate_mask(ranked)
    trials = [
        *run.running,
        *ranked.loc[ranked["stage"] == "final", "trial"],
        *(trial for _, trial in failures[:_MAX_EMBEDDED_FAILURES]),
        *ranked.loc[is_candidate, "trial"],
        *ranked["trial"],
    ]
    return list(dict.fromkeys(trials))[:MAX_EMBEDDED_TRIALS]


def build_trial_details(
    run: Run, trials: Sequence[int], limits: DetailLimits
) -> dict[int, dict[str, Any]]:
    """Return each trial's `figure`, `error`, `log` and `logNote`, with None if absent."""
    is_function = run.task == "custom"
    reports = run.read_reports(trials) if is_function else run.curves
    step_column = "step" if is_function else "epoch"
    curves = dict(iter(reports.set_index(step_column).groupby("trial")))
    errors = run.trials.set_index("trial")["error"].dropna()
    return {
        trial: {
            "figure": _plot_reports(run, curves[trial], limits) if trial in curves else None,
            "error": _truncate_error(errors[trial], limits) if trial in errors else None,
            **_read_log(run, trial, limits),
        }
        for trial in trials
    }


def _plot_reports(run: Run, reports: pd.DataFrame, limits: DetailLimits) -> dict[str, Any] | None:
    names = [name for name in reports if name not in REPORT_COLUMNS]
    curves: dict[str, pd.Series] = {}
    for name in sorted(names, key=lambda name: name != run.metric.column):
        curve = pd.to_numeric(reports[name], errors="coerce").dropna()
        if len(curve) and len(curves) < limits.metric_count:
            curves[get_column_label(name, run.task)] = sample_points(curve, limits.point_count)
    if not curves:
        return None
    # A function's other metrics may have any scale, but a network's two losses share one.
    return plot_trial_curve(curves, str(reports.index.name), 1 if run.task == "custom" else 2)


def _truncate_error(error: str, limits: DetailLimits) -> str:
    """Keep both ends, since a traceback ends with its exception, and a message starts with it."""
    half_length = limits.text_length // 2
    if len(error) <= limits.text_length:
        return error
    return f"{error[:half_length]}\n[…]\n{error[-half_length:]}"


def _read_log(run: Run, trial: int, limits: DetailLimits) -> dict[str, str | None]:
    tail, size = run.read_log_tail(trial, limits.text_length)
    lines = _TERMINAL_CONTROL.sub("", tail.decode(errors="replace")).split("\n")
    # A progress bar overwrites its line after each carriage return.
    log = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    note = (
        f"The last {len(tail):,} of {size:,} bytes. The rest is in {files.get_trial_path(trial)}/."
    )
    return {"log": log or None, "logNote": note if size > len(tail) else None}
