"""The rows that a baseline may use, and the type of a fitted baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sweep.data.prepare import PreparedData
from sweep.data.rows import Fold, Rows
from sweep.metrics.scores import Task, resolve_row_weights

_EXTRA_FOLD_COUNT = 5

LogitsFunction = Callable[[np.ndarray], np.ndarray]  # from encoded rows to logits [row, output]


@dataclass(frozen=True)
class Baseline:
    predict_logits: LogitsFunction
    rows: int  # that it was fitted to
    threshold: float = 0.5
    cut_short: bool = False  # it was still improving when its time ran out


@dataclass(frozen=True)
class BaselineData:
    """The rows that the exported model trains on, and folds for a baseline's own choices."""

    task: Task
    metric: str
    data: PreparedData

    @property
    def row_count(self) -> int:
        return len(self._get_training_indices())

    @property
    def feature_count(self) -> int:
        return self.data.train.x.shape[1]

    def sample_training_rows(self, max_rows: int) -> Rows:
        return _sample_rows(self.data.train, self._get_training_indices(), max_rows)

    def get_targets(self) -> Rows:
        """Return every training row, without the cost of copying its features."""
        return _sample_rows(
            drop_features(self.data.train), self._get_training_indices(), self.row_count
        )

    def build_folds(self, max_rows: int, min_validation_rows: int) -> list[Fold]:
        """Return folds of up to `max_rows` rows, until `min_validation_rows` are covered."""
        folds: list[Fold] = []
        for fold in self._iter_folds(max_rows):
            if len(fold.validation.y) and len(np.unique(fold.train.y)) > 1:
                folds.append(fold)
            if sum(len(fold.validation.y) for fold in folds) >= min(min_validation_rows, max_rows):
                break
        return folds

    def compute_loss(self, logits: Sequence[np.ndarray], folds: Sequence[Fold]) -> float:
        return self.task.compute_loss(np.concatenate(logits), *_concatenate_validation(folds))

    def choose_threshold(self, logits: Sequence[np.ndarray], folds: Sequence[Fold]) -> float:
        if not folds:
            return 0.5
        return self.task.find_best_threshold(
            self.metric, np.concatenate(logits), *_concatenate_validation(folds)
        )

    def _get_training_indices(self) -> np.ndarray:
        fold_indices = self.data.fold_indices
        rows = fold_indices[0][0] if len(fold_indices) == 1 else np.arange(len(self.data.train.y))
        return _drop_zero_weight(self.data.train, rows)

    def _iter_folds(self, max_rows: int) -> Iterator[Fold]:
        """Yield the run's folds, latest first, and grouped folds if it has only one."""
        data = self.data
        for train, validation in reversed(data.fold_indices):
            yield Fold(
                _sample_rows(data.train, train, max_rows),
                _sample_rows(data.train, validation, max_rows),
            )
        for fold in reversed(data.folds):
            parts = (fold.train, fold.validation)
            yield Fold(*(_sample_rows(rows, np.arange(len(rows.y)), max_rows) for rows in parts))
        if len(data.fold_indices) + len(data.folds) == 1:
            rows = self._get_training_indices()
            distinct, group = np.unique(data.train_groups[rows], return_inverse=True)
            fold_index = (
                np.random.default_rng(0).permutation(len(distinct))[group] % _EXTRA_FOLD_COUNT
            )
            for k in range(_EXTRA_FOLD_COUNT):
                sides = (rows[fold_index != k], rows[fold_index == k])
                yield Fold(*(_sample_rows(data.train, side, max_rows) for side in sides))


def to_class_logits(task: Task, train: Rows, decision: np.ndarray) -> np.ndarray:
    """Return logits for every class, from scikit-learn's decision function for those in `train`."""
    z = decision.astype(np.float64).reshape(len(decision), -1)
    if task.kind == "binary":
        return z
    z = np.hstack([np.zeros_like(z), z]) if z.shape[1] == 1 else z
    by_class = np.tile(compute_log_prior(task, train), (len(z), 1))
    by_class[:, np.unique(train.y).astype(int)] = z - np.logaddexp.reduce(z, 1, keepdims=True)
    return by_class


def compute_log_prior(task: Task, train: Rows) -> np.ndarray:
    weight = resolve_row_weights(train.weight, len(train.y))
    counts = np.bincount(train.y.astype(int), weight / weight.mean(), task.classes)
    # Half a row for a class that training never saw keeps the loss finite.
    return np.log(np.where(counts > 0, counts, 0.5) / len(weight))


def drop_features(rows: Rows) -> Rows:
    return Rows(np.empty((len(rows.y), 0)), rows.y, rows.weight)


def _sample_rows(rows: Rows, indices: np.ndarray, max_rows: int) -> Rows:
    """Return at most `max_rows` of the rows at `indices`, without those of zero weight."""
    indices = _drop_zero_weight(rows, indices)
    if len(indices) > max_rows:
        indices = np.sort(np.random.default_rng(0).choice(indices, max_rows, replace=False))
    return Rows(
        rows.x[indices], rows.y[indices], None if rows.weight is None else rows.weight[indices]
    )


def _drop_zero_weight(rows: Rows, indices: np.ndarray) -> np.ndarray:
    return indices if rows.weight is None else indices[rows.weight[indices] > 0]


def _concatenate_validation(folds: Sequence[Fold]) -> tuple[np.ndarray, np.ndarray]:
    parts = [fold.validation for fold in folds]
    weight = np.concatenate([resolve_row_weights(rows.weight, len(rows.y)) for rows in parts])
    return np.concatenate([rows.y for rows in parts]), weight
