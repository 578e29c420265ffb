"""The model's errors on the test rows, as data for the report's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweep.data.rows import Rows
from sweep.evaluation.comparison import Predictions
from sweep.metrics.scores import Task, resolve_row_weights

_MAX_CLASSES = 20
_MAX_CURVES = 8
_CURVE_POINTS = 101
_MAX_BINS = 10
_ROWS_PER_BIN = 15
_MAX_POINTS = 500


def compute_diagnostics(
    task: Task, classes: Sequence[str], test: Rows, model: Predictions
) -> dict[str, Any]:
    sections = dict.fromkeys(("confusion", "precision_recall", "calibration", "predictions"))
    weight = resolve_row_weights(test.weight, len(test.y))
    has_weight = weight > 0
    y, weight, logits = test.y[has_weight], weight[has_weight], model.logits[has_weight]
    if task.kind == "regression":
        return sections | {"predictions": _sample_predictions(task, y, logits)}
    y, probabilities = y.astype(int), task.compute_probabilities(logits)
    predicted = task.predict_classes(logits, model.threshold)
    total_weight = np.bincount(y, weight, task.classes)
    most_frequent = np.argsort(-total_weight, kind="stable")
    if task.kind == "binary":
        scores = {task.positive: logits[:, 0] if task.positive else -logits[:, 0]}
        calibration = _compute_calibration(
            probabilities[:, task.positive], y == task.positive, weight
        )
    else:
        shown_classes = np.sort(most_frequent[:_MAX_CURVES])
        scores = {k: probabilities[:, k] for k in shown_classes}
        calibration = _compute_calibration(probabilities.max(axis=1), predicted == y, weight)
    curves = [
        {
            "class": classes[k],
            "share": float(total_weight[k] / total_weight.sum()),
            **_compute_precision_recall(y == k, score, weight),
        }
        for k, score in scores.items()
        if 0 < total_weight[k] < total_weight.sum()
    ]
    return sections | {
        "confusion": _compute_confusion_matrix(
            classes, np.sort(most_frequent[:_MAX_CLASSES]), y, predicted, weight
        ),
        "precision_recall": curves or None,
        "calibration": {"class": classes[task.positive] if task.kind == "binary" else None}
        | calibration,
    }


def _compute_confusion_matrix(
    classes: Sequence[str],
    shown_classes: np.ndarray,
    y: np.ndarray,
    predicted: np.ndarray,
    weight: np.ndarray,
) -> dict[str, Any]:
    from sklearn.metrics import confusion_matrix

    other_count = len(classes) - len(shown_classes)
    index = np.full(len(classes), len(shown_classes))
    index[shown_classes] = np.arange(len(shown_classes))
    labels = range(len(shown_classes) + bool(other_count))
    counts = confusion_matrix(index[y], index[predicted], labels=labels, sample_weight=weight)
    return {
        "classes": [classes[k] for k in shown_classes],
        "counts": (counts.astype(int) if (weight == 1).all() else counts).tolist(),
        "others": other_count,
    }


def _compute_precision_recall(
    is_positive: np.ndarray, score: np.ndarray, weight: np.ndarray
) -> dict[str, list[float]]:
    """Return the precision at the first threshold that reaches each hundredth of recall."""
    from sklearn.metrics import precision_recall_curve

    curve = precision_recall_curve(is_positive, score, sample_weight=weight)
    precision, recall = curve[0][::-1], curve[1][::-1]
    kept = np.unique(recall.searchsorted(np.linspace(1e-9, 1, _CURVE_POINTS)))
    return {
        "recall": _round_fractions(recall[kept]),
        "precision": _round_fractions(precision[kept]),
    }


def _compute_calibration(
    probability: np.ndarray, is_positive: np.ndarray, weight: np.ndarray
) -> dict[str, Any]:
    """Use bins of equal width, since equal counts would put rare positives all in the last."""
    count = int(np.clip(len(probability) // _ROWS_PER_BIN, 2, _MAX_BINS))
    bin_index = np.minimum((probability * count).astype(int), count - 1)
    _, bin_index, rows = np.unique(bin_index, return_inverse=True, return_counts=True)
    total_weight = np.bincount(bin_index, weight)
    return {
        "predicted": _round_fractions(np.bincount(bin_index, weight * probability) / total_weight),
        "observed": _round_fractions(np.bincount(bin_index, weight * is_positive) / total_weight),
        "rows": rows.tolist(),
    }


def _sample_predictions(task: Task, y: np.ndarray, logits: np.ndarray) -> dict[str, list[float]]:
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:_MAX_POINTS])
    # The scaled target is float32, so digits below a millionth of its scale are noise.
    decimals = 5 - int(np.floor(np.log10(task.scale)))
    return {
        name: (task.mean + task.scale * scaled[rows].astype(np.float64)).round(decimals).tolist()
        for name, scaled in (("true", y), ("predicted", logits[:, 0]))
    }


def _round_fractions(fractions: np.ndarray) -> list[float]:
    return fractions.round(5).tolist()
