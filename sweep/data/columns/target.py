"""Parse the target column: its task, its classes and its values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data import limits
from sweep.data.columns.column import Column
from sweep.data.columns.labels import describe_merges
from sweep.data.columns.parser import MAX_CLASS_LIKE_VALUES, MAX_EXACT_INTEGER, ColumnParser
from sweep.data.read.table import RawColumn
from sweep.data.read.text import factorize, format_values, is_in, normalize_text, strip_text
from sweep.data.settings import DatasetSettings
from sweep.errors import InputError
from sweep.reporting.phrases import format_count


@dataclass(frozen=True)
class Target:
    name: str
    task: str
    values: np.ndarray  # Class indices, or numbers in the target's units; NaN for missing.
    classes: tuple[str, ...] = ()
    labels: Any = None  # The classes as a Series, if the table declares their type.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def read_target(parser: ColumnParser, dataset: DatasetSettings) -> Target:
    """Parse the target. By default, more than two different numbers mean regression."""
    raw, task, rows = parser.raw, dataset.task, np.ones(len(parser.raw.table), bool)
    is_classification = task != "regression" and bool(task or raw.is_categorical)
    try:
        numbers = parser.as_numbers(rows, strict=task == "regression")
    except InputError:  # Classes such as $5 and €5 need not be valid numbers.
        if not is_classification:
            raise
        numbers = None
    count = pd.Series(numbers.values).nunique() if numbers else 0
    if numbers and not is_classification and (task or count > 2):
        if not task and parser.has_collisions(numbers.values):
            raise InputError(
                f"the target {raw.name!r} has different cells that are equal as float64, as 3.1 "
                "and 3.10 are; set dataset.task=multiclass or dataset.task=regression"
            )
        reason = "which is not a number, in the target; fix it, or set dataset.task=multiclass"
        if numbers.spec.strays:
            raw.reject(is_in(normalize_text(raw.cells), numbers.spec.strays), reason)
        if count < 2:
            raise InputError(f"the target {raw.name!r} has only one value; two are needed")
        is_missing = np.isnan(numbers.values) & (not task and count <= MAX_CLASS_LIKE_VALUES)
        warnings = _warn_missing(
            raw, is_missing, "dataset.task=multiclass with dataset.labels=exact"
        )
        return Target(raw.name, "regression", numbers.values, warnings=warnings)
    labels = parser.as_labels(rows)
    if numbers and _are_numeric_classes(raw, numbers, labels, dataset):
        target = _build_classes(raw, task, numbers.values)
    else:
        ranks = np.append(pc.rank(labels.keys).to_numpy(), np.nan)
        target = _build_classes(raw, task, ranks[labels.values])
    if dataset.labels:
        return target
    codes = np.nan_to_num(target.values, nan=-1).astype(int)
    warnings = labels.warnings + _warn_missing(raw, codes < 0, "dataset.labels=exact")
    if "none" in labels.keys.to_pylist() and numbers and not numbers.spec.strays and not task:
        warnings += (f"'None' is a class of {raw.name!r}; dataset.labels=merged leaves it out.",)
    notes = describe_merges(raw.name, parser.spellings(), codes, codes >= 0)
    return replace(target, notes=notes, warnings=warnings)


def _are_numeric_classes(
    raw: RawColumn, numbers: Column, labels: Column, dataset: DatasetSettings
) -> bool:
    """Return False if parsing as numbers would merge labels, or drop one such as "None"."""
    is_number = ~np.isnan(numbers.values)
    is_lossy = len(pd.unique(numbers.values[is_number])) < len(pd.unique(labels.values[is_number]))
    if numbers.spec.strays or dataset.labels == "merged":
        return not numbers.spec.strays and not (
            is_lossy and np.nanmax(abs(numbers.values)) >= MAX_EXACT_INTEGER
        )
    dropped = labels.keys.take(np.unique(labels.values[~is_number & (labels.values >= 0)]))
    if dataset.labels or raw.is_categorical or dataset.task == "multiclass":
        return not is_lossy and not len(dropped)
    return not is_lossy and (dataset.task == "binary" or "none" not in dropped.to_pylist())


def _warn_missing(raw: RawColumn, rows: np.ndarray, setting: str) -> tuple[str, ...]:
    markers = strip_text(cells := raw.cells.filter(rows))
    markers = markers.filter(pc.not_equal(markers, ""))
    if not len(markers) or not pa.types.is_string(cells.type):
        return ()
    return (
        f"The target {raw.name!r} has {format_values(markers.unique().to_pylist(), 4)} in "
        f"{format_count(len(markers), 'row')}, which is taken as missing; "
        f"{setting} makes it a class.",
    )


def _build_classes(raw: RawColumn, task: str | None, ranks: np.ndarray) -> Target:
    """Make a class of the rows of each rank, and name it by its most frequent spelling."""
    codes, unique = pd.factorize(ranks, sort=True)
    name, cells, count, filled = raw.name, raw.cells, len(unique), codes >= 0
    if not count:
        raise InputError(f"the target {name!r} is empty")
    if count > limits.CLASSES or count > max(limits.MIN_ROWS_WITH_TEST, filled.sum()) / 2:
        raise InputError(
            f"the target {name!r} has {count:,} different values in {filled.sum():,} rows: too "
            f"many for classes (at most {limits.CLASSES:,}, and one for every two rows)"
        )
    spellings = pd.Series(factorize(strip_text(cells))[0])[filled]
    examples = spellings.map(spellings.value_counts()).groupby(codes[filled]).idxmax().to_numpy()
    classes = tuple(strip_text(cells.take(examples)).to_pylist())
    if count == 1:
        raise InputError(
            f"the target {name!r} has only one class, {classes[0]!r}; two are needed"
            + "; dataset.labels=exact keeps every spelling distinct" * (len(cells.unique()) > 1)
        )
    if task == "binary" and count > 2:
        values = format_values(classes, 6)
        raise InputError(
            f"dataset.task=binary needs two classes, but {name!r} has {count}: {values}"
        )
    get_values, rows = raw.table.get_typed_values, np.flatnonzero(raw.table.kept)[examples]
    labels = get_values(raw.position, rows) if get_values else None
    task = task or ("binary" if count == 2 else "multiclass")
    return Target(name, task, np.where(filled, codes, np.nan), classes, labels)
