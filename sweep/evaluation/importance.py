"""Permutation importance: the increase in test loss when one column is shuffled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweep.data.rows import Rows
from sweep.evaluation.baselines.baseline import LogitsFunction
from sweep.evaluation.intervals import estimate_error_inflation
from sweep.metrics.scores import Task, resolve_row_weights

MAX_COLUMNS = 40
_PREDICTION_SECONDS = 2.0  # of predicting shuffled rows
_PREDICTED_ROW_RANGE = (400, 12_000)  # for all columns together
_MIN_ROWS_PER_COLUMN = 40  # with a small budget, fewer columns are measured
_MIN_SCREENINGS_PER_COLUMN = 8
_MAX_REPEATS = 10
_Z = 1.959964


def count_predicted_rows(row_seconds: float) -> int:
    """Return the maximum number of rows that `compute_importance` predicts."""
    return sum(_compute_row_budgets(row_seconds))


def _compute_row_budgets(row_seconds: float) -> tuple[int, int]:
    """Return the numbers of rows to predict for screening and for measurement."""
    measurement_rows = int(
        np.clip(_PREDICTION_SECONDS / max(row_seconds, 1e-9), *_PREDICTED_ROW_RANGE)
    )
    return measurement_rows // 3, measurement_rows


def compute_importance(
    task: Task,
    feature_columns: Sequence[str],
    test: Rows,
    logits: np.ndarray,
    predict_logits: LogitsFunction,
    row_seconds: float = 0.0,
    groups: np.ndarray | None = None,
    by_time: bool = False,
) -> dict[str, Any]:
    """Return each column's importance, with an interval that allows for the rows' `groups`.

    A column's features move together, so a category is still exactly one of its levels.
    """
    features: dict[str, list[int]] = {}
    for index, name in enumerate(feature_columns):
        if name:
            features.setdefault(name, []).append(index)
    weight = resolve_row_weights(test.weight, len(test.y))
    rng = np.random.default_rng(0)
    order = rng.permutation(np.flatnonzero(weight))
    if len(order) < 2 or not features:
        return {"rows": 0, "columns": [], "left_out": len(features)}

    def predict_permuted(name: str, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        x = test.x[rows]
        x[:, features[name]] = test.x[donors][:, features[name]]
        return predict_logits(x)

    names, (screening_budget, budget) = list(features), _compute_row_budgets(row_seconds)
    if len(names) > (max_column_count := min(MAX_COLUMNS, budget // _MIN_ROWS_PER_COLUMN)):
        output_change = _screen_columns(
            list(features.values()), test, order, logits, predict_logits, screening_budget, rng
        )
        names = [names[k] for k in np.argsort(output_change)[-max_column_count:]]

    rows_per_column = budget // len(names)
    sample = order[:rows_per_column]
    rows = np.tile(sample, min(rows_per_column // len(sample), _MAX_REPEATS))
    donors, sample_weight = (
        _sample_donor_rows(test, len(rows), rng),
        weight[sample] / weight[sample].sum(),
    )
    before = task.compute_row_losses(logits[sample], test.y[sample])
    base_loss = np.average(task.compute_row_losses(logits, test.y), weights=weight)
    group = sample if groups is None else np.unique(groups[sample], return_inverse=True)[1]
    columns: list[dict[str, Any]] = []
    for name in names:
        after = task.compute_row_losses(predict_permuted(name, rows, donors), test.y[rows])
        increases = after.reshape(-1, len(sample)).mean(axis=0) - before
        mean_increase = sample_weight @ increases
        deviations = np.bincount(group, sample_weight * (increases - mean_increase))
        inflation = estimate_error_inflation(deviations) if by_time else 1.0
        half_width = _Z * np.linalg.norm(deviations) * inflation
        losses = np.maximum(base_loss + mean_increase + half_width * np.array([0, -1, 1]), 0)
        increase, *interval = (
            task.convert_mean_loss(losses) - task.convert_mean_loss(base_loss)
        ).tolist()
        columns.append({"name": name, "increase": increase, "interval": interval})
    columns.sort(key=lambda column: -column["increase"])
    return {"rows": len(sample), "columns": columns, "left_out": len(features) - len(names)}


def _screen_columns(
    columns: Sequence[list[int]],
    test: Rows,
    order: np.ndarray,
    logits: np.ndarray,
    predict_logits: LogitsFunction,
    budget: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Estimate each column's effect on the output. That needs no targets, so few rows suffice.

    Where there are too many to try alone, they go in groups that are drawn anew for each row.
    """
    rows = np.resize(order, max(budget // len(columns), _MIN_SCREENINGS_PER_COLUMN))
    groups, output_change = min(len(columns), budget // len(rows)), np.zeros(len(columns))
    for row, donor in zip(rows, _sample_donor_rows(test, len(rows), rng), strict=True):
        x, group = np.tile(test.x[row], (groups, 1)), rng.permutation(len(columns)) % groups
        for indices, group_index in zip(columns, group, strict=True):
            x[group_index, indices] = test.x[donor, indices]
        changes = np.abs(predict_logits(x) - logits[row]).mean(axis=1)
        # On a log scale, so that sharing a group with a strong column once is not enough.
        output_change += np.log1p(10 * changes / (changes.mean() or 1))[group]
    return output_change


def _sample_donor_rows(test: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    weight = resolve_row_weights(test.weight, len(test.y))
    return rng.choice(len(weight), count, p=weight / weight.sum())
