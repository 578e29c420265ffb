"""Ridge or logistic regression, with its penalty chosen by cross-validation."""

import time
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from sweep.data.rows import Rows
from sweep.evaluation.baselines.baseline import (
    Baseline,
    BaselineData,
    drop_features,
    to_class_logits,
)
from sweep.evaluation.baselines.constant import fit_constant
from sweep.metrics.scores import Task

# From a model that is all but constant, which is right for noise, to one with hardly a penalty.
_PENALTIES = 10.0 ** np.arange(5, -3.1, -2 / 3)
_DEFAULT_PENALTY = 1.0
_VALIDATION_ROWS = 2500
_MIN_ROWS = 2000
_MAX_STEPS = 200
# CPU seconds for one fit: for each row and feature, and for each of those and each output.
_COST, _COST_PER_OUTPUT = 6e-8, 2e-8


def fit_linear(baseline_data: BaselineData, seconds: float) -> Baseline:
    task, deadline = baseline_data.task, time.thread_time() + 2 * seconds
    per_row = (baseline_data.feature_count + 30) * (_COST + _COST_PER_OUTPUT * task.outputs)
    max_rows = max(int(seconds / 2 / per_row), _MIN_ROWS)
    train = baseline_data.sample_training_rows(max_rows)
    if len(np.unique(train.y)) < 2:
        return fit_constant(baseline_data)

    folds = baseline_data.build_folds(max(max_rows // 4, _MIN_ROWS), _VALIDATION_ROWS)
    models = [_LinearModel(task) for _ in folds]
    best_penalty, best_loss, best_logits, worse_count = _DEFAULT_PENALTY, np.inf, [], 0
    cut_short = False
    for penalty in _PENALTIES if folds else ():
        logits = [
            model.fit(fold.train, penalty).predict_logits(fold.validation.x)
            for model, fold in zip(models, folds, strict=True)
        ]
        loss = baseline_data.compute_loss(logits, folds)
        worse_count = 0 if loss < best_loss else worse_count + 1
        if not worse_count:
            best_penalty, best_loss, best_logits = penalty, loss, logits
        # Under a heavy penalty the loss is flat, so a rise there says nothing.
        if worse_count > 1 and penalty < 10 * _DEFAULT_PENALTY:
            break
        if time.thread_time() > deadline:
            if cut_short := not worse_count:
                best_penalty = min(best_penalty, _DEFAULT_PENALTY)
            break
    fitted = _LinearModel(task).fit(train, best_penalty)
    return Baseline(
        fitted.predict_logits,
        len(train.y),
        baseline_data.choose_threshold(best_logits, folds),
        cut_short,
    )


class _LinearModel:
    """Fitted again with another penalty, it starts from its last coefficients."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._model: Any = (
            LogisticRegression(max_iter=_MAX_STEPS, warm_start=True)
            if task.classes
            else Ridge(solver="lsqr", max_iter=_MAX_STEPS, tol=1e-5)
        )

    def fit(self, train: Rows, penalty: float) -> "_LinearModel":
        self._model.set_params(**{"C": 1 / penalty} if self._task.classes else {"alpha": penalty})
        self._model.fit(train.x, train.y, sample_weight=train.weight)
        self._targets = drop_features(train)
        return self

    def predict_logits(self, x: np.ndarray) -> np.ndarray:
        if not self._task.classes:
            return self._model.predict(x)[:, None]
        return to_class_logits(self._task, self._targets, self._model.decision_function(x))
