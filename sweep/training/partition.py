"""Partition trials into groups that are each padded to one set of widths."""

from collections.abc import Callable, Iterator

import numpy as np

# Seconds [...] to compile widths [..., layer] and to train a count [...] of trials padded to them.
CostFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def partition_by_widths(widths: np.ndarray, estimate_cost: CostFunction) -> Iterator[np.ndarray]:
    """Yield each group's indices into `widths` [trial, layer], splitting while the cost falls."""
    pending = [np.arange(len(widths))]
    while pending:
        group = pending.pop()
        if (is_narrow := _find_best_split(widths[group], estimate_cost)) is None:
            yield group
        else:
            pending += [group[~is_narrow], group[is_narrow]]


def _find_best_split(widths: np.ndarray, estimate_cost: CostFunction) -> np.ndarray | None:
    """Return a mask of the trials below the best threshold on one layer's width, if any saves."""
    count = len(widths)
    min_seconds, is_narrow = estimate_cost(widths.max(axis=0), np.array(count)), None
    for layer in widths.T:
        order = np.argsort(layer)
        splits = np.flatnonzero(np.diff(layer[order])) + 1
        if not len(splits):
            continue
        below = np.maximum.accumulate(widths[order])[splits - 1]
        above = np.maximum.accumulate(widths[order[::-1]])[count - 1 - splits]
        seconds = estimate_cost(below, splits) + estimate_cost(above, count - splits)
        if seconds.min() < min_seconds:
            min_seconds, is_narrow = seconds.min(), layer < layer[order[splits[seconds.argmin()]]]
    return is_narrow
