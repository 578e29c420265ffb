"""What a finished search may conclude: which trials are best, and whether any really is."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from surrogate.models.rank_surrogate import RankSurrogate, compute_gaussian_ranks, compute_scores
from surrogate.space.space import Space

OBSERVED_WEIGHT = 0.2  # the weight of a trial's own result beside the surrogate's mean
SIGNIFICANCE_LEVEL = 0.05
MIN_TRIAL_COUNT = 30  # with fewer, the test often misses an ordinary surface
MIN_REPEAT_COUNT = 4  # a coarse score, such as an accuracy, can repeat once or twice by chance
MAX_TESTED_TRIALS = 1000  # the test's cost is quadratic


def rank(
    space: Space, configs: Sequence[Mapping[str, Any]], losses: Sequence[float], seed: int = 0
) -> list[int]:
    """Indices of the trials, best first by the surrogate's mean. Lower losses are better.

    A configuration that lies outside the space, or has a NaN or infinite loss in any of its
    trials, informs the surrogate but is not listed.

    Args:
        space: The search space.
        configs: Each trial's configuration.
        losses: Each trial's loss.
        seed: The surrogate's seed.
    """
    index, points, y = _encode_trials(space, configs, losses)
    failed = {point.tobytes() for point in points[~np.isfinite(y)]}
    listed = np.flatnonzero(
        [
            point.tobytes() not in failed and space.contains(configs[i])
            for i, point in zip(index, points, strict=True)
        ]
    )
    if len(listed) > 1:
        surrogate = RankSurrogate(space, np.random.default_rng(seed))
        surrogate.fit(np.arange(len(y)), points, y)
        # A smooth fit cannot order the trials near an optimum; their observed losses can.
        observed = compute_scores(y)
        mean = surrogate.predict_members(points[listed]).mean(axis=0)
        listed = listed[
            np.argsort(mean + OBSERVED_WEIGHT * (observed[listed] - mean), kind="stable")
        ]
    return index[listed].tolist()


def detect_signal(
    space: Space,
    configs: Sequence[Mapping[str, Any]],
    losses: Sequence[float],
    repeats: Sequence[Sequence[float]] = (),
) -> bool | None:
    """Whether the configuration matters; None if the trials are too few to tell.

    `repeats` has the losses of some configurations, each on several seeds. If those agree
    exactly there is no noise, and any difference between trials is real.
    """
    _, points, y = _encode_trials(space, configs, losses)
    if not space.axes:
        return False
    are_repeats_equal = all(
        np.isfinite(observed).all() and len(set(observed)) <= 1 for observed in repeats
    )
    if are_repeats_equal and sum(len(observed[1:]) for observed in repeats) >= MIN_REPEAT_COUNT:
        finite = np.isfinite(y)
        tried = np.column_stack([points, y])[finite]
        distinct_count = len(np.unique(points[finite], axis=0))
        # A configuration that was tried twice with two results shows noise after all.
        if len(set(y[finite])) > 1 and len(np.unique(tried, axis=0)) == distinct_count:
            return True
    if has_signal(space, configs, losses):
        return True
    return False if len(y) >= MIN_TRIAL_COUNT else None


def has_signal(
    space: Space, configs: Sequence[Mapping[str, Any]], losses: Sequence[float], seed: int = 0
) -> bool:
    """Whether the losses depend on the configuration beyond noise, at the 5% level.

    Give the trials in the order proposed. Each is forecast from its earlier neighbours alone, so
    the test holds its level even when a search has concentrated around trials with favorable noise.

    Args:
        space: The search space.
        configs: Each trial's configuration.
        losses: Each trial's loss.
        seed: The seed of the test's random numbers.
    """
    _, points, y = _encode_trials(space, configs, losses)
    if len(y) > MAX_TESTED_TRIALS:
        kept = np.sort(np.random.default_rng(seed).permutation(len(y))[:MAX_TESTED_TRIALS])
        points, y = points[kept], y[kept]
    varying = [j for j in range(len(space.axes)) if len(np.unique(points[:, j])) > 1]
    if len(y) < 4 or not varying or not np.ptp(ranks := compute_gaussian_ranks(y)):
        return False
    ranks = (ranks - ranks.mean()) / ranks.std()
    total, axis_forecasts = np.zeros((len(y), len(y))), []
    for j in varying:
        gap = np.abs(points[:, [j]] - points[:, j])
        distance = gap if space.axes[j].is_ordered else 0.5 * (gap > 0)
        total += distance
        axis_forecasts.append(_forecast_from_neighbors(np.exp(-distance / 0.2), ranks))
    joint = _forecast_from_neighbors(np.exp(-total / (0.07 * len(varying))), ranks)
    # Half of the level goes to the axes together, and half to each alone, for when few matter.
    forecasts = [(joint + np.mean(axis_forecasts, axis=0), SIGNIFICANCE_LEVEL / 2)]
    forecasts += [
        (forecast, SIGNIFICANCE_LEVEL / 2 / len(axis_forecasts)) for forecast in axis_forecasts
    ]
    residuals = ranks - _compute_preceding_means(ranks)
    return any(
        forecast @ residuals > NormalDist().inv_cdf(1 - level) * np.linalg.norm(forecast) + 1e-9
        for forecast, level in forecasts
    )


def _compute_preceding_means(values: np.ndarray) -> np.ndarray:
    return (np.cumsum(values) - values) / np.maximum(np.arange(len(values)), 1)


def _forecast_from_neighbors(similarity: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """How far each trial's earlier neighbours lie from the mean of all earlier trials."""
    earlier = np.tril(similarity, -1)
    weight = earlier.sum(axis=1)
    return (earlier @ ranks - weight * _compute_preceding_means(ranks)) / (weight + 0.3)


def _encode_trials(
    space: Space, configs: Sequence[Mapping[str, Any]], losses: Sequence[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices, points and losses of the trials that every axis can encode."""
    if len(configs) != len(losses):
        raise ValueError(f"configs ({len(configs)}) and losses ({len(losses)}) must be as many")
    index = np.flatnonzero([space.can_encode(config) for config in configs])
    return index, space.encode([configs[i] for i in index.tolist()]), np.array(losses, float)[index]
