"""The rows that trials train and are scored on, and what a network must know of their columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.data.rows import Fold, Rows

_MAX_SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Columns:
    features: int
    outputs: int
    numeric: tuple[int, ...] = ()  # the features with more than two values


@dataclass(frozen=True)
class Folds:
    """One table. Each fold is its training rows and its validation rows, as row indices."""

    rows: Rows
    splits: tuple[tuple[np.ndarray, np.ndarray], ...]
    are_averaged: bool = False  # into a member of an ensemble, so trials return their weights

    @staticmethod
    def concatenate(folds: Sequence[Fold]) -> "Folds":
        """Concatenate folds that each have their own encoding, and so their own rows."""
        parts = [rows for fold in folds for rows in (fold.train, fold.validation)]
        ends = np.cumsum([len(rows.y) for rows in parts])
        indices = np.split(np.arange(ends[-1]), ends[:-1])
        x, y = (np.concatenate([getattr(rows, name) for rows in parts]) for name in "xy")
        weights = [rows.weight for rows in parts if rows.weight is not None]
        joined = Rows(x, y, np.concatenate(weights) if weights else None)
        return Folds(joined, tuple(zip(indices[::2], indices[1::2], strict=True)))

    @staticmethod
    def from_training_rows(rows: Rows) -> "Folds":
        return Folds(rows, ((np.arange(len(rows.y)), np.arange(0)),))

    @property
    def validation_indices(self) -> np.ndarray:
        """The rows of out-of-fold predictions, in their order."""
        return np.concatenate([validation for _, validation in self.splits])

    def get_targets(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the targets and weights of `rows`."""
        return self.rows.y[rows], None if self.rows.weight is None else self.rows.weight[rows]

    def sample_features(self, fold: int) -> np.ndarray:
        """Return enough of a fold's training rows to estimate its columns' quantiles."""
        return self.rows.x[subsample_evenly(self.splits[fold][0], _MAX_SAMPLED_ROWS)]

    def describe_columns(self, outputs: int) -> Columns:
        x = self.sample_features(-1)
        is_interior = (x > x.min(axis=0)) & (x < x.max(axis=0))
        return Columns(x.shape[1], outputs, tuple(np.flatnonzero(is_interior.any(axis=0)).tolist()))


def subsample_evenly(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced elements of `rows`."""
    return rows if len(rows) <= max_count else rows[np.arange(max_count) * len(rows) // max_count]
