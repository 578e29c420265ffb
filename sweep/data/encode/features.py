"""Fit a rule for each column on the training rows, and apply the rules to any rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep.data.columns.column import Column
from sweep.data.columns.target import Target
from sweep.data.encode.categories import (
    compute_cross_fitted_effects,
    encode_category,
    fit_category,
)
from sweep.data.encode.numbers import encode_number, fit_number
from sweep.data.encoding import NumberRule, Rule

_MAX_LEVELS = 64
_MIN_LEVELS = 4
# Long tables get fewer levels per column, to keep all one-hot features near 600 MB.
_ONE_HOT_NUMBERS = 150_000_000
_MAX_OUTPUTS = 8
_BLOCK_FEATURES = 32
_CROSS_FIT_BLOCKS = 5
_ORDERED_BLOCKS = 32


@dataclass(frozen=True)
class TrainingRows:
    """Training rows, their standardized target [output, row], and their cross-fitting blocks."""

    rows: np.ndarray
    outputs: np.ndarray
    blocks: np.ndarray
    is_validated: bool


def build_training_rows(
    rows: np.ndarray,
    target: Target,
    groups: np.ndarray,
    is_validated: bool,
    time_ranks: np.ndarray | None,
) -> TrainingRows:
    """Standardize the target of `rows`, and assign blocks by time or by group."""
    y = target.values[rows]
    outputs = y[None]
    if target.task == "multiclass":
        frequent_classes = np.argsort(-np.bincount(y.astype(int)), kind="stable")[:_MAX_OUTPUTS]
        outputs = (y == frequent_classes[:, None]).astype(float)
    centred = outputs - outputs.mean(axis=1, keepdims=True)
    deviation = centred.std(axis=1, keepdims=True)
    scaled = centred / np.where(deviation > 0, deviation, 1)
    count = _ORDERED_BLOCKS if is_validated else _CROSS_FIT_BLOCKS
    if is_validated and time_ranks is not None:
        blocks = np.quantile(time_ranks[rows], np.arange(1, count) / count).searchsorted(
            time_ranks[rows]
        )
    else:
        groups = pd.factorize(groups[rows])[0]
        blocks = np.random.RandomState(0).randint(count, size=groups.max() + 1)[groups]
    return TrainingRows(rows, scaled, blocks, is_validated)


def compute_max_levels(
    columns: Sequence[Column], encoded_rows: int, rows: np.ndarray | slice
) -> int:
    """Return the maximum number of one-hot features per column, given the levels in `rows`."""
    counts = (np.bincount(column.values[rows] + 1) for column in columns if column.is_category)
    levels = np.array([1 + np.count_nonzero(each[1:]) for each in counts])
    limits = range(_MAX_LEVELS, _MIN_LEVELS, -1)
    fitting = (n for n in limits if np.minimum(levels, n).sum() * encoded_rows <= _ONE_HOT_NUMBERS)
    return next(fitting, _MIN_LEVELS)


def fit_rules(
    columns: Sequence[Column], training: TrainingRows, max_levels: int, plain: bool
) -> tuple[Rule, ...]:
    return tuple(
        fit_category(column.values[training.rows], column.keys, training.outputs, max_levels)
        if column.is_category
        else fit_number(column.values[training.rows], column.spec.kind == "date", plain)
        for column in columns
    )


def encode_features(
    columns: Sequence[Column], rules: Sequence[Rule], rows: np.ndarray | TrainingRows, width: int
) -> np.ndarray:
    """Return float32 [row, width]. `TrainingRows` get cross-fitted target encodings."""
    indices = rows.rows if isinstance(rows, TrainingRows) else rows
    x = np.zeros((len(indices), width), np.float32)
    start, pending = 0, []
    for count, (column, rule) in enumerate(zip(columns, rules, strict=True), 1):
        pending.append(_encode_column(column, column.values[indices], rule, rows))
        # Writing one feature at a time would traverse all of `x` for each.
        if sum(map(len, pending)) >= _BLOCK_FEATURES or count == len(rules):
            joined = np.concatenate(pending)
            x[:, start : start + len(joined)] = joined.T
            start, pending = start + len(joined), []
    return x


def _encode_column(
    column: Column, values: np.ndarray, rule: Rule, rows: np.ndarray | TrainingRows
) -> np.ndarray:
    if isinstance(rule, NumberRule):
        return np.array(list(encode_number(rule, values)), np.float32)
    block = encode_category(rule, values, column.keys)
    if rule.effects and isinstance(rows, TrainingRows):
        block[len(rule.levels) :] = compute_cross_fitted_effects(
            values, rows.outputs, rows.blocks, rows.is_validated
        )
    return block
