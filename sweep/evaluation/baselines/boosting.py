"""scikit-learn's histogram gradient boosting, stopped early on validation rows."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from sweep.data.rows import Fold, Rows
from sweep.evaluation.baselines.baseline import (
    Baseline,
    BaselineData,
    drop_features,
    to_class_logits,
)
from sweep.evaluation.baselines.constant import fit_constant
from sweep.metrics.scores import Task

_MIN_ROUNDS, _DEFAULT_ROUNDS, _MAX_ROUNDS = 10, 100, 1000
_MIN_ROWS = 2000
_VALIDATION_ROWS = 800
_THRESHOLD_VALIDATION_ROWS = 4000  # a threshold is a noisier choice than the number of trees
# CPU seconds for one tree: fixed, for each feature, for each row, and for each row and feature.
_COST, _COST_PER_FEATURE, _COST_PER_ROW, _COST_PER_CELL = 1e-3, 6e-5, 4e-8, 3e-9


def fit_boosting(baseline_data: BaselineData, seconds: float) -> Baseline | None:
    """Return None if `seconds` allows too few rounds for a comparison, as with many classes."""
    task, deadline = baseline_data.task, time.thread_time() + seconds / 2
    max_rows, max_rounds = _compute_size_limits(baseline_data, seconds / 2)
    if max_rounds < _MIN_ROUNDS:
        return None
    # Longer steps make up for few rounds.
    rate = float(np.clip(10 / max_rounds, 0.1, 0.3))
    train = baseline_data.sample_training_rows(max_rows)
    if len(np.unique(train.y)) < 2:
        return fit_constant(baseline_data)

    validation_row_count = (
        _THRESHOLD_VALIDATION_ROWS if task.has_threshold(baseline_data.metric) else _VALIDATION_ROWS
    )
    folds: list[Fold] = []
    best_rounds, logits = [], []
    for fold in baseline_data.build_folds(max_rows, validation_row_count):
        if folds and time.thread_time() > deadline:
            break
        model = _fit_model(
            task, fold.train, max_rounds, rate, validation=_select_known_classes(task, fold)
        )
        best = max(int(np.argmax(model.validation_score_)), 1) if model.do_early_stopping_ else 1
        decision = next(
            islice(_iter_staged_outputs(task, model, fold.validation.x), best - 1, None)
        )
        folds.append(fold)
        best_rounds.append(best)
        logits.append(_to_logits(task, fold.train, decision))
    rounds = round(np.mean(best_rounds)) if folds else min(_DEFAULT_ROUNDS, max_rounds)
    final, targets = _fit_model(task, train, rounds, rate), drop_features(train)

    def predict_logits(x: np.ndarray) -> np.ndarray:
        return _to_logits(
            task, targets, (final.decision_function if task.classes else final.predict)(x)
        )

    return Baseline(
        predict_logits,
        len(train.y),
        baseline_data.choose_threshold(logits, folds),
        rounds == max_rounds,
    )


def _compute_size_limits(baseline_data: BaselineData, seconds: float) -> tuple[int, int]:
    """Return the maximum rows and rounds of one fit, by a formula that ignores the load."""
    tree_count, features = baseline_data.task.outputs, baseline_data.feature_count
    fixed = tree_count * (_COST + _COST_PER_FEATURE * features)
    per_row = tree_count * (_COST_PER_ROW + _COST_PER_CELL * features)
    rows = max(int((seconds / _DEFAULT_ROUNDS - fixed) / per_row), _MIN_ROWS)
    rounds = seconds / (fixed + per_row * min(rows, baseline_data.row_count))
    # A small table gains little from many rounds, and should not be kept waiting for them.
    useful = np.clip(baseline_data.row_count // 10, 3 * _DEFAULT_ROUNDS, _MAX_ROUNDS)
    return rows, int(min(rounds, useful))


def _fit_model(
    task: Task, train: Rows, rounds: int, rate: float, validation: Rows | None = None
) -> Any:
    estimator_class = (
        HistGradientBoostingClassifier if task.classes else HistGradientBoostingRegressor
    )
    model = estimator_class(
        max_iter=rounds,
        learning_rate=rate,
        min_samples_leaf=int(np.clip(len(train.y) // 40, 2, 20)),
        l2_regularization=1.0,
        early_stopping=validation is not None,
        random_state=0,
    )
    validation_arguments = (
        {"X_val": validation.x, "y_val": validation.y, "sample_weight_val": validation.weight}
        if validation
        else {}
    )
    return model.fit(train.x, train.y, train.weight, **validation_arguments)


def _select_known_classes(task: Task, fold: Fold) -> Rows | None:
    """Return the validation rows of the classes in training; scikit-learn rejects others."""
    rows = fold.validation
    if not task.classes:
        return rows
    known = np.isin(rows.y, fold.train.y)
    weight = None if rows.weight is None else rows.weight[known]
    return Rows(rows.x[known], rows.y[known], weight) if known.any() else None


def _iter_staged_outputs(task: Task, model: Any, x: np.ndarray) -> Iterator[np.ndarray]:
    return model.staged_decision_function(x) if task.classes else model.staged_predict(x)


def _to_logits(task: Task, train: Rows, decision: np.ndarray) -> np.ndarray:
    return to_class_logits(task, train, decision) if task.classes else decision[:, None]
