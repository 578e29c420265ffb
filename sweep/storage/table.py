"""Trials as the table of `trials.parquet`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from sweep.config.space import find_ambiguous_choices
from sweep.events import TrialReported
from sweep.metrics.metric import RENAMED_PREFIX
from sweep.storage.history import Row
from sweep.trial import LEADING_COLUMNS, METRIC_COLUMNS

REPORT_COLUMNS = {"trial": "int64", "step": "int64", "elapsed_seconds": "float64"}
_TYPES = {
    **dict.fromkeys(("trial", "round", "seed"), "int64"),
    **dict.fromkeys(("stage", "status", "error"), "str"),
    **dict.fromkeys(METRIC_COLUMNS, "float64"),
}


def build_trials_table(
    rows: Sequence[Row], hyperparameters: Mapping[str, Any], metric: str
) -> pd.DataFrame:
    known = (*LEADING_COLUMNS, *hyperparameters, "parameters", *METRIC_COLUMNS, metric)
    reported = sorted(
        {name for row in rows for name in row} - {*known, "error", "curve", "networks", "files_in"}
    )
    columns = list(dict.fromkeys((*known, *reported, "error")))
    table = pd.DataFrame(rows, columns=columns).astype({**_TYPES, metric: "float64"})
    for name in find_ambiguous_choices(hyperparameters):
        table[name] = pd.Series([row.get(name) for row in rows], dtype=object)
    return table.assign(parameters=pd.to_numeric(table["parameters"]))


def to_parquet_bytes(table: pd.DataFrame) -> bytes:
    # A Parquet column has one type, but a choice may be among numbers, strings and lists.
    mixed = [
        name
        for name, column in table.items()
        if column.dtype == object and pd.api.types.infer_dtype(column) != "boolean"
    ]
    return table.astype(dict.fromkeys(mixed, "str")).to_parquet(index=False)


def build_curves_table(rows: Sequence[Row]) -> pd.DataFrame:
    points = [(row["trial"], *point) for row in rows for point in row.get("curve", ())]
    return pd.DataFrame(points, columns=["trial", "epoch", "train_loss", "val_loss"])


def build_reports_table(reports: Iterable[TrialReported]) -> pd.DataFrame:
    """Return the reports by trial and step, without those that a restart has replaced."""
    rows_by_trial: dict[int, list[Row]] = {}
    for report in reports:
        rows = rows_by_trial.setdefault(report.trial, [])
        row = {name: getattr(report, name) for name in REPORT_COLUMNS}
        # A metric with one of these names gets the prefix that it would get in the trials' table.
        row |= {RENAMED_PREFIX + k if k in row else k: v for k, v in report.metrics.items()}
        rows[report.step - 1 :] = [row]
    rows = [row for trial in sorted(rows_by_trial) for row in rows_by_trial[trial]]
    return pd.DataFrame(rows, columns=None if rows else list(REPORT_COLUMNS)).astype(REPORT_COLUMNS)
