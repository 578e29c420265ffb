"""The table of all trials, as `table.js` takes it."""

from typing import Any

import numpy as np
import pandas as pd

from surrogate.space.axis import is_same_value
from surrogate.space.space import Config
from sweep.report.payload import Float64Array
from sweep.report.plots.style import truncate_middle
from sweep.reporting.analysis.searched import SearchedTrials, get_nested
from sweep.reporting.analysis.timeline import build_spans_table
from sweep.reporting.answer import get_error_summary
from sweep.reporting.formatting import MISSING, format_hyperparameter, get_column_label
from sweep.storage.run import Run
from sweep.trial import LEADING_COLUMNS

_BOOKKEEPING_COLUMNS = ("status", "stage", "round", "seed", "error")
_MAX_TEXT_LENGTH = 300


def build_trial_table(searched: SearchedTrials) -> dict[str, Any]:
    """Return the table's data, with the running trials and without empty columns."""
    run = searched.run
    trials, configs = _append_running_trials(searched)
    trials["error"] = trials["error"].map(get_error_summary, na_action="ignore")
    first_result = run.trials.columns.get_loc("parameters")
    hyperparameters = run.trials.columns[len(LEADING_COLUMNS) : first_result]
    results = list(run.trials.columns[first_result:].drop("error"))
    constants = [
        name
        for name in hyperparameters
        if name not in run.space.names and len(trials) and trials[name].notna().all()
    ]
    # The score comes first, so that a narrow screen shows it.
    names = ["trial", run.metric.column, *hyperparameters.drop(constants), *results]
    names += _BOOKKEEPING_COLUMNS
    cells = {name: _serialize_column(trials[name]) for name in names if trials[name].notna().any()}
    cells |= _format_choice_columns(run, configs)
    columns: list[dict[str, Any]] = [
        {
            "name": get_column_label(name, run.task),
            "values": cells[name],
            "isResult": name in results,
            "isHyperparameter": name in hyperparameters,
        }
        for name in dict.fromkeys(names)
        if name in cells
    ]
    roles = _compute_roles(searched, trials, configs)
    # table.js fills this column from `roles`.
    columns[2:2] = [{"name": "role", "values": None}] * any(roles)
    error_index = len(columns) - ("error" in cells)
    columns[error_index:error_index] = _build_span_columns(run, trials["trial"])
    return {
        "columns": columns,
        "constants": [[name, _format_choice(trials[name].iloc[0])] for name in constants],
        "roles": roles,
        "isDemoted": trials["status"].isin(["ok", "pruned"]).to_numpy()
        & ~searched.get_candidate_mask(trials),
        "sort": {"name": searched.metric.label, "sign": run.metric.sign},
        "missing": MISSING,
    }


def describe_table(searched: SearchedTrials) -> str:
    """Return how to use the table."""
    hint = "Click a heading to sort by it, or a trial's number for its details."
    if searched.pruned.any():
        hint += " Pruned trials show their last report in gray, and are sorted after the others."
    if searched.infeasible.any():
        hint += " Infeasible trials are gray, and are sorted after the feasible ones."
    return hint


def _append_running_trials(searched: SearchedTrials) -> tuple[pd.DataFrame, list[Config]]:
    run = searched.run
    rows = [{**config, "trial": n, "status": "running"} for n, (config, _) in run.running.items()]
    trials = pd.concat([run.trials, pd.DataFrame(rows)], ignore_index=True)
    return trials, [*searched.run_configs, *(config for config, _ in run.running.values())]


def _build_span_columns(run: Run, trials: pd.Series) -> list[dict[str, Any]]:
    if not run.spans:
        return []
    spans = build_spans_table(run).explode("trials").set_index("trials")
    spans = spans[~spans.index.duplicated(keep="last")].reindex(trials)
    durations = (spans["end"] - spans["start"]).round(3)
    name = "seconds" if run.task == "custom" else "seconds (pack)"
    return [
        {"name": name, "values": _serialize_column(durations)},
        {"name": "worker", "values": _serialize_column(spans["worker"])},
    ]


def _compute_roles(
    searched: SearchedTrials, trials: pd.DataFrame, configs: list[Config]
) -> np.ndarray:
    """Return each trial's role. Every completed trial of the winner's configuration is marked."""
    winner = searched.winner
    ensemble = get_nested(searched.run.summary, "ensemble", "members") or ()
    members = {member["trial"] for member in ensemble if not member.get("earlier")}
    roles = []
    for trial, status, config in zip(trials["trial"], trials["status"], configs, strict=True):
        is_winner = status == "ok" and is_same_value(config, winner)
        trial_roles = [searched.anchor_name] if is_winner else []
        roles.append(", ".join(trial_roles + ["in the ensemble"] * (trial in members)) or None)
    return np.array(roles, object)


def _format_choice_columns(run: Run, configs: list[Config]) -> dict[str, np.ndarray]:
    """Format unordered choices from the configurations, where null differs from inactive."""
    return {
        axis.name: np.array(
            [_format_choice(c[axis.name]) if axis.name in c else None for c in configs], object
        )
        for axis in run.space.axes
        if not axis.is_ordered
    }


def _format_choice(value: Any) -> str:
    return format_hyperparameter(value, 15)


def _serialize_column(column: pd.Series) -> Float64Array | np.ndarray:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return Float64Array(column.to_numpy(float, na_value=np.nan))
    cells = zip(column, column.notna(), strict=True)
    return np.array(
        [
            truncate_middle(str(cell), _MAX_TEXT_LENGTH) if is_set else None
            for cell, is_set in cells
        ],
        object,
    )
