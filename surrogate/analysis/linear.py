"""The paper's linear regression: dropout against log2 of the width, through the best trials."""

import math
from dataclasses import dataclass

import numpy as np

from surrogate.analysis.holdout import (
    FOLDS,
    AnalysisNotApplicableError,
    compute_mean_error,
    require_min_count,
    split_folds,
)

PERCENTILES = (5, 10, 15, 20, 25)


@dataclass(frozen=True)
class Line:
    """dropout = intercept + slope * log2(units), through the trials that cost at most threshold."""

    threshold: float
    trials: int
    slope: float
    intercept: float
    error: float  # mean absolute error in dropout, each trial held out in turn

    def predict_dropout(self, units: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * np.log2(units)


@dataclass(frozen=True)
class Lines:
    """Thresholds that select too few trials, or only one width, have no line."""

    by_percentile: dict[int, Line]
    by_cost: list[Line]


def fit_line(units: np.ndarray, dropout: np.ndarray, cost: np.ndarray, threshold: float) -> Line:
    chosen = cost <= threshold
    x, y = np.log2(units[chosen]), dropout[chosen]
    require_min_count(len(x), FOLDS, "trials under the threshold")
    if np.ptp(x) == 0:
        raise AnalysisNotApplicableError("The trials under the threshold all have one width.")
    predicted = np.empty(len(x))
    for fitted, held in split_folds(len(x)):
        slope, intercept = _fit_least_squares(x[fitted], y[fitted])
        predicted[held] = intercept + slope * x[held]
    return Line(
        float(threshold), len(x), *_fit_least_squares(x, y), compute_mean_error(predicted, y)
    )


def fit_lines(units: np.ndarray, dropout: np.ndarray, cost: np.ndarray) -> Lines:
    """A line for each percentile from 5 to 25, and for each of `compute_cost_thresholds`."""
    require_min_count(len(cost), 100 * FOLDS // PERCENTILES[-1], "survey trials")

    def try_fit_line(threshold: float) -> Line | None:
        try:
            return fit_line(units, dropout, cost, threshold)
        except AnalysisNotApplicableError:
            return None

    by_percentile = {p: line for p in PERCENTILES if (line := try_fit_line(np.percentile(cost, p)))}
    if not by_percentile:
        raise AnalysisNotApplicableError(
            "The best trials all have one width, so no line passes through them."
        )
    return Lines(
        by_percentile, [line for t in compute_cost_thresholds(cost) if (line := try_fit_line(t))]
    )


def compute_cost_thresholds(cost: np.ndarray) -> list[float]:
    """Up to eleven round, evenly spaced costs across the best quarter of the trials.

    The paper's 0.540, 0.541, ... 0.550 suit only its High-Level data set.
    """
    low, high = np.percentile(cost, [0, PERCENTILES[-1]])
    if high - low <= 1e-9 * abs(high):
        return []
    power = 10.0 ** math.floor(math.log10((high - low) / 10))
    step = next(m * power for m in (1, 2, 5, 10) if m * power >= (high - low) / 10.001)
    steps = range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
    return [float(f"{k * step:.12g}") for k in steps]


def _fit_least_squares(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    centred = x - x.mean()
    slope = float(centred @ y / (centred @ centred)) if np.ptp(x) else 0.0
    return slope, float(y.mean() - slope * x.mean())
