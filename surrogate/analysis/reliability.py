"""How far to trust the surrogate: its error on trials that it has not seen."""

from dataclasses import dataclass

import numpy as np

from surrogate.analysis.holdout import compute_mean_error, require_min_count, split_holdout
from surrogate.analysis.surface import MIN_TRIALS, fit_surface
from surrogate.space.space import Space

SUFFICIENT_ERROR_RATIO = 1.1  # an error within 10% of that with all the trials


@dataclass(frozen=True)
class ErrorCurve:
    """The mean absolute error on one held-out fifth, by the number of trials fitted."""

    trials: np.ndarray
    errors: np.ndarray
    standard_errors: np.ndarray
    constant_error: float  # for always predicting the median

    @property
    def beats_constant(self) -> bool:
        return bool(self.errors[-1] + self.standard_errors[-1] < self.constant_error)

    @property
    def sufficient_trial_count(self) -> int | None:
        """The fewest trials from which on the error stays near its last value.

        None if only the last size qualifies, or if the surrogate has learnt nothing yet.
        """
        too_high = np.flatnonzero(self.errors > SUFFICIENT_ERROR_RATIO * self.errors[-1])
        first = too_high[-1] + 1 if len(too_high) else 0
        level = first < len(self.trials) - 1 and self.beats_constant
        return int(self.trials[first]) if level else None


@dataclass(frozen=True)
class Forecast:
    """Predictions for the trials from index `seen` on, by a surrogate of those before it."""

    seen: int
    predicted: np.ndarray
    actual: np.ndarray

    @property
    def error(self) -> float:
        return compute_mean_error(self.predicted, self.actual)

    @property
    def bias(self) -> float:
        return float(np.mean(self.predicted - self.actual))

    def scatter(self, sign: int) -> float:
        """The root mean square miss among the better-predicted half: the error near the floor."""
        good = np.argsort(sign * self.predicted)[: max(5, len(self.actual) // 2)]
        return float(np.sqrt(np.mean((self.predicted - self.actual)[good] ** 2)))


def compute_error_curve(
    space: Space, points: np.ndarray, values: np.ndarray, sign: int = 1, sizes: int = 7
) -> ErrorCurve:
    """Halves the fitted trials up to `sizes` - 1 times. The trials must not be steered."""
    fitted, held = split_holdout(len(values))
    counts = [n for k in reversed(range(sizes)) if (n := len(fitted) >> k) >= MIN_TRIALS]
    errors = np.empty((len(counts), len(held)))
    for row, count in enumerate(counts):
        surface = fit_surface(space, points[fitted[:count]], values[fitted[:count]], sign)
        errors[row] = np.abs(surface.predict(points[held]) - values[held])
    return ErrorCurve(
        np.array(counts),
        errors.mean(axis=1),
        errors.std(axis=1, ddof=1) / np.sqrt(len(held)),
        compute_mean_error(np.median(values[fitted]), values[held]),
    )


def compute_forecast(
    space: Space, points: np.ndarray, values: np.ndarray, seen: int, sign: int = 1
) -> Forecast:
    """The trials must be in the order of their training."""
    require_min_count(seen, MIN_TRIALS, "earlier trials")
    require_min_count(len(values) - seen, 5, "later trials")
    surface = fit_surface(space, points[:seen], values[:seen], sign)
    return Forecast(seen, surface.predict(points[seen:]), values[seen:])
