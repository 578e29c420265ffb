"""The paper's inverse network, from (width, target cost, target accuracy) to dropout.

It fails because dropout is not a function of those three: one cost is reached on both walls of
the trough. `find_conflicting_pair` shows this on real trials.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from surrogate.analysis.holdout import compute_mean_error, split_holdout
from surrogate.models import mlp

MAX_INPUT_DISTANCE = 0.1  # in standard deviations of each input
MIN_DROPOUT_GAP = 0.2  # as a fraction of the range of dropout


@dataclass(frozen=True)
class Inverse:
    error: float  # mean absolute error in dropout, on held-out trials
    target_cost: float
    target_accuracy: float
    units: np.ndarray
    dropout: (
        np.ndarray
    )  # its prediction at each of `units`, asked for the best cost and accuracy seen
    conflicting_pair: tuple[int, int] | None


def fit_inverse(
    units: np.ndarray, dropout: np.ndarray, cost: np.ndarray, accuracy: np.ndarray
) -> Inverse:
    x = np.column_stack([np.log2(units), cost, accuracy])
    fitted, held = split_holdout(len(x))
    network = mlp.fit(x[fitted], dropout[fitted], mlp.PAPER)
    error = compute_mean_error(np.clip(network.predict(x[held]), 0, 1), dropout[held])
    widths = np.geomspace(units.min(), units.max(), 60)
    targets = float(cost.min()), float(accuracy.max())
    predictions = network.predict(
        np.column_stack([np.log2(widths), np.tile(targets, (len(widths), 1))])
    )
    # A pair on the trough's two walls says more than a pair on a plateau of untrained networks.
    good = np.flatnonzero(cost <= np.quantile(cost, 0.25))
    pair = find_conflicting_pair(x[good], dropout[good])
    clash = (int(good[pair[0]]), int(good[pair[1]])) if pair else find_conflicting_pair(x, dropout)
    return Inverse(error, *targets, widths, np.clip(predictions, 0, 1), clash)


def find_conflicting_pair(x: np.ndarray, dropout: np.ndarray) -> tuple[int, int] | None:
    """Of the trials whose inputs `x` [n, f] are alike, the two furthest apart in dropout.

    The lower dropout comes first. None if no such pair is far apart.
    """
    scaled = x / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    distance, near = KDTree(scaled).query(scaled, k=range(1, min(len(x), 32) + 1), p=np.inf)
    gaps = np.where(distance <= MAX_INPUT_DISTANCE, dropout[near] - dropout[:, None], 0)
    low, neighbour = np.unravel_index(gaps.argmax(), gaps.shape)
    if gaps[low, neighbour] <= MIN_DROPOUT_GAP * np.ptp(dropout):
        return None
    return int(low), int(near[low, neighbour])
