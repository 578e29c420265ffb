"""Find rows with identical features, and distinguish copied records from chance duplicates."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweep.data import limits
from sweep.data.columns.column import Column, to_comparable
from sweep.data.columns.target import Target

_MIN_CHANCE_FRACTION = 0.8  # Duplicates are due to chance if shuffling gives this fraction of them.
_MIN_DUPLICATE_FRACTION = 0.05  # Fewer duplicates can stay together at no cost.
_MIN_ROWS_PER_LEVEL = 10
_MAX_NUMBER_LEVELS = 50
_MAX_KEY_COLUMNS = 5
_SAMPLE_ROWS = 20_000


def find_duplicates(columns: Iterator[np.ndarray]) -> np.ndarray:
    """Return an ID for each row, in order of appearance. Identical rows have the same ID."""
    ids = pd.factorize(next(columns))[0]
    for values in columns:
        shared = np.flatnonzero(np.bincount(ids)[ids] > 1)
        if not len(shared):
            break
        codes, unique = pd.factorize(values[shared])
        ids[shared] = ids.max() + 1 + pd.factorize(ids[shared] * len(unique) + codes)[0]
        ids = pd.factorize(ids)[0]
    return ids


def is_lookup_table(columns: list[Column], rows: np.ndarray) -> bool:
    """Return whether the features allow too few different rows for a split by record."""
    counts = (len(pd.unique(column.values[rows])) for column in columns[: limits.MIN_ROWS])
    return math.prod(counts) < limits.MIN_ROWS_WITH_TEST


def find_copies(duplicates: np.ndarray, target: Target, rows: np.ndarray) -> np.ndarray | None:
    """Return group IDs if the target shows that whole records among `rows` are copies."""
    records = find_duplicates(iter((duplicates, to_comparable(target.values))))
    y = to_comparable(target.values[rows])
    shuffled = find_duplicates(iter((duplicates[rows], np.random.RandomState(0).permutation(y))))
    counts = np.unique_counts(records[rows]).counts
    # A continuous target identifies each record.
    is_continuous = len(pd.unique(y)) >= _MIN_CHANCE_FRACTION * len(counts)
    exceeds_chance = len(y) - shuffled.max() - 1 < _MIN_CHANCE_FRACTION * (len(y) - len(counts))
    if target.task == "regression" and is_continuous and exceeds_chance:
        return records
    # Copies agree on the target far more often than chance, or all have a common multiplicity.
    feature_count = len(pd.unique(duplicates[rows]))
    conflicts, expected = len(counts) - feature_count, shuffled.max() + 1 - feature_count
    is_copied = conflicts < (1 - _MIN_CHANCE_FRACTION) * expected or np.gcd.reduce(counts) > 1
    return duplicates if is_copied else None


def are_chance_duplicates(columns: list[Column], duplicates: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether nearly as many of `rows` have a duplicate when each column is shuffled."""
    duplicates = pd.factorize(duplicates[rows])[0]
    if _count_repeated(duplicates) <= _MIN_DUPLICATE_FRACTION * len(rows):
        return False
    columns = _find_independent_columns(columns, rows)
    for values in (
        _get_unique(column.values[rows]) for column in columns if not column.is_category
    ):
        has_levels = len(values) <= min(_MAX_NUMBER_LEVELS, len(rows) / _MIN_ROWS_PER_LEVEL)
        is_unique = len(values) >= _MIN_CHANCE_FRACTION * (duplicates.max() + 1)
        if is_unique and not (has_levels or _is_count(values)):
            return False  # Only a copy repeats a continuous measurement.
    random = np.random.RandomState(0)
    shuffled = find_duplicates(to_comparable(c.values)[random.permutation(rows)] for c in columns)
    return _count_repeated(shuffled) >= _MIN_CHANCE_FRACTION * _count_repeated(duplicates)


def _count_repeated(ids: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(ids)[ids] > 1))


def _find_independent_columns(columns: list[Column], rows: np.ndarray) -> list[Column]:
    """Drop the columns that a category determines, as a shop determines its town."""
    sample = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
    codes = [pd.factorize(to_comparable(column.values)[sample])[0] for column in columns]
    keys = [
        index
        for index, column in enumerate(columns)
        if len(sample) >= _MIN_ROWS_PER_LEVEL * (codes[index].max() + 1)
        and (column.is_category or _is_count(_get_unique(column.values[sample])))
    ]
    kept = list(range(len(columns)))
    for key in sorted(keys, key=lambda index: -codes[index].max())[:_MAX_KEY_COLUMNS]:
        first = np.unique(codes[key], return_index=True)[1][codes[key]]
        kept = [
            n for n in kept if n == key or key not in kept or (codes[n][first] != codes[n]).any()
        ]
    return [columns[index] for index in kept]


def _get_unique(values: np.ndarray) -> np.ndarray:
    return pd.unique(values[~np.isnan(values)])


def _is_count(values: np.ndarray) -> bool:
    """Return whether unique `values` are integers with few gaps, such as ages or shop numbers."""
    return bool(len(values) and not (values % 1).any() and np.ptp(values) < 2 * len(values))
