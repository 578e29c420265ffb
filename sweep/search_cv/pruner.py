"""Decide from a candidate's first folds whether it can still have the best mean score."""

import bisect
import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

MIN_REFERENCE_COUNT = 2
MAX_REFERENCE_COUNT = 5
MIN_WIN_PROBABILITY = 0.2


class FoldPruner:
    """Compares a candidate with the best completed ones on the same folds. Higher is better.

    Unlike epochs, folds have no trend, and one of five is a fifth of the cost. So `AshaPruner`,
    which never prunes at the first step, would save too little.
    """

    def __init__(self) -> None:
        self._references: list[np.ndarray] = []  # the fold scores of the best, best first

    @property
    def missing_reference_count(self) -> int:
        """The number of candidates that must complete before `should_prune` can be called."""
        return max(0, MIN_REFERENCE_COUNT - len(self._references))

    def record_completion(self, scores: Sequence[float]) -> None:
        """Record a candidate's finite scores on all folds."""
        bisect.insort(self._references, np.array(scores), key=lambda row: -row.mean())
        del self._references[MAX_REFERENCE_COUNT:]

    def should_prune(self, scores: Sequence[float]) -> bool:
        """Return whether `scores`, of the first folds, are unlikely to lead to the best mean."""
        references, count = np.array(self._references), len(scores)
        reference_count, fold_count = references.shape
        # A score is the candidate's mean, plus the fold's effect, plus noise.
        deviations = references - references.mean(axis=1, keepdims=True)
        fold_effects = deviations.mean(axis=0)
        degrees_of_freedom = (reference_count - 1) * (fold_count - 1)
        variance = np.square(deviations - fold_effects).sum() / degrees_of_freedom
        variance *= (1 / count - 1 / fold_count) * (1 + 1 / reference_count)
        margin = stats.t.isf(MIN_WIN_PROBABILITY, degrees_of_freedom) * math.sqrt(variance)
        upper_bound, best = np.mean(scores - fold_effects[:count]) + margin, references[0].mean()
        return bool(upper_bound < best) and not math.isclose(upper_bound, best)
