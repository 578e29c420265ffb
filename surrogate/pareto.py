"""Several objectives: which trials are on the front, and how much a new one would add to it.

Losses are [n, k], for n trials and k objectives, and lower is better on each.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from surrogate.space.space import Space

RAY_COUNT = 64
MARGIN = 0.1  # how far beyond the front's ends a trial is still worth something


def undominated(losses: np.ndarray) -> np.ndarray:
    """Indices, by the first objective, of the finite rows that no other row beats or equals on all.

    Of equal rows, the first stands for all.
    """
    remaining = np.lexsort(losses.T[::-1])
    remaining, kept = remaining[np.isfinite(losses[remaining]).all(axis=1)], []
    while len(remaining):
        kept.append(remaining[0])
        remaining = remaining[(losses[remaining] < losses[remaining[0]]).any(axis=1)]
    return np.array(kept, int)


def front(space: Space, configs: Sequence[Mapping[str, Any]], losses: Any) -> list[int]:
    """Indices of the trials on the front, best on the first objective first.

    Repeats of a configuration count once, at their mean. One that lies outside the space, or
    failed in any of its trials, is not listed.

    Args:
        space: The search space.
        configs: Each trial's configuration.
        losses: [trial, objective]; lower is better.
    """
    inside = np.flatnonzero([space.contains(config) for config in configs])
    if not len(inside):
        return []
    points = space.encode([configs[i] for i in inside.tolist()])
    _, first, group = np.unique(points, axis=0, return_index=True, return_inverse=True)
    rows = np.array(losses, float)[inside]
    totals = np.zeros((len(first), rows.shape[1]))
    np.add.at(totals, group, np.where(np.isfinite(rows), rows, np.nan))
    return inside[first[undominated(totals / np.bincount(group)[:, None])]].tolist()


class Hypervolume:
    """The volume between the front and a point just beyond its worst ends.

    It is measured along random rays from that point, which works for any number of objectives
    (Zhang and Golovin, 2020, "Random Hypervolume Scalarizations").
    """

    def __init__(self, losses: np.ndarray, rng: np.random.Generator) -> None:
        best = losses[undominated(losses)]
        self._power = losses.shape[1]
        # While one trial is best on everything, the other trials give the scale.
        spread = np.ptp(losses, axis=0)
        span = np.where(np.ptp(best, axis=0) > 0, np.ptp(best, axis=0), spread + (spread == 0))
        self._reference_point = best.min(axis=0) + (1 + MARGIN) * span
        rays = np.abs(rng.normal(size=(RAY_COUNT, self._power)))
        self._steps = span * rays / np.linalg.norm(rays, axis=1, keepdims=True)
        self._reached = self.compute_ray_lengths(best).max(axis=0)

    def compute_ray_lengths(self, losses: np.ndarray) -> np.ndarray:
        """[..., k] -> [..., ray]: how far along each ray the volume of these losses extends."""
        distances = np.moveaxis(self._reference_point - losses, -1, 0)[..., None]
        return np.minimum.reduce(
            [a / step for a, step in zip(distances, self._steps.T, strict=True)]
        )

    def compute_gain(self, reach: np.ndarray) -> np.ndarray:
        """[..., ray] -> [...]: the volume added, or else a little below 0 for a near miss."""
        added = np.maximum(reach, self._reached) ** self._power - self._reached**self._power
        return added.sum(axis=-1) + 1e-6 * np.minimum((reach - self._reached).max(axis=-1), 0)

    def add_point(self, reach: np.ndarray) -> None:
        self._reached = np.maximum(self._reached, reach)
