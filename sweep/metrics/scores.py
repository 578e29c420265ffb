"""Metrics from logits [row, output], in NumPy: for trials, ensembles and baselines alike.

`weight` is None or a number for each row, which counts as that many copies of it. A `threshold` is
for two classes: the second is predicted at or above that probability.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from sweep.metrics.counts import ConfusionCounts, Ranking, count_by_threshold, count_confusions
from sweep.metrics.registry import METRICS

_MAX_UNPENALIZED_MARGIN = 2.0  # in logits, between the two likeliest classes
_MAX_NEWTON_STEPS = 20
_CALIBRATION_TOLERANCE = 0.02
DEFAULT_METRICS = ("loss", "accuracy", "auc")  # every trial records these, where they apply

Scorer = Callable[[np.ndarray], float]  # from float64 row weights to a metric


@dataclass(frozen=True)
class Task:
    kind: str  # binary, multiclass or regression
    outputs: int = 1
    # A regression trains on (target - mean) / scale, and is scored in the target's units.
    mean: float = 0.0
    scale: float = 1.0
    positive: int = 1  # of two classes, the one that F1 and average precision are about

    @property
    def classes(self) -> int:
        return {"binary": 2, "multiclass": self.outputs, "regression": 0}[self.kind]

    def compute_row_losses(self, logits: np.ndarray, y: np.ndarray) -> np.ndarray:
        z = logits.astype(np.float64)
        if self.kind == "regression":
            return ((z[:, 0] - y) * self.scale) ** 2
        if self.kind == "binary":
            return _softplus(z[:, 0] * (1 - 2 * y))
        return -_log_softmax(z)[np.arange(len(y)), y.astype(int)]

    def convert_mean_loss(self, mean_loss: np.ndarray) -> np.ndarray:
        """Cross-entropy is the mean of the row losses; RMSE is the root of that."""
        return np.sqrt(mean_loss) if self.kind == "regression" else mean_loss

    def compute_loss(
        self, logits: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None
    ) -> float:
        return self.compute_metric("loss", logits, y, weight)

    def compute_metric(
        self,
        name: str,
        logits: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> float:
        """Return a metric, or NaN if the rows leave it undefined or a logit is not finite.

        Without a threshold, a metric that has one takes the best for these rows.
        """
        weight = resolve_row_weights(weight, len(y))
        if not (weight.any() and np.isfinite(logits).all()):
            return math.nan
        return self.build_scorer(name, logits, y, threshold)(weight)

    def compute_scores(
        self,
        logits: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray | None = None,
        threshold: float | None = None,
        also: Iterable[str] = (),
    ) -> dict[str, float]:
        """Return the loss, and those of `accuracy`, `auc` and `also` that are defined."""
        names = [
            n for n in dict.fromkeys((*DEFAULT_METRICS, *also)) if self.kind in METRICS[n].tasks
        ]
        values = {name: self.compute_metric(name, logits, y, weight, threshold) for name in names}
        return {name: v for name, v in values.items() if name == "loss" or not math.isnan(v)}

    def find_best_threshold(
        self, name: str, logits: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None
    ) -> float:
        """Return the best threshold for a metric on these rows, or 0.5 if it takes none."""
        weight = resolve_row_weights(weight, len(y))
        if not (self.has_threshold(name) and _has_two_classes(y, weight)):
            return 0.5
        thresholds, counts = count_by_threshold(self._rank_second_class(logits, y), weight)
        values = self._score_decisions(name, counts)
        best = thresholds[values == values.max()]
        return float(best[np.abs(best - 0.5).argmin()])

    def has_threshold(self, name: str) -> bool:
        return self.kind == "binary" and METRICS[name].has_threshold

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """[row, class], with two columns for two classes."""
        return np.exp(_log_softmax(self._to_class_logits(logits)))

    def predict_classes(self, logits: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """Each row's class."""
        if self.kind != "binary":
            return logits.argmax(axis=1)
        second = (
            logits[:, 0] > 0
            if threshold is None
            else expit(logits[:, 0].astype(np.float64)) >= threshold
        )
        return second.astype(int)

    def build_scorer(
        self, name: str, logits: np.ndarray, y: np.ndarray, threshold: float | None = None
    ) -> Scorer:
        """Return a function that scores fixed predictions under any row weights."""
        if self.kind not in METRICS[name].tasks:
            raise ValueError(f"the metric {name} does not apply to a {self.kind} task")
        if name == "loss":
            losses = self.compute_row_losses(logits, y)
            return lambda weight: float(
                self.convert_mean_loss(_compute_weighted_mean(losses, weight))
            )
        if name == "mae":
            errors = np.abs(logits[:, 0].astype(np.float64) - y) * self.scale
            return lambda weight: float(_compute_weighted_mean(errors, weight))
        if name == "accuracy":
            is_correct = self.predict_classes(logits, threshold) == y
            return lambda weight: float(_compute_weighted_mean(is_correct, weight))
        if METRICS[name].has_threshold:
            score = self._build_decision_scorer(name, logits, y.astype(int), threshold)
        else:
            score = self._build_ranking_scorer(name, logits, y.astype(int))
        return lambda weight: score(weight) if _has_two_classes(y, weight) else math.nan

    def build_ranking(self, logits: np.ndarray, y: np.ndarray) -> Ranking:
        """Rows of two classes, from the most likely to be positive to the least."""
        return Ranking(logits[:, 0] * (2 * self.positive - 1), y == self.positive)

    def compute_overconfidence(self, logits: np.ndarray) -> float:
        """Return the loss that half a misclassified row at the median margin would add.

        When every validation row is correct, the loss rewards confidence without limit, and the
        first error on new rows is very costly. With small margins or many rows, this is near 0.
        """
        if self.kind == "regression":
            return 0.0
        if self.kind == "binary":
            margins = np.abs(logits[:, 0])
        else:
            top = np.sort(logits, axis=1)
            margins = top[:, -1] - top[:, -2]
        return 0.5 * max(float(np.median(margins)) - _MAX_UNPENALIZED_MARGIN, 0.0) / len(logits)

    def fit_calibration_factor(
        self,
        logits: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray | None,
        bounds: tuple[float, float],
    ) -> float:
        """Return the factor on `logits`, within `bounds`, that minimizes the cross-entropy.

        The loss is convex in the factor, so Newton's method needs about three passes over the rows.
        A step that leaves the interval known to hold the minimum is replaced by bisection.
        """
        z = np.ascontiguousarray(self._to_class_logits(logits).T)
        z -= z.max(axis=0)
        weight = resolve_row_weights(weight, len(y))
        target_sum = (weight * z[y.astype(int), np.arange(len(y))]).sum()
        low, high, factor = -math.inf, math.inf, 1.0
        for _ in range(_MAX_NEWTON_STEPS):
            terms = np.exp(factor * z)
            total = terms.sum(axis=0)
            mean = np.multiply(terms, z, out=terms).sum(axis=0) / total
            variance = np.multiply(terms, z, out=terms).sum(axis=0) / total - mean * mean
            slope, curvature = (weight * mean).sum() - target_sum, (weight * variance).sum()
            low, high = (low, factor) if slope > 0 else (factor, high)
            proposal = min(max(factor - slope / max(curvature, 1e-30), bounds[0]), bounds[1])
            if abs(proposal - factor) < _CALIBRATION_TOLERANCE:
                return float(proposal)
            factor = proposal if low < proposal < high else (low + high) / 2
        return float(factor)

    def _build_ranking_scorer(self, name: str, logits: np.ndarray, y: np.ndarray) -> Scorer:
        if self.kind == "binary":
            rankings = [self.build_ranking(logits, y)]
        else:
            z = _log_softmax(self._to_class_logits(logits))
            rankings = [Ranking(z[:, k], y == k) for k in np.flatnonzero(np.bincount(y))]
        area = Ranking.compute_auc if name == "auc" else Ranking.compute_average_precision
        return lambda weight: float(np.nanmean([area(ranking, weight) for ranking in rankings]))

    def _build_decision_scorer(
        self, name: str, logits: np.ndarray, y: np.ndarray, threshold: float | None
    ) -> Scorer:
        if self.kind == "binary" and threshold is None:
            second = self._rank_second_class(logits, y)
            return lambda w: float(
                self._score_decisions(name, count_by_threshold(second, w)[1]).max()
            )
        predicted = self.predict_classes(logits, threshold)
        return lambda w: float(
            self._score_decisions(name, count_confusions(predicted, y, w, self.classes))
        )

    def _score_decisions(self, name: str, counts: ConfusionCounts) -> np.ndarray:
        if name == "f1":
            return counts.compute_f1(self.positive if self.kind == "binary" else None)
        return counts.compute_balanced_accuracy()

    def _rank_second_class(self, logits: np.ndarray, y: np.ndarray) -> Ranking:
        return Ranking(expit(logits[:, 0].astype(np.float64)), y == 1)

    def _to_class_logits(self, logits: np.ndarray) -> np.ndarray:
        z = logits.astype(np.float64)
        return np.hstack([np.zeros_like(z), z]) if self.kind == "binary" else z


def resolve_row_weights(weight: np.ndarray | None, rows: int) -> np.ndarray:
    return np.ones(rows) if weight is None else np.asarray(weight, np.float64)


def _compute_weighted_mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return (values * weight).sum() / weight.sum()


def _has_two_classes(y: np.ndarray, weight: np.ndarray) -> bool:
    return bool(((y != y[weight.argmax()]) & (weight > 0)).any())


# These two are several times quicker than np.logaddexp, which is not vectorized.
def _softplus(z: np.ndarray) -> np.ndarray:
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def _log_softmax(z: np.ndarray) -> np.ndarray:
    # NumPy reduces slowly along a short last axis.
    z = np.ascontiguousarray(z.T)
    z = z - z.max(axis=0)
    return (z - np.log(np.exp(z).sum(axis=0))).T
