"""95% intervals for scores on the test rows, or the reason that the rows cannot give any.

Rows of one group are not independent, so the unit of evidence is the group. A score is computed
again with each group left out (the jackknife), and the spread of those values gives Student's t
interval. Unlike a bootstrap's, its coverage holds with few groups, and with groups of unequal size.
Blocks of time are not independent either, so they count as fewer according to their correlation.
"""

import numpy as np
from scipy.special import stdtrit

from sweep.metrics.scores import Scorer, Task

# Six is the fewest that all favour one of two equal models less than 5% of the time.
MIN_GROUPS = 6
_MIN_EFFECTIVE_GROUPS = 4.0
_UNOBSERVED_SKEWNESS = 1.25
_MIN_BLOCKS, _MAX_BLOCKS = 30, 200
_TIME_BLOCK_COUNT = 20
_AUTOCORRELATIONS = np.linspace(0, 0.98, 50)  # between adjacent time blocks; the prior is uniform
_LOGIT_BUDGET = 1e7  # logits scored for one interval, within those bounds
_Z = 1.959964

Interval = list[float]


class IntervalEstimator:
    """Confidence intervals on the test rows. If `caveat` is set, every interval is None.

    With `by_time`, `groups` are the result of `group_by_time_block`.
    """

    def __init__(
        self,
        task: Task,
        y: np.ndarray,
        weight: np.ndarray,
        groups: np.ndarray,
        by_time: bool = False,
    ) -> None:
        group = np.unique(groups, return_inverse=True)[1]
        group_weight = np.bincount(group, weight)
        self.groups = int(np.count_nonzero(group_weight))
        self._weight, self._by_time = weight, by_time
        self._effective_group_count = _compute_effective_count(group_weight)
        self._min_effective_count = self._effective_group_count
        self.caveat = None if self._effective_group_count else "few groups"
        if task.classes:
            # However many the rows, the evidence is no more than that of the rarer side.
            is_majority = y == np.bincount(y.astype(int), weight).argmax()
            sides = [np.bincount(group, weight * side) for side in (is_majority, ~is_majority)]
            self._min_effective_count = min(
                self._effective_group_count, *map(_compute_effective_count, sides)
            )
            if not sides[1].any():
                self.caveat = "one class"
            elif not self._min_effective_count:
                self.caveat = self.caveat or "rare class"
        # Pooling groups at random keeps the variance of a score, and bounds the work.
        affordable = np.clip(_LOGIT_BUDGET // (len(y) * task.outputs), _MIN_BLOCKS, _MAX_BLOCKS)
        self._block_count = min(self.groups, int(affordable))
        block = np.zeros(len(group_weight), int)
        order = np.arange if by_time else np.random.default_rng(0).permutation
        block[group_weight > 0] = order(self.groups) % max(self._block_count, 1)
        self._block = block[group]

    def compute_jackknife(self, scorer: Scorer) -> np.ndarray:
        """Return the score on all rows, then without each block. Differences give a paired test."""
        if self.caveat:
            return np.full(1, np.nan)
        left_out = (self._weight * (self._block != k) for k in range(self._block_count))
        return np.array([scorer(self._weight), *map(scorer, left_out)])

    def compute_interval(self, values: np.ndarray) -> Interval | None:
        if not np.isfinite(values).all():
            return None
        error, skewness = self._compute_error_and_skewness(values[1:])
        t = float(stdtrit(min(self._min_effective_count, self._block_count) - 1, 0.975))
        # A few large losses skew a mean, which lengthens one side (the Cornish-Fisher term).
        # A small sample may lack those rows altogether, so both sides allow for some skew unseen.
        unobserved_skew = _UNOBSERVED_SKEWNESS / self._min_effective_count**0.5
        observed_skew = skewness / self._block_count**0.5
        below, above = (
            t + (unobserved_skew + max(k * observed_skew, 0)) * (2 * t**2 + 1) / 6 for k in (-1, 1)
        )
        return [float(values[0] - error * below), float(values[0] + error * above)]

    def compute_loss_interval(self, values: np.ndarray) -> Interval | None:
        interval = self.compute_interval(values)
        return interval and [max(interval[0], 0.0), interval[1]]

    def compute_accuracy_interval(self, accuracy: float) -> Interval | None:
        return (
            None
            if self.caveat
            else _compute_wilson_interval(accuracy, self._effective_group_count, _Z)
        )

    def compute_proportion_interval(self, values: np.ndarray) -> Interval | None:
        """For a score from 0 to 1: Wilson's interval for as many rows as would give its spread."""
        if not np.isfinite(values).all():
            return None
        proportion = float(np.clip(values[0], 0, 1))
        error, _ = self._compute_error_and_skewness(values[1:])
        count = (
            proportion * (1 - proportion) / error**2 if error > 1e-9 else self._min_effective_count
        )
        return _compute_wilson_interval(
            proportion, count, float(stdtrit(self._min_effective_count - 1, 0.975))
        )

    def _compute_error_and_skewness(self, left_out: np.ndarray) -> tuple[float, float]:
        """Return a score's standard error, and the skewness of the blocks' contributions."""
        contributions = left_out.mean() - left_out
        if not (deviation := float(contributions.std())):
            return 0.0, 0.0
        inflation = estimate_error_inflation(contributions) if self._by_time else 1.0
        error = deviation * (len(contributions) - 1) ** 0.5
        return error * inflation, float(np.mean((contributions / deviation) ** 3))


def group_by_time_block(timestamps: np.ndarray) -> np.ndarray:
    """Group rows that were split by time, where neighbours have correlated errors.

    Groups are contiguous and of about equal size, and rows with one timestamp stay together.
    """
    return np.sort(timestamps).searchsorted(timestamps) * _TIME_BLOCK_COUNT // len(timestamps)


def _compute_effective_count(group_weight: np.ndarray) -> float:
    """Return Kish's effective number of groups, or 0 if there are too few."""
    if np.count_nonzero(group_weight) < MIN_GROUPS:
        return 0.0
    count = float(group_weight.sum() ** 2 / (group_weight**2).sum())
    return count if count >= _MIN_EFFECTIVE_GROUPS else 0.0


def estimate_error_inflation(series: np.ndarray) -> float:
    """Return the factor by which autocorrelation raises the standard error of a series' mean.

    The series is taken as first-order autoregressive. It is too short to determine the
    coefficient, so the factor is averaged over the coefficient's posterior.
    """
    if not series.std():
        return 1.0
    series = (series - series.mean()) / series.std()
    count, indices = len(series), np.arange(len(series))
    correlation = _AUTOCORRELATIONS[:, None, None] ** np.abs(indices - indices[:, None])
    precision = np.linalg.inv(correlation)
    information = precision.sum(axis=(1, 2))
    residual = precision @ series @ series - (precision.sum(axis=1) @ series) ** 2 / information
    # The restricted likelihood, in which the mean and the variance are integrated out.
    likelihood = (np.linalg.det(correlation) * information * residual ** (count - 1)) ** -0.5
    inflation = (residual * correlation.mean(axis=(1, 2))) ** 0.5
    return max(float(np.average(inflation, weights=likelihood)), 1.0)


def _compute_wilson_interval(proportion: float, count: float, quantile: float) -> Interval:
    """Unlike a plain interval, this is not a single point when every row is right."""
    shrinkage = quantile**2 / count
    centre = (proportion + shrinkage / 2) / (1 + shrinkage)
    half_width = (
        quantile
        * (proportion * (1 - proportion) / count + shrinkage / (4 * count)) ** 0.5
        / (1 + shrinkage)
    )
    return [max(centre - half_width, 0.0), min(centre + half_width, 1.0)]
