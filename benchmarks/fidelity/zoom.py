"""The shipped `ZoomSearch` and `AshaPruner`, called as the tuning loop calls them."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

from benchmarks.fidelity.simulation import Clock, Method
from benchmarks.fidelity.tasks import EPOCH_COUNT, SPACE
from surrogate.pruning import AshaPruner
from surrogate.space.space import Config

MAX_TRIAL_COUNT = 1_000_000  # the time limit ends the search


class SimulatedExecutor(Executor):
    """Runs a call at once, and completes its future after its CPU time on the simulated clock."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: list[tuple[float, Future, Any]] = []

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        result, seconds = self._clock.measure_call(partial(function, *args, **kwargs))
        start = self._pending[-1][0] if self._pending else self._clock.now
        future: Future = Future()
        self._pending.append((start + seconds, future, result))
        return future

    def complete_due_futures(self) -> None:
        """Complete the futures whose simulated end has passed."""
        while self._pending and self._pending[0][0] <= self._clock.now:
            _, future, result = self._pending.pop(0)
            future.set_result(result)


class ZoomMethod(Method):
    """The default search for a function that reports."""

    def __init__(self, seed: int, clock: Clock, time_limit: float) -> None:
        from surrogate import ZoomSearch

        super().__init__(seed, clock, time_limit)
        self._executor, self._pruner = SimulatedExecutor(clock), AshaPruner()
        self._searcher = ZoomSearch(
            SPACE,
            "loss",
            "min",
            MAX_TRIAL_COUNT,
            seed=seed,
            executor=self._executor,
            clock=lambda: clock.now,
        )

    def suggest(self, trial: int) -> Config | None:
        self._executor.complete_due_futures()
        return self._searcher.suggest(str(trial))

    def report(self, trial: int, step: int, loss: float) -> bool:
        self._executor.complete_due_futures()
        pruner, result = self._pruner, {"loss": loss, "training_iteration": step}
        is_pruned = pruner.is_decision_step(step) and pruner.should_prune(trial, step, loss)
        pruner.record_report(trial, step, loss)
        self._searcher.on_trial_result(str(trial), result)
        if step == EPOCH_COUNT and not is_pruned:
            pruner.record_completion(trial, step)
        if is_pruned or step == EPOCH_COUNT:
            self._searcher.on_trial_complete(str(trial), result | {"pruned": is_pruned})
        return is_pruned
