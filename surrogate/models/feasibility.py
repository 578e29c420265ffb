"""A surrogate for each constraint, which predicts how far a point is from being feasible."""

from collections.abc import Mapping, Sequence

import numpy as np

from surrogate.models.rank_surrogate import RankSurrogate
from surrogate.space.space import Space

MAX_ROW_COUNT = 2048
MARGIN = 0.5  # in standard deviations of the members, since an infeasible trial cannot win


class FeasibilityModel:
    """A constraint is met where its value is at most 0. Each fit starts from the one before."""

    def __init__(self, space: Space, rng: np.random.Generator, is_rolling: bool = False) -> None:
        self._space, self._rng, self._is_rolling = space, rng, is_rolling
        self._surrogates: dict[int, RankSurrogate] = {}  # of the constraints that were violated
        self._thresholds: dict[int, float] = {}

    def fit(self, points: np.ndarray, violations: Mapping[int, Sequence[float]]) -> None:
        """`violations` has the constraints' values, or NaN, for some rows of `points`."""
        trials = np.array(sorted(violations))
        for index, values in enumerate(np.array([violations[trial] for trial in trials]).T):
            rows = np.flatnonzero(np.isfinite(values))[-MAX_ROW_COUNT:]
            if not (values[rows] > 0).any():
                continue
            if index not in self._surrogates:
                self._surrogates[index] = RankSurrogate(self._space, self._rng, self._is_rolling)
            self._surrogates[index].fit(trials[rows], points[trials[rows]], values[rows])
            self._thresholds[index] = self._surrogates[index].compute_boundary_score(0.0)

    def predict_violation(self, points: np.ndarray) -> np.ndarray:
        """Return [point]: 0 where all constraints are likely met, and more the farther they are."""
        total = np.zeros(len(points))
        for index, surrogate in self._surrogates.items():
            members = surrogate.predict_members(points)
            scores = members.mean(axis=0) + MARGIN * members.std(axis=0)
            total += np.maximum(scores - self._thresholds[index], 0)
        return total
