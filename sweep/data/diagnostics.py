"""Warn about properties of the data that make the scores misleading."""

import numpy as np
import pandas as pd

from sweep.data.columns.column import Column, to_comparable
from sweep.data.columns.target import Target
from sweep.data.read.text import format_values
from sweep.data.split.partition import Partition
from sweep.data.split.strategy import RowSplit
from sweep.reporting.phrases import format_list

_MAX_ROWS = 20_000
_MIN_ROWS = 20
# The largest disagreement between adjacent targets, relative to chance, that implies leakage.
_MAX_DISAGREEMENT = {"binary": 0.08, "multiclass": 0.05, "regression": 0.02}
_MIN_CLASS_ROWS = 5


def check_target_leakage(columns: list[Column], target: Target, split: RowSplit) -> list[str]:
    """Warn about each column that, used as a sort key, makes equal targets adjacent."""
    rows = np.random.RandomState(0).permutation(split.partition.train)[:_MAX_ROWS]
    # Copies have equal targets in any order, so only one of each is kept.
    single = rows[~pd.Series(split.duplicates[rows]).duplicated().to_numpy()]
    rows = single if len(single) >= _MIN_ROWS else rows
    y = target.values[rows]
    if len(rows) < _MIN_ROWS or y.min() == y.max():
        return []
    if target.task == "regression":
        y = pd.Series(y).rank().to_numpy()
    orders = (np.argsort(to_comparable(column.values)[rows], kind="stable") for column in columns)
    ratios = np.array([_compute_disagreement(y[order], target.task) for order in orders])
    names = [columns[n].spec.name for n in np.flatnonzero(ratios < _MAX_DISAGREEMENT[target.task])]
    if not names:
        return []
    return [
        f"{'Each of ' * (len(names) > 1)}{format_values(names, 5)} alone determines the target. "
        f"If it is unknown at prediction time, that is a leak: set dataset.ignore=[{names[0]!r}]."
    ]


def _compute_disagreement(y: np.ndarray, task: str) -> float:
    steps = np.diff(y)
    if task == "regression":
        return float(np.mean(steps**2) / (2 * y.var()))
    fractions = np.unique_counts(y).counts / len(y)
    unavoidable = len(fractions) - 1
    return float((np.count_nonzero(steps) - unavoidable) / (len(y) * (1 - fractions @ fractions)))


def check_rare_classes(target: Target, partition: Partition) -> list[str]:
    if not target.classes:
        return []
    counts = np.bincount(target.values[partition.train].astype(int), minlength=len(target.classes))
    indices = np.flatnonzero(counts < _MIN_CLASS_ROWS)
    rare = format_list([f"{target.classes[index]!r} ({counts[index]})" for index in indices], 8)
    return [f"Classes with fewer than {_MIN_CLASS_ROWS} training rows: {rare}."] if rare else []
