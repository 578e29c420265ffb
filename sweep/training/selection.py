"""Choose an ensemble from out-of-fold predictions: greedy forward selection with replacement.

Axes: candidate, row, output. The ensemble's logits are a weighted mean of its members'.
"""

from collections import Counter

import numpy as np

from sweep.metrics.scores import Task, resolve_row_weights

_MIN_STEPS = 32
_SHORTLIST_SIZE = 6
_FACTORS = np.geomspace(1, 1.5, 41)


def select_ensemble(
    task: Task,
    logits: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray | None,
    *,
    metric: str,
    max_members: int,
) -> dict[int, float]:
    """Return the weights of at most `max_members` candidates, by index, in descending order."""
    weight = resolve_row_weights(weight, len(y))
    flat = logits.reshape(len(logits), -1)
    squares = flat * flat

    def compute_mixture_loss(z: np.ndarray) -> float:
        return _compute_loss(task, metric, z, y, weight)

    selected = [min(range(len(logits)), key=lambda i: compute_mixture_loss(logits[i]))]
    mixed = logits[selected[0]].astype(np.float64)
    min_loss, best = compute_mixture_loss(mixed), selected.copy()
    for count in range(2, max(_MIN_STEPS, 2 * max_members) + 1):
        # The loss to second order ranks all candidates in two products; a few are then tried.
        gradient, curvature = (
            d * weight[:, None] for d in _compute_derivatives(task, metric, mixed, y)
        )
        linear = (gradient - curvature * mixed / count).ravel().astype(np.float32)
        change = flat @ linear + squares @ (curvature / (2 * count)).ravel().astype(np.float32)
        allowed = (
            np.arange(len(logits)) if len(set(selected)) < max_members else np.unique(selected)
        )
        shortlist = allowed[np.argsort(change[allowed], kind="stable")[:_SHORTLIST_SIZE]]
        mixtures = {int(i): mixed + (logits[i] - mixed) / count for i in shortlist}
        value, index = min((compute_mixture_loss(z), i) for i, z in mixtures.items())
        selected, mixed = [*selected, index], mixtures[index]
        if value < min_loss:
            min_loss, best = value, selected
    return {i: repeat_count / len(best) for i, repeat_count in Counter(best).most_common()}


def fit_ensemble_factor(
    task: Task, logits: np.ndarray, y: np.ndarray, weight: np.ndarray | None, *, metric: str
) -> float:
    """Return the factor that calibrates an ensemble's logits [row, output].

    A mean is underconfident. The factor is the square root of the best one for these rows, since
    they also chose the members.
    """
    best = min(_FACTORS, key=lambda factor: _compute_loss(task, metric, factor * logits, y, weight))
    return float(best**0.5)


def _compute_loss(
    task: Task, metric: str, z: np.ndarray, y: np.ndarray, weight: np.ndarray | None
) -> float:
    """Use a smooth loss: selection would overfit the steps of a counting or ranking metric."""
    return task.compute_metric(
        "mae" if metric == "mae" else "loss", z, y, weight
    ) + task.compute_overconfidence(z)


def _compute_derivatives(
    task: Task, metric: str, z: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and second derivatives of each row's loss by each of its logits."""
    if task.kind == "regression":
        error = z - y[:, None]
        if metric == "mae":
            return np.sign(error), np.full_like(z, 1 / max(np.abs(error).mean(), 1e-12))
        return error, np.ones_like(z)
    p = task.compute_probabilities(z)
    residual = p - (y[:, None] == np.arange(p.shape[1]))
    return residual[:, -z.shape[1] :], (p * (1 - p))[:, -z.shape[1] :]
