"""Evaluate the exported model and the baselines on the test rows."""

import warnings
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from sweep.data.prepare import PreparedData
from sweep.errors import RunError
from sweep.evaluation.baselines.baseline import (
    Baseline,
    BaselineData,
    LogitsFunction,
    compute_log_prior,
)
from sweep.evaluation.baselines.constant import fit_constant
from sweep.evaluation.comparison import BASELINE_KEYS, TEST_KEYS, Predictions, compare_models
from sweep.evaluation.contributions import SUMMARY_SECONDS, summarize_contributions
from sweep.evaluation.diagnostics import compute_diagnostics
from sweep.evaluation.importance import compute_importance, count_predicted_rows
from sweep.evaluation.intervals import group_by_time_block
from sweep.evaluation.prediction_intervals import (
    IntervalModel,
    estimate_fitting_seconds,
    measure_coverage,
)
from sweep.metrics.scores import Task, resolve_row_weights
from sweep.process.threads import limit_to_one_thread, run_in_daemon_thread

BASELINES = ("constant", "linear", "boosting")
DEFAULT_SECONDS = 20.0
_MIN_SECONDS = 4.0  # less than a worker takes to start
_LINEAR_TIME_FRACTION = 0.25
_SCORING_SECONDS_PER_LOGIT = 2e-6  # the scores and intervals of the model and the baselines
_RARE_POSITIVE_FRACTION = 0.25  # below this fraction of positives, accuracy is misleading
_CONTEXT_KEYS = (
    "metric",
    "weighted",
    "positive",
    "positive_share",
    "rare_positives",
    "majority_accuracy",
)


class Assessment:
    def __init__(self, task: Task, metric: str, data: PreparedData) -> None:
        self._task, self._metric, self._data = task, metric, data
        self._baseline_data = BaselineData(task, metric, data)
        self._baselines: Future[dict[str, tuple[Baseline, Predictions]]] | None = None
        self._has_test_rows = bool(resolve_row_weights(data.test.weight, len(data.test.y)).any())

    def start_fitting_baselines(self, seconds: float = DEFAULT_SECONDS) -> None:
        """Fit the baselines in the background, once, within about `seconds` of one core."""
        if self._has_test_rows and not self._baselines:
            self._baselines = run_in_daemon_thread(partial(self._fit_baselines, seconds))
        elif not (self._has_test_rows or self._task.classes):
            # The prediction intervals need it, and the end of a run has no second to spare.
            run_in_daemon_thread(partial(import_module, "sklearn.tree"))

    def _fit_baselines(self, seconds: float) -> dict[str, tuple[Baseline, Predictions]]:
        # scikit-learn takes a second to import, which a run without test rows is spared.
        from sklearn.exceptions import ConvergenceWarning

        from sweep.evaluation.baselines.boosting import fit_boosting
        from sweep.evaluation.baselines.linear import fit_linear

        baseline_data, seconds = self._baseline_data, max(seconds, _MIN_SECONDS)
        # Workers are starting meanwhile, and threads that share a core wait for one another.
        with (
            limit_to_one_thread(),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            # A class of one or two rows is no sign of a regression here.
            warnings.filterwarnings("ignore", "The number of unique classes is greater than")
            fitted = {
                "constant": fit_constant(baseline_data),
                "linear": fit_linear(baseline_data, seconds * _LINEAR_TIME_FRACTION),
                "boosting": fit_boosting(baseline_data, seconds * (1 - _LINEAR_TIME_FRACTION)),
            }
            # Boosting takes seconds for a million test rows, too long for the end of a timed run.
            x = self._data.test.x
            return {
                name: (baseline, Predictions(baseline.predict_logits(x), baseline.threshold))
                for name, baseline in fitted.items()
                if baseline
            }

    def estimate_seconds(self, row_seconds: float) -> float:
        """Estimate the time to calibrate and test a model that takes `row_seconds` per row."""
        rows = len(self._data.test.y) + count_predicted_rows(row_seconds)
        scoring_seconds = len(self._data.test.y) * self._task.outputs * _SCORING_SECONDS_PER_LOGIT
        seconds = (rows * row_seconds + scoring_seconds + SUMMARY_SECONDS) * self._has_test_rows
        return seconds + (0 if self._task.classes else estimate_fitting_seconds(self._data.train))

    def build_sections(
        self,
        predict_logits: LogitsFunction,
        threshold: float = 0.5,
        row_seconds: float = 0.0,
        intervals: IntervalModel | None = None,
    ) -> dict[str, Any]:
        """Return the summary's `test`, `baselines` and `diagnostics`."""
        self.start_fitting_baselines()
        if not self._baselines:
            return build_empty_sections()
        baselines = self._baselines.result()
        task, data, test = self._task, self._data, self._data.test
        model_predictions = Predictions(predict_logits(test.x), threshold)
        if not np.isfinite(model_predictions.logits).all():
            raise RunError("the exported model diverged, so it has no test score; try another seed")
        baseline_predictions = {name: predictions for name, (_, predictions) in baselines.items()}
        groups = (
            data.test_groups
            if data.test_time_ranks is None
            else group_by_time_block(data.test_time_ranks)
        )
        scores, comparisons = compare_models(
            task, self._metric, test, groups, model_predictions, baseline_predictions, data.by_time
        )
        names, logits = data.encoding.feature_columns, model_predictions.logits
        columns = compute_importance(
            task, names, test, logits, predict_logits, row_seconds, groups, data.by_time
        )
        return {
            "test": scores | self._build_context(),
            "baselines": build_empty_sections()["baselines"]
            | {
                name: comparisons[name]
                | {
                    "rows": baseline.rows,
                    "rows_offered": self._baseline_data.row_count,
                    "cut_short": baseline.cut_short,
                }
                for name, (baseline, _) in baselines.items()
            },
            "diagnostics": compute_diagnostics(task, data.encoding.classes, test, model_predictions)
            | {
                "importance": columns,
                "contributions": summarize_contributions(
                    data.encoding, predict_logits, test.x, row_seconds
                ),
                "coverage": intervals and measure_coverage(intervals, test, logits, task.scale),
            },
        }

    def _build_context(self) -> dict[str, Any]:
        """Return the facts about the test rows that are needed to interpret the scores."""
        task, test = self._task, self._data.test
        context: dict[str, Any] = dict.fromkeys(_CONTEXT_KEYS) | {"rare_positives": False}
        context |= {"metric": self._metric, "weighted": test.weight is not None}
        if task.classes:
            most_frequent = compute_log_prior(task, self._baseline_data.get_targets()).argmax()
            is_correct = test.y == most_frequent
            context["majority_accuracy"] = float(np.average(is_correct, weights=test.weight))
        if task.kind == "binary":
            fraction = float(np.average(test.y == task.positive, weights=test.weight))
            context["positive"] = self._data.encoding.classes[task.positive]
            context |= {
                "positive_share": fraction,
                "rare_positives": fraction < _RARE_POSITIVE_FRACTION,
            }
        return context


def build_empty_sections() -> dict[str, Any]:
    """Return the same sections for a run that has no test rows."""
    return {
        "test": dict.fromkeys((*TEST_KEYS, *_CONTEXT_KEYS)),
        "baselines": {
            name: dict.fromkeys((*BASELINE_KEYS, "rows", "rows_offered", "cut_short"))
            for name in BASELINES
        },
        "diagnostics": None,
    }
