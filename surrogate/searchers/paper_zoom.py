"""The method of Sharma, Maiti and Sun (2021), "A Rapid and Effective Hyperparameter Tuning Method".

Train random configurations, fit a network to their cost, predict thousands of configurations, zoom
in on those predicted best, draw at random from the smaller ranges, and repeat. The paper zooms by
eye; here the new ranges are the box round the best-predicted tenth of the current ones.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from surrogate.models.mlp import PAPER, fit
from surrogate.searchers.search import Search
from surrogate.space.space import Space

CANDIDATE_COUNT = 4000
KEPT_COUNT = 400


class PaperZoom(Search):
    def __init__(self, space: Space, schedule: Sequence[int] = (100, 10, 5), seed: int = 0) -> None:
        super().__init__(space, sum(schedule), seed)
        self._ends = list(accumulate(schedule))
        self._box = np.zeros(len(space.axes)), np.ones(len(space.axes))
        self._choices = {
            j: axis.get_cell_centers(np.arange(len(axis.options)))
            for j, axis in enumerate(space.axes)
            if not axis.is_ordered
        }

    def _propose_points(self) -> np.ndarray:
        if self.asked >= self._ends[0]:
            if None in self.losses:
                return self._sample_points(0)
            self._shrink_box()
        return self._sample_points(min(end for end in self._ends if end > self.asked) - self.asked)

    def _sample_points(self, count: int) -> np.ndarray:
        points = self._rng.uniform(*self._box, (count, len(self.space.axes)))
        for j, positions in self._choices.items():
            points[:, j] = self._rng.choice(positions, count)
        return points

    def _shrink_box(self) -> None:
        observations = self._copy_history().compute_observations()
        points, losses = observations.points, observations.losses[:, 0]  # one objective only
        finite = np.isfinite(losses)
        if not finite.any() or not self.space.axes:
            return
        worst, spread = losses[finite].max(), np.ptp(losses[finite])
        cost = np.where(finite, losses, worst + (0.1 * spread or 1.0))
        network = fit(
            self.space.compute_features(points), cost, PAPER, int(self._rng.integers(2**31))
        )
        sampled = self._sample_points(CANDIDATE_COUNT)
        predicted = network.predict(self.space.compute_features(self.space.snap_points(sampled)))
        best = sampled[predicted.argsort(kind="stable")[:KEPT_COUNT]]
        self._box = best.min(axis=0), best.max(axis=0)
        self._choices = {j: np.unique(best[:, j]) for j in self._choices}
        self._record_region(best, best[:1])
