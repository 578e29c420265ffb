"""The zoom: a Sobol start, then rounds drawn from near the best-predicted trials."""

import numpy as np

from surrogate.models.gaussian_process import limit_blas_threads
from surrogate.searchers.planner import (
    CANDIDATE_COUNT,
    INITIAL_TRIAL_COUNT,
    Plan,
    Planner,
    PlanRequest,
)
from surrogate.searchers.search import Search
from surrogate.space.neighbors import sample_uniform_points
from surrogate.space.space import Space

__all__ = ["INITIAL_TRIAL_COUNT", "Zoom"]


class Zoom(Search):
    """Fits its surrogate inside `ask`, once a round, to the results and reports received so far.

    Args:
        space: The search space.
        budget: The number of trials to propose.
        round_size: The number of trials proposed from one fit.
        seed: With the sequence of calls, it determines every proposal.
    """

    def __init__(
        self, space: Space, budget: int = 115, round_size: int = 10, seed: int = 0
    ) -> None:
        from scipy.stats.qmc import Sobol

        super().__init__(space, budget, seed)
        self.round_size = round_size
        self._sobol = Sobol(len(space.axes), rng=np.random.default_rng([seed, 0x50B01]))
        self._planner = Planner(space, self._rng)

    def _propose_points(self) -> np.ndarray:
        count = min(self.round_size - self.asked % self.round_size, self.budget - self.asked)
        request = PlanRequest(self._copy_history(), self.asked, count, self.budget)
        with limit_blas_threads():
            plan = self._planner.create_plan(request)
        if plan is None:
            return self._sample_initial_point()
        points = np.vstack([plan.points, self._repeat_best(plan, count - len(plan.points))])
        self._record_region(np.vstack([plan.centers, points]), plan.centers)
        return points

    def _repeat_best(self, plan: Plan, count: int) -> np.ndarray:
        """Fill a round in an exhausted space with repeats, which at least average out noise."""
        center_count = len(plan.centers)
        if count and self._objective_count == 1:
            distinct_count = len(np.unique(self._get_tried_points(), axis=0)) + len(plan.points)
            center_count = min(center_count, max(1, distinct_count // 4))
        return plan.centers[np.arange(count) % center_count]

    def _sample_initial_point(self) -> np.ndarray:
        point = self.space.snap_points(self._sobol.random(1))
        if not len(self._remove_tried(point)):
            spare = self._remove_tried(
                sample_uniform_points(self.space, CANDIDATE_COUNT, self._rng)
            )
            return np.vstack([spare, point])[:1]
        return point
