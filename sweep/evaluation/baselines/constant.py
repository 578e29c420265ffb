"""The best prediction that ignores the features."""

import numpy as np

from sweep.evaluation.baselines.baseline import Baseline, BaselineData, compute_log_prior
from sweep.metrics.scores import resolve_row_weights


def fit_constant(baseline_data: BaselineData) -> Baseline:
    task, train = baseline_data.task, baseline_data.get_targets()
    weight = resolve_row_weights(train.weight, len(train.y))
    if baseline_data.metric == "mae":
        logits = np.quantile(train.y, [0.5], weights=weight, method="inverted_cdf")
    elif task.kind == "regression":
        logits = np.array([np.average(train.y, weights=weight)])
    else:
        prior = compute_log_prior(task, train)
        logits = prior[1:] - prior[:1] if task.kind == "binary" else prior

    def predict_logits(x: np.ndarray) -> np.ndarray:
        return np.tile(logits, (len(x), 1))

    threshold = task.find_best_threshold(
        baseline_data.metric, predict_logits(train.x), train.y, weight
    )
    return Baseline(predict_logits, baseline_data.row_count, threshold)
