"""The zoom's acquisition step: fit the surrogates, and choose points near the best trials.

The region is chosen from all trials for each plan, so it moves and grows as well as shrinks.
Lower scores are better throughout, and their unit is the spread of all trials' scores.
"""

from dataclasses import dataclass

import numpy as np

from surrogate.models.feasibility import FeasibilityModel
from surrogate.models.rank_surrogate import RankSurrogate
from surrogate.pareto import Hypervolume, undominated
from surrogate.searchers.history import History, Observations
from surrogate.space.neighbors import (
    compute_kernel,
    embed_points,
    remove_tried,
    sample_neighbors,
    sample_uniform_points,
)
from surrogate.space.space import Space

INITIAL_TRIAL_COUNT = 10
CENTER_COUNT = 8
CANDIDATE_COUNT = 800
MAX_NOVELTY_BONUS = 2.5  # the last member's bonus for a candidate with no trial near it
DECAY_TRIAL_COUNT = 20  # the bonus decays over the last trials, when no follow-up is possible
EXPLORATION_SCALES = (0.0, 5.0)  # in standard deviations: on a front, slots alternate between them
POLISH_PERIOD = 10  # one trial in each period polishes, or two if the objective is noise-free
CENTER_PENALTY, SLOT_PENALTY = 0.5, 0.15  # for coinciding with an earlier selection
VIOLATION_PENALTY = 10.0  # far above what a point can gain by crossing a constraint's bound
MAX_ROLLING_ROWS = 2048
MAX_ROLLING_FRONT_COUNT = 24  # each slot on a front costs a pass over all candidates and rays


@dataclass(frozen=True)
class PlanRequest:
    """The trials so far, and the slots to fill."""

    history: History
    first_slot: int  # the number of trials proposed so far
    count: int
    budget: int


@dataclass(frozen=True)
class Plan:
    """Untried points in the order to try them; fewer than requested if the space is exhausted."""

    centers: np.ndarray
    points: np.ndarray


class Planner:
    """Holds one surrogate for each objective, and updates them for each plan.

    Args:
        space: The search space.
        rng: The source of all randomness.
        is_rolling: Whether a plan may be replaced before it is used up. Then every prefix of a
            plan is representative of it, and the cost of a plan is bounded.
    """

    def __init__(self, space: Space, rng: np.random.Generator, is_rolling: bool = False) -> None:
        self._space, self._rng, self._is_rolling = space, rng, is_rolling
        self._surrogates = [RankSurrogate(space, rng, is_rolling)]
        self._feasibility = FeasibilityModel(space, rng, is_rolling)

    def create_plan(self, request: PlanRequest) -> Plan | None:
        """Return the next points, or None if the results are too few or all equal."""
        observations = request.history.compute_observations()
        losses = observations.losses
        if (
            len(request.history.points) < INITIAL_TRIAL_COUNT
            or len(losses) < INITIAL_TRIAL_COUNT / 2
        ):
            return None
        if len(np.unique(np.nan_to_num(losses, nan=np.inf), axis=0)) < 2:
            return None
        if self._is_rolling:
            observations = _limit_rows(observations)
        while len(self._surrogates) < losses.shape[1]:
            self._surrogates.append(RankSurrogate(self._space, self._rng, self._is_rolling))
        for j, surrogate in enumerate(self._surrogates):
            surrogate.fit(
                observations.trials,
                observations.points,
                observations.losses[:, j],
                observations.variances[:, j],
            )
        usable = observations.select_rows(np.isfinite(observations.losses[:, 0]))
        self._feasibility.fit(request.history.points, request.history.violations)
        is_feasible = ~np.isin(usable.trials, request.history.find_infeasible_trials())
        if is_feasible.any():
            usable = usable.select_rows(is_feasible)
        if losses.shape[1] == 1 or not is_feasible.any():
            return self._plan_near_best(request, usable)
        return self._plan_along_front(request, usable)

    def _plan_near_best(self, request: PlanRequest, observations: Observations) -> Plan:
        centers = self._select_centers(observations.points)
        size = max(CANDIDATE_COUNT, 8 * request.count)
        near = sample_neighbors(self._space, centers, size, self._rng)
        leads = near[self._compute_scores(request, near).argmin(axis=1)]
        near = np.vstack([near, sample_neighbors(self._space, leads, size // 2, self._rng)])
        polish_slots, polished = self._sample_polish_points(request)
        candidates = self._collect_candidates(request, near, polished)
        # Each slot follows one member, so a plan spreads out as far as the members disagree.
        shift = request.first_slot + (0 if self._is_rolling else len(polished))
        scores = np.roll(self._compute_scores(request, candidates), -shift, axis=0)
        if self._is_rolling:
            slots = np.delete(np.arange(request.count), polish_slots)
            points = self._select_points(candidates, scores[slots % len(scores)], len(slots))
            indices = np.minimum(polish_slots - np.arange(len(polished)), len(points))
            return Plan(centers, np.insert(points, indices, polished, axis=0))
        points = self._select_points(candidates, scores, request.count - len(polished))
        return Plan(centers, np.vstack([polished, points]))

    def _sample_polish_points(self, request: PlanRequest) -> tuple[np.ndarray, np.ndarray]:
        """Return the slots that try the local surrogate's minimum, and their points."""
        local = self._surrogates[0].local_surrogate
        if not local or request.history.find_infeasible_trials():
            return np.empty(0, int), np.empty((0, len(self._space.axes)))
        phases = (request.first_slot + np.arange(request.count)) % POLISH_PERIOD
        slots = np.flatnonzero(phases < 1 + local.is_exact)
        points = remove_tried(
            local.sample_near_minimum(len(slots), self._rng), request.history.points
        )
        return slots[: len(points)], points

    def _plan_along_front(self, request: PlanRequest, observations: Observations) -> Plan:
        """Give each slot the candidate that adds most hypervolume, averaged over the members."""
        count = min(request.count, MAX_ROLLING_FRONT_COUNT) if self._is_rolling else request.count
        centers = self._space.snap_points(observations.points[undominated(observations.losses)])
        volume = Hypervolume(observations.losses, self._rng)
        size = max(CANDIDATE_COUNT, 8 * count)
        near = sample_neighbors(self._space, centers, size, self._rng)
        expected = [
            surrogate.convert_to_losses(surrogate.predict_members(near).mean(axis=0))
            for surrogate in self._surrogates
        ]
        leads = near[volume.compute_ray_lengths(np.stack(expected, axis=-1)).argmax(axis=0)]
        near = np.vstack([near, sample_neighbors(self._space, leads, size // 2, self._rng)])
        candidates = self._collect_candidates(request, near)
        sampled = [self._sample_losses(surrogate, candidates) for surrogate in self._surrogates]
        reach = volume.compute_ray_lengths(
            np.stack(sampled, axis=-1)
        )  # [scale, member, candidate, ray]
        violation = self._feasibility.predict_violation(candidates)
        selected: list[int] = []
        for slot in range(request.first_slot, request.first_slot + min(count, len(candidates))):
            gain = volume.compute_gain(reach)[slot % len(reach)].mean(axis=0)
            gain = np.where(violation > 0, gain.min() - violation, gain)
            gain[selected] = -np.inf
            selected.append(int(gain.argmax()))
            volume.add_point(reach[:, :, selected[-1:]])
        return Plan(centers, candidates[selected])

    def _sample_losses(self, surrogate: RankSurrogate, candidates: np.ndarray) -> np.ndarray:
        """Return [scale, member, candidate]. Members range from optimistic to pessimistic."""
        members, deviation = surrogate.predict(candidates)
        offsets = self._rng.permutation(np.linspace(-1, 1, len(members)))
        offsets = np.outer(EXPLORATION_SCALES, offsets)[..., None]
        return surrogate.convert_to_losses(
            members + offsets * (0 if deviation is None else deviation)
        )

    def _collect_candidates(
        self, request: PlanRequest, near: np.ndarray, *planned: np.ndarray
    ) -> np.ndarray:
        """Return the untried points of `near`, with uniform ones if those are too few."""
        tried = np.vstack([request.history.points, *planned])
        if len(candidates := remove_tried(near, tried)) >= request.count:
            return candidates
        return remove_tried(
            np.vstack([near, sample_uniform_points(self._space, len(near), self._rng)]), tried
        )

    def _select_centers(self, points: np.ndarray) -> np.ndarray:
        """Return the best-predicted trials, kept apart so that they lie along a trough."""
        points = np.unique(self._space.snap_points(points), axis=0)
        mean = self._surrogates[0].predict_members(points).mean(axis=0, keepdims=True)
        mean += VIOLATION_PENALTY * self._feasibility.predict_violation(points)
        return self._select_points(points, mean, CENTER_COUNT, CENTER_PENALTY)

    def _compute_scores(self, request: PlanRequest, candidates: np.ndarray) -> np.ndarray:
        """Return [member, candidate]. Pending trials count as neighbors, so plans may overlap."""
        tried = request.history.points[-MAX_ROLLING_ROWS if self._is_rolling else 0 :]
        embedded, density = embed_points(self._space, candidates), np.zeros(len(candidates))
        for start in range(0, len(tried), 256):
            block = embed_points(self._space, tried[start : start + 256])
            density += compute_kernel(embedded, block).sum(axis=1)
        members, deviation = self._surrogates[0].predict(candidates)
        members = members + VIOLATION_PENALTY * self._feasibility.predict_violation(candidates)
        novelty = 1 / np.sqrt(1 + 2 * density)
        novelty = novelty if deviation is None else (novelty + deviation) / 2
        # From no bonus to the full one, so that every plan both exploits and explores.
        remaining_count = request.budget - request.first_slot
        max_bonus = MAX_NOVELTY_BONUS * min(1, remaining_count / DECAY_TRIAL_COUNT)
        return members - np.linspace(0, max_bonus, len(members))[:, None] * novelty

    def _select_points(
        self, points: np.ndarray, scores: np.ndarray, count: int, penalty: float = SLOT_PENALTY
    ) -> np.ndarray:
        """Return up to `count` distinct points, each the best by the next row of `scores`."""
        selected: list[int] = []
        embedded, penalties = embed_points(self._space, points), np.zeros(len(points))
        for k in range(min(count, len(points))):
            selected.append(int((scores[k % len(scores)] + penalties).argmin()))
            penalties += penalty * compute_kernel(embedded, embedded[selected[-1:]])[:, 0]
            penalties[selected[-1]] = np.inf
        return points[selected]


def _limit_rows(observations: Observations) -> Observations:
    """Keep the best rows on each objective, and an even sample of all."""
    row_count, objective_count = observations.losses.shape
    if row_count <= MAX_ROLLING_ROWS:
        return observations
    best = observations.losses.argsort(axis=0)[: MAX_ROLLING_ROWS // (4 * objective_count)]
    sample = np.linspace(0, row_count - 1, MAX_ROLLING_ROWS - best.size).astype(int)
    return observations.select_rows(np.union1d(best, sample))
