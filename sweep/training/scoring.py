"""Score a trial from its logits, on the host.

A trial's score is the mean over its folds. In an ensemble it is the score of all folds' rows
together, after temperature scaling: networks become overconfident long before they stop improving,
and an uncalibrated loss would stop them early.
"""

import math
from typing import NamedTuple

import numpy as np

from sweep.metrics.registry import METRICS
from sweep.metrics.scores import Task
from sweep.training.caching import locked_cached_property
from sweep.training.folds import Folds, subsample_evenly

_CALIBRATION_BOUNDS = (0.1, 1.5)
_MAX_TRAIN_ROWS = 1500  # of an ensemble's trial, which is evaluated many times

Scores = dict[str, float]


class _Subset(NamedTuple):
    positions: np.ndarray  # in the flattened [fold, row] logits
    y: np.ndarray
    weight: np.ndarray | None


class ScoredRows:
    """The rows on which every trial of a table is evaluated.

    Attributes:
        indices: [fold, row] row indices: training rows, validation rows, then padding.
        groups: The training and validation subsets that are scored together.
    """

    def __init__(self, folds: Folds) -> None:
        self.is_calibrated = folds.are_averaged
        max_train_rows = len(folds.rows.y)
        if folds.are_averaged:
            max_train_rows = _MAX_TRAIN_ROWS // len(folds.splits)
        splits = [
            (subsample_evenly(train, max_train_rows), validation)
            for train, validation in folds.splits
        ]
        row_count = max(len(train) + len(validation) for train, validation in splits)
        self.indices = np.zeros((len(splits), row_count), np.int32)
        positions = []
        for fold, (train, validation) in enumerate(splits):
            self.indices[fold, : len(train) + len(validation)] = np.concatenate([train, validation])
            in_fold = fold * row_count + np.arange(len(train) + len(validation))
            positions.append(np.split(in_fold, [len(train)]))
        if folds.are_averaged:
            positions = [list(map(np.concatenate, zip(*positions, strict=True)))]
        self.groups = [
            tuple(_Subset(part, *folds.get_targets(self.indices.ravel()[part])) for part in group)
            for group in positions
        ]


class Evaluation:
    """A trial at one epoch. Each score is computed on first use, since most epochs need only one.

    Args:
        task: The table's task.
        rows: The rows that `logits` are for.
        metric: The name of the metric that ranks a trial's epochs.
        logits: [fold, row, output], all finite.
        epoch: The number of epochs done.
    """

    def __init__(
        self, task: Task, rows: ScoredRows, metric: str, logits: np.ndarray, epoch: float
    ) -> None:
        self._task, self._groups, self._metric, self.epoch = task, rows.groups, metric, epoch
        self._logits = logits.reshape(-1, logits.shape[-1])
        self.calibration_factor = 1.0
        if rows.is_calibrated and task.classes:
            [(_, validation)] = rows.groups
            self.calibration_factor = task.fit_calibration_factor(
                *self._select_rows(validation), _CALIBRATION_BOUNDS
            )

    @property
    def validation_logits(self) -> np.ndarray:
        """The calibrated out-of-fold logits, [row, output]."""
        return np.concatenate([self._select_rows(validation)[0] for _, validation in self._groups])

    @locked_cached_property
    def selection_loss(self) -> float:
        """The metric, signed so that lower is better."""
        task, metric = self._task, self._metric
        values = [
            task.compute_metric(metric, *self._select_rows(subset)) for _, subset in self._groups
        ]
        value = _compute_mean([value for value in values if not math.isnan(value)] or [math.nan])
        if metric == "loss":
            value += self._overconfidence
        return value if METRICS[metric].mode == "min" else -value

    @locked_cached_property
    def scores(self) -> Scores:
        """All of the trial's metrics, by their columns in the trials table."""
        by_group = [self._score_group(*group) for group in self._groups]
        names = dict.fromkeys(name for scores in by_group for name in scores)
        means = {name: _compute_mean([s[name] for s in by_group if name in s]) for name in names}
        return means | {"overconfidence": self._overconfidence}

    @locked_cached_property
    def _overconfidence(self) -> float:
        logits = [self._select_rows(validation)[0] for _, validation in self._groups]
        return _compute_mean(list(map(self._task.compute_overconfidence, logits)))

    def _score_group(self, train: _Subset, validation: _Subset) -> Scores:
        task, metric, arguments = self._task, self._metric, self._select_rows(validation)
        scores = {"train_loss": task.compute_loss(*self._select_rows(train))}
        scores |= {f"val_{k}": v for k, v in task.compute_scores(*arguments, also=[metric]).items()}
        if task.has_threshold(metric):
            scores["threshold"] = task.find_best_threshold(metric, *arguments)
        return scores

    def _select_rows(self, subset: _Subset) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the subset's calibrated logits, targets and weights."""
        logits = self.calibration_factor * self._logits.take(subset.positions, axis=0)
        return logits, subset.y, subset.weight


def _compute_mean(values: list[float]) -> float:
    return sum(values) / len(values)
