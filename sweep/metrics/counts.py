"""Weighted confusion counts, and the classification metrics computed from them."""

from dataclasses import dataclass

import numpy as np


class Ranking:
    """Rows in descending order of a score, with a threshold at each distinct score.

    Sorting is most of the work, so it is done once for any number of weightings.
    """

    def __init__(self, score: np.ndarray, positive: np.ndarray) -> None:
        self._order = np.argsort(-score)
        self._positive = positive[self._order]
        ordered = score[self._order]
        self._ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
        self.scores = ordered[self._ends]

    def sum_weights_above(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of positive and of negative rows at or above each of `scores`."""
        ordered = weight[self._order]
        positives = ordered * self._positive
        return positives.cumsum()[self._ends], (ordered - positives).cumsum()[self._ends]

    def compute_auc(self, weight: np.ndarray) -> float:
        """Return the probability that a positive row outranks a negative; a tie counts half."""
        true_positives, false_positives = self.sum_weights_above(weight)
        if not (true_positives[-1] and false_positives[-1]):
            return np.nan
        twice_below = 2 * (false_positives[-1] - false_positives) + np.diff(
            false_positives, prepend=0
        )
        return float(
            (np.diff(true_positives, prepend=0) * twice_below).sum()
            / true_positives[-1]
            / (2 * false_positives[-1])
        )

    def compute_average_precision(self, weight: np.ndarray) -> float:
        true_positives, false_positives = self.sum_weights_above(weight)
        if not (true_positives[-1] and false_positives[-1]):
            return np.nan
        return float(
            (
                np.diff(true_positives, prepend=0)
                * safe_divide(true_positives, true_positives + false_positives)
            ).sum()
            / true_positives[-1]
        )


@dataclass(frozen=True)
class ConfusionCounts:
    """Weights of rows, each [class] or, for many thresholds at once, [class, threshold]."""

    correct: np.ndarray
    true: np.ndarray
    predicted: np.ndarray

    def compute_f1(self, positive: int | None) -> np.ndarray:
        """Return one class's F1, or the mean over the classes that occur or are predicted."""
        totals = self.true + self.predicted
        by_class = safe_divide(2 * self.correct, totals)
        return (
            by_class.sum(axis=0) / (totals > 0).sum(axis=0)
            if positive is None
            else by_class[positive]
        )

    def compute_balanced_accuracy(self) -> np.ndarray:
        return safe_divide(self.correct, self.true).sum(axis=0) / (self.true > 0).sum(axis=0)


def count_confusions(
    predicted: np.ndarray, y: np.ndarray, weight: np.ndarray, classes: int
) -> ConfusionCounts:
    return ConfusionCounts(
        correct=np.bincount(y, weight * (predicted == y), classes),
        true=np.bincount(y, weight, classes),
        predicted=np.bincount(predicted, weight, classes),
    )


def count_by_threshold(ranking: Ranking, weight: np.ndarray) -> tuple[np.ndarray, ConfusionCounts]:
    """Return every distinct threshold on the second class's probability, and its counts.

    Each threshold lies midway between two rows, which maximizes the margin for new rows.
    """
    true_positives, false_positives = (
        np.append(0.0, side) for side in ranking.sum_weights_above(weight)
    )
    upper, lower = np.append(1.0, ranking.scores), np.append(ranking.scores, 0.0)
    thresholds = np.clip((upper + lower) / 2, np.nextafter(lower, 2), 1)
    thresholds[-1] = ranking.scores[-1] / 2
    # No threshold excludes a row of probability 1.
    start = int(ranking.scores[0] == 1)
    true_positives, false_positives, predicted_positives = (
        true_positives[start:],
        false_positives[start:],
        (true_positives + false_positives)[start:],
    )
    return thresholds[start:], ConfusionCounts(
        correct=np.stack([false_positives[-1] - false_positives, true_positives]),
        true=np.array([[false_positives[-1]], [true_positives[-1]]]),
        predicted=np.stack([predicted_positives[-1] - predicted_positives, predicted_positives]),
    )


def safe_divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, with 0 / 0 = 0."""
    return numerator / np.where(denominator > 0, denominator, 1)
