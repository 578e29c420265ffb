"""The paper's logistic regression: is a trial among the best, given its width and dropout?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from surrogate.analysis.holdout import (
    FOLDS,
    MIN_TRIALS,
    AnalysisNotApplicableError,
    require_min_count,
    split_folds,
)

PERCENTILES = (10, 25)
DEGREES = (2, 3)
RIDGE = 0.01  # only enough to keep the weights finite when the classes separate


@dataclass(frozen=True)
class Boundary:
    """A classifier of trials that cost at most `threshold`, on polynomial features."""

    percentile: int
    degree: int
    threshold: float
    accuracy: float  # each trial held out in turn
    majority: float  # the accuracy of always naming the larger class
    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray

    def predict_probability(self, units: np.ndarray, dropout: np.ndarray) -> np.ndarray:
        x = (np.column_stack([np.log2(units), dropout]) - self.mean) / self.scale
        return expit(_compute_monomials(x, self.degree) @ self.weights)


def fit_boundary(
    units: np.ndarray, dropout: np.ndarray, cost: np.ndarray, percentile: int, degree: int
) -> Boundary:
    threshold = float(np.percentile(cost, percentile))
    good = cost <= threshold
    require_min_count(
        min(int(good.sum()), int((~good).sum())), FOLDS, "trials on each side of the threshold"
    )
    x = np.column_stack([np.log2(units), dropout])
    mean, scale = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    features = _compute_monomials((x - mean) / scale, degree)
    predicted = np.empty(len(good), bool)
    for fitted, held in split_folds(len(good), good):
        predicted[held] = features[held] @ _fit_weights(features[fitted], good[fitted]) > 0
    accuracy, majority = float(np.mean(predicted == good)), float(max(good.mean(), 1 - good.mean()))
    weights = _fit_weights(features, good)
    return Boundary(percentile, degree, threshold, accuracy, majority, mean, scale, weights)


def fit_boundaries(units: np.ndarray, dropout: np.ndarray, cost: np.ndarray) -> list[Boundary]:
    """Both degrees, at each of the paper's percentiles that leaves enough trials on both sides."""
    require_min_count(len(cost), MIN_TRIALS, "survey trials")
    boundaries = []
    for percentile in PERCENTILES:
        try:
            boundaries += [fit_boundary(units, dropout, cost, percentile, d) for d in DEGREES]
        except AnalysisNotApplicableError:
            continue
    if not boundaries:
        raise AnalysisNotApplicableError(
            "Nearly all the trials have one cost, so no threshold divides them."
        )
    return boundaries


def _compute_monomials(x: np.ndarray, degree: int) -> np.ndarray:
    from sklearn.preprocessing import PolynomialFeatures

    return PolynomialFeatures(degree).fit_transform(x)


def _fit_weights(features: np.ndarray, good: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=1 / RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    return model.fit(features, good).coef_[0]
