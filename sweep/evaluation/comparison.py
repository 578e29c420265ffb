"""The model's scores on the test rows, and its verdict against each baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.data.rows import Rows
from sweep.evaluation.intervals import Interval, IntervalEstimator
from sweep.metrics.counts import count_confusions, safe_divide
from sweep.metrics.registry import METRICS
from sweep.metrics.scores import Task, resolve_row_weights

SCORES = (*METRICS, "precision", "recall", "score", "threshold")
TEST_KEYS = (*SCORES, "score_interval", "loss_interval", "accuracy_interval", "caveat", "groups")
BASELINE_KEYS = (*SCORES, "difference", "difference_interval", "verdict")


@dataclass(frozen=True)
class Predictions:
    logits: np.ndarray
    threshold: float = 0.5  # for two classes; chosen without the test rows


def compare_models(
    task: Task,
    metric: str,
    test: Rows,
    groups: np.ndarray,
    model_predictions: Predictions,
    baselines: Mapping[str, Predictions],
    by_time: bool = False,
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the model's scores and each baseline's. Differences use a paired jackknife."""
    weight = resolve_row_weights(test.weight, len(test.y))
    estimator = IntervalEstimator(task, test.y, weight, groups, by_time)

    def compute_jackknife(name: str, model: Predictions) -> np.ndarray:
        return estimator.compute_jackknife(
            task.build_scorer(name, model.logits, test.y, model.threshold)
        )

    scores = _compute_scores(task, metric, test.y, weight, model_predictions)
    values = {name: compute_jackknife(name, model_predictions) for name in {"loss", metric}}
    intervals = {"loss": estimator.compute_loss_interval(values["loss"]), "accuracy": None}
    if scores["accuracy"] is not None and by_time:
        accuracies = compute_jackknife("accuracy", model_predictions)
        intervals["accuracy"] = estimator.compute_proportion_interval(accuracies)
    elif scores["accuracy"] is not None:
        intervals["accuracy"] = estimator.compute_accuracy_interval(scores["accuracy"])
    if metric not in intervals:
        interval = (
            estimator.compute_loss_interval
            if metric == "mae"
            else estimator.compute_proportion_interval
        )
        intervals[metric] = interval(values[metric])

    comparisons = {}
    for name, baseline in baselines.items():
        baseline_scores = _compute_scores(task, metric, test.y, weight, baseline)
        paired = estimator.compute_interval(values[metric] - compute_jackknife(metric, baseline))
        is_defined = scores["score"] is not None and baseline_scores["score"] is not None
        comparisons[name] = baseline_scores | {
            "difference": scores["score"] - baseline_scores["score"] if is_defined else None,
            "difference_interval": paired,
            "verdict": decide_verdict(metric, paired),
        }
    return scores | {
        "score_interval": intervals[metric],
        "loss_interval": intervals["loss"],
        "accuracy_interval": intervals["accuracy"],
        "caveat": estimator.caveat,
        "groups": estimator.groups,
    }, comparisons


def decide_verdict(metric: str, difference_interval: Interval | None) -> str:
    if difference_interval is None:
        return "too few to tell"
    low, high = difference_interval
    # Rounding alone must not separate two models that score the same.
    if low <= 1e-12 and high >= -1e-12:
        return "no difference"
    return "better" if (high < 0) == (METRICS[metric].mode == "min") else "worse"


def _compute_scores(
    task: Task, metric: str, y: np.ndarray, weight: np.ndarray, model: Predictions
) -> dict[str, Any]:
    scores = task.compute_scores(model.logits, y, weight, model.threshold, also=METRICS)
    scores["score"] = scores.get(metric, math.nan)
    if task.kind == "binary":
        predicted = task.predict_classes(model.logits, model.threshold)
        counts = count_confusions(predicted, y.astype(int), weight, 2)
        scores["threshold"] = model.threshold
        for name, total in (("precision", counts.predicted), ("recall", counts.true)):
            if total[task.positive]:
                scores[name] = float(safe_divide(counts.correct, total)[task.positive])
    return dict.fromkeys(SCORES) | {k: v for k, v in scores.items() if not math.isnan(v)}
