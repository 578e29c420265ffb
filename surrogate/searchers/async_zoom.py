"""The zoom without rounds: an executor fits the surrogate while `ask` serves the latest plan."""

import copy
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrogate.models.gaussian_process import limit_blas_threads
from surrogate.searchers.history import Loss
from surrogate.searchers.planner import CANDIDATE_COUNT, Plan, Planner, PlanRequest
from surrogate.searchers.search import Search
from surrogate.space.neighbors import get_point_keys, sample_neighbors, sample_uniform_points
from surrogate.space.space import Space

MAX_PLAN_SIZE = 640
RESULT_WEIGHT = 4  # a completed trial counts as this many reports towards the next fit
STALE_FRACTION = 0.05  # in a long search, this fraction of the results replaces `round_size`
MAX_FIT_TIME_FRACTION = 0.03  # of the workers' total time, for fits that the lag does not require
FALLBACK_COUNT = 64


class ExecutorReference:
    """An executor that is left out of pickles and copies. Without one, calls run inline."""

    def __init__(self, executor: Executor | None = None) -> None:
        self.executor = executor

    def __reduce__(self) -> tuple[Any, ...]:
        return ExecutorReference, ()

    def submit_plan(self, planner: Planner, request: PlanRequest) -> Future:
        """Start a fit, and return the future of the updated planner, its plan and its CPU time."""
        if self.executor is not None:
            return self.executor.submit(_create_plan, planner, request)
        future: Future = Future()
        future.set_result(_create_plan(planner, request))
        return future


def _create_plan(planner: Planner, request: PlanRequest) -> tuple[Planner, Plan | None, float]:
    start = time.thread_time()
    # The search keeps the original, which it may pickle during this call.
    planner = copy.deepcopy(planner)
    with limit_blas_threads():
        plan = planner.create_plan(request)
    return planner, plan, time.thread_time() - start


@dataclass
class _PendingFit:
    future: Future
    trial_count: int
    finished_count: int
    start_time: float
    turnover: int = 0  # the trials that started and finished during this fit


class AsyncZoom(Search):
    """Proposes at once from the latest finished fit, and stops when a finite space is exhausted.

    `ask` returns None only while a fit is running that the next proposal badly needs: see
    `_should_wait`.

    Args:
        space: The search space.
        executor: Runs the fits, one at a time.
        budget: The maximum number of trials to propose.
        round_size: The number of results by which a plan may lag when trials outpace the fits.
        seed: The seed of the initial points and the surrogate.
        clock: Returns the time in seconds, which limits how often the surrogate is fitted.
    """

    def __init__(
        self,
        space: Space,
        executor: ExecutorReference,
        budget: int = 115,
        round_size: int = 10,
        seed: int = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        from scipy.stats.qmc import Sobol

        super().__init__(space, budget, seed)
        self.round_size, self._executor, self._clock = round_size, executor, clock
        self._sobol = Sobol(len(space.axes), rng=np.random.default_rng([seed, 0x50B01]))
        self._planner = Planner(space, self._rng.spawn(1)[0], is_rolling=True)
        self._fit: _PendingFit | None = None
        self._centers: np.ndarray | None = None
        self._candidates: deque[np.ndarray] = deque()
        self._tried_keys: set[bytes] = set()
        self._keyed_count = 0
        self._running_count = self._max_running_count = 0
        self._planned_finished_count = 0  # the results that the current plan was fitted to
        self._update_weight = 0  # of the reports and results since the last fit started
        self._are_trials_fast = False
        self._next_fit_time = -math.inf

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fit": None, "_next_fit_time": -math.inf}

    def ask(self) -> int | None:
        self._collect_fit()
        if (trial := super().ask()) is not None:
            self._running_count += 1
            self._max_running_count = max(self._max_running_count, self._running_count)
        self._submit_fit_if_due()
        return trial

    def tell(
        self, trial: int, loss: Loss, is_pruned: bool = False, violations: Sequence[float] = ()
    ) -> None:
        self._collect_fit()
        super().tell(trial, loss, is_pruned, violations)
        self._running_count -= 1
        self._update_weight += 0 if is_pruned and trial in self._curves else RESULT_WEIGHT
        if self._fit and trial >= self._fit.trial_count:
            self._fit.turnover += 1

    def _on_curve_extended(self) -> None:
        self._update_weight += 1
        self._collect_fit()
        if not self._are_trials_fast:
            self._submit_fit_if_due()

    @property
    def _finished_count(self) -> int:
        return len(self.configs) - self._running_count

    @property
    def _max_lag(self) -> int:
        return max(self.round_size, int(STALE_FRACTION * self._finished_count))

    @property
    def _lag(self) -> int:
        return self._finished_count - self._planned_finished_count

    def _should_wait(self) -> bool:
        """Return whether the plan is too stale to use.

        It must lag by `_max_lag` results. Also, either trials are shorter than a fit, or most of
        the results arrived at once, from a warm start or from workers in lockstep.
        """
        if self._lag < self._max_lag:
            return False
        if self._are_trials_fast or self._has_pool_turned_over():
            return True
        return self._lag >= max(self._planned_finished_count, self._max_running_count / 2)

    def _has_pool_turned_over(self) -> bool:
        return self._fit is not None and self._fit.turnover >= max(self._max_running_count, 1)

    def _submit_fit_if_due(self) -> None:
        if self._fit or self.is_finished:
            return
        # Fits compete with trials for a core, so each must have enough new data to pay for itself.
        min_weight = max(self._running_count, RESULT_WEIGHT * STALE_FRACTION * len(self.configs))
        has_new_data = self._update_weight >= max(min_weight, 1) and not self._are_trials_fast
        is_required = self._should_wait() or self._lag >= max(self._max_lag, self._running_count)
        if not (is_required or (has_new_data and self._clock() >= self._next_fit_time)):
            return
        count = self._max_lag + int(1.25 * self._max_running_count)
        count = min(count, MAX_PLAN_SIZE, self.budget - self.asked)
        request = PlanRequest(self._copy_history(), self.asked, count, self.budget)
        future = self._executor.submit_plan(self._planner, request)
        self._fit = _PendingFit(future, len(self.configs), self._finished_count, self._clock())
        self._update_weight = 0

    def _collect_fit(self) -> None:
        if not (self._fit and self._fit.future.done()):
            return
        # While the search waits, the evidence is that every trial ended before the fit did.
        is_drained = self._are_trials_fast and not self._running_count
        self._are_trials_fast = is_drained or self._has_pool_turned_over()
        fit, self._fit = self._fit, None
        if fit.future.cancelled():
            return
        self._planner, plan, cpu_seconds = fit.future.result()
        allowed_rate = MAX_FIT_TIME_FRACTION * max(self._max_running_count, 1)
        if fit.finished_count >= 2 * self.round_size:  # until then, each result changes much
            self._next_fit_time = fit.start_time + cpu_seconds / allowed_rate
        self._planned_finished_count = fit.finished_count
        if plan is not None:
            self._centers, self._candidates = plan.centers, deque(plan.points)
            covered = np.vstack([plan.centers, plan.points[: self.round_size]])
            self._record_region(covered, plan.centers)

    def _propose_points(self) -> np.ndarray:
        if self._should_wait():
            return np.empty((0, len(self.space.axes)))
        self._tried_keys.update(get_point_keys(self._get_tried_points()[self._keyed_count :]))
        self._keyed_count = len(self.configs)
        for point in self._iterate_candidates():
            if get_point_keys(point[None])[0] not in self._tried_keys:
                return point[None]
        self._is_exhausted = True
        return np.empty((0, len(self.space.axes)))

    def _iterate_candidates(self) -> Iterator[np.ndarray]:
        """Yield the rest of the plan, then points near its centers, then any point."""
        yield from self._pop_candidates()
        if self._centers is None:
            yield self.space.snap_points(self._sobol.random(1))[0]
        else:
            self._candidates.extend(
                sample_neighbors(self.space, self._centers, FALLBACK_COUNT, self._rng)
            )
            yield from self._pop_candidates()
        self._candidates.extend(sample_uniform_points(self.space, CANDIDATE_COUNT, self._rng))
        yield from self._pop_candidates()

    def _pop_candidates(self) -> Iterator[np.ndarray]:
        while self._candidates:
            yield self._candidates.popleft()
