"""The searchers for Ray Tune. Give the Tuner `num_samples=-1`: each stops at its own budget."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

from surrogate.integrations.tune_searcher import Names, Points, TuneSearcher
from surrogate.searchers.async_zoom import AsyncZoom, ExecutorReference
from surrogate.searchers.non_adaptive import Grid, Random
from surrogate.searchers.paper_zoom import PaperZoom
from surrogate.searchers.search import Loss, require_count
from surrogate.searchers.zoom import Zoom
from surrogate.space.space import Space


class ZoomSearch(TuneSearcher):
    """A small Sobol start, then rounds of `round_size` trials steered by a surrogate.

    It learns from the partial curves of running and pruned trials. With lists for `metric` and
    `mode` it spreads its trials along the front.

    Without `executor` it fits inside `suggest`, repeats exactly, and suggests exactly `budget`
    trials. With one, it fits there and suggests from the latest finished fit; `suggest` returns
    None while that fit is badly stale, and FINISHED once a finite space is exhausted. The caller
    owns the executor, and a copy or a pickle of the searcher does not include it. `clock` limits
    the fits' fraction of the workers' time; a simulation passes its own.

    Args:
        space: A `Space` or a dictionary of Tune domains; by default Tune's `param_space`.
        metric: The metric's name, or a list of names; by default Tune's.
        mode: "min" or "max", or a list with one for each metric; by default Tune's.
        budget: The number of trials to suggest.
        round_size: The number of trials suggested from one fit.
        seed: With the sequence of calls, it determines every suggestion.
        points_to_evaluate: Configurations to try first, within the budget.
        evaluated_rewards: The metric's value for each of `points_to_evaluate`, which then count as
            evaluated already.
        executor: Where to fit the surrogate in the background.
        clock: Returns the time in seconds; a simulation may replace it.
        constraints: The names of results that must be at most 0. The search models them, stays near
            the region where they are, and recommends no other trial.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any] | None = None,
        metric: Names = None,
        mode: Names = None,
        budget: int = 115,
        round_size: int = 10,
        seed: int = 0,
        points_to_evaluate: Points | None = None,
        evaluated_rewards: Sequence[Loss] | None = None,
        executor: Executor | None = None,
        clock: Callable[[], float] = time.monotonic,
        constraints: Sequence[str] = (),
    ) -> None:
        self._constraints = tuple(constraints)
        self.budget = require_count("budget", budget, least=0)
        self.round_size = require_count("round_size", round_size)
        self._executor = ExecutorReference(executor)
        async_zoom = partial(AsyncZoom, executor=self._executor, clock=clock)
        zoom_class = Zoom if executor is None else async_zoom
        make = partial(zoom_class, budget=self.budget, round_size=self.round_size)
        super().__init__(make, space, metric, mode, seed, points_to_evaluate, evaluated_rewards)

    def suggest(self, trial_id: str) -> Any:
        config = super().suggest(trial_id)
        if len(self._running) > max(self.round_size, self.budget / 2):
            self._warn_once(
                "%d of %d trials are running at once, which leaves the zoom few results to steer "
                "by. Lower max_concurrent_trials, or raise the budget.",
                len(self._running),
                self.budget,
            )
        return config

    def set_state(self, state: dict[str, Any]) -> None:
        executor = self._executor.executor  # a saved state has none
        super().set_state(state)
        self._executor.executor = executor


class PaperZoomSearch(TuneSearcher):
    """The paper's method: rounds of the sizes in `schedule`, each in a box within the last.

    Args:
        space: A `Space` or a dictionary of Tune domains; by default Tune's `param_space`.
        metric: The metric's name, or a list of names; by default Tune's.
        mode: "min" or "max", or a list with one for each metric; by default Tune's.
        schedule: The number of trials in each round.
        seed: With the sequence of calls, it determines every suggestion.
        points_to_evaluate: Configurations to try first, within the budget.
        evaluated_rewards: The metric's value for each of `points_to_evaluate`, which then count as
            evaluated already.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any] | None = None,
        metric: Names = None,
        mode: Names = None,
        schedule: Sequence[int] = (100, 10, 5),
        seed: int = 0,
        points_to_evaluate: Points | None = None,
        evaluated_rewards: Sequence[Loss] | None = None,
    ) -> None:
        self.schedule = tuple(require_count("each round of schedule", size) for size in schedule)
        if not self.schedule:
            raise ValueError("schedule ([]) must have at least one round")
        make = partial(PaperZoom, schedule=self.schedule)
        super().__init__(make, space, metric, mode, seed, points_to_evaluate, evaluated_rewards)


class _NonAdaptiveSearch(TuneSearcher):
    _kind: type[Random | Grid]

    def __init__(
        self,
        space: Space | Mapping[str, Any] | None = None,
        metric: Names = None,
        mode: Names = None,
        budget: int = 115,
        seed: int = 0,
        points_to_evaluate: Points | None = None,
        evaluated_rewards: Sequence[Loss] | None = None,
    ) -> None:
        self.budget = require_count("budget", budget, least=0)
        make = partial(self._kind, budget=self.budget)
        super().__init__(make, space, metric, mode, seed, points_to_evaluate, evaluated_rewards)


class RandomSearch(_NonAdaptiveSearch):
    """`budget` independent draws.

    Args:
        space: A `Space` or a dictionary of Tune domains; by default Tune's `param_space`.
        metric: The metric's name, or a list of names; by default Tune's.
        mode: "min" or "max", or a list with one for each metric; by default Tune's.
        budget: The number of trials to suggest.
        seed: With the sequence of calls, it determines every suggestion.
        points_to_evaluate: Configurations to try first, within the budget.
        evaluated_rewards: The metric's value for each of `points_to_evaluate`, which then count as
            evaluated already.
    """

    _kind = Random


class GridSearch(_NonAdaptiveSearch):
    """The finest even grid of at most `budget` points, less those already evaluated.

    Args:
        space: A `Space` or a dictionary of Tune domains; by default Tune's `param_space`.
        metric: The metric's name, or a list of names; by default Tune's.
        mode: "min" or "max", or a list with one for each metric; by default Tune's.
        budget: The maximum number of trials to suggest.
        seed: With the sequence of calls, it determines every suggestion.
        points_to_evaluate: Configurations to try first, within the budget.
        evaluated_rewards: The metric's value for each of `points_to_evaluate`, which then count as
            evaluated already.
    """

    _kind = Grid
