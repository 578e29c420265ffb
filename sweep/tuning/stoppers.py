"""Rules that end a search before its budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from sweep.config.schema import StopSettings
from sweep.errors import InputError, RunError, suggest_names
from sweep.metrics.constraints import Constraint, is_feasible
from sweep.metrics.metric import RESERVED_COLUMNS, Metric
from sweep.storage.history import RunHistory

_MIN_TRIALS_WITHOUT_METRIC = 3


def check_initial_failures(history: RunHistory, trial_count: int = 5) -> None:
    """Stop a run whose first trials have all failed, since the rest would most likely fail too.

    They count by number, because on many workers the failures would be the first to end.

    Raises:
        RunError: If they have, and no other trial has given a score or a report.
    """
    first_results = [history.results.get(number) for number in range(trial_count)]
    if history.last_reports or not all(
        result and result["status"] == "failed" for result in first_results
    ):
        return
    if all(result["status"] == "failed" for result in history.results.values()):
        reason = history.results[0]["error"]
        raise RunError(f"the first {trial_count} trials all failed:\n{reason}")


def check_constrained_metrics(
    history: RunHistory, constraints: Sequence[Constraint], is_search_over: bool = False
) -> None:
    """Stop a run whose trials do not return a constrained metric.

    One trial is not enough to tell, because a metric that is NaN is not recorded either.

    Raises:
        InputError: If the first completed trials all lack the metric.
    """
    if not constraints:
        return
    completed = (result for result in history.results.values() if result["status"] == "ok")
    results = list(islice(completed, _MIN_TRIALS_WITHOUT_METRIC))
    if len(results) < (1 if is_search_over else _MIN_TRIALS_WITHOUT_METRIC):
        return
    for constraint in constraints:
        if all(math.isnan(constraint.compute_violation(r)) for r in history.results.values()):
            names = [name for name in results[0] if name not in RESERVED_COLUMNS]
            raise InputError(
                f"constraints: no trial has returned a number for {constraint.name!r}; "
                f"{suggest_names(constraint.name, names)}"
            )


@dataclass
class StopRules:
    """Applies `stop.target` and `stop.no_improvement` to the completed trials of a run."""

    settings: StopSettings
    metric: Metric
    constraints: Sequence[Constraint]
    is_synchronous: bool
    _result_count: int = 0
    _best_loss: float = math.inf
    _count_since_best: int = 0

    def get_stop_reason(self, history: RunHistory) -> str | None:
        """Return the name of the rule that holds now. A running trial may yet improve."""
        new_count = len(history.results) - self._result_count
        trials = list(islice(reversed(history.results), new_count))[::-1]
        self._result_count += new_count
        if final_round := history.final_round:
            trials = [trial for trial in trials if trial < final_round.trials[0].number]
        for trial in sorted(trials) if self.is_synchronous else trials:
            result = history.results[trial]
            loss = self.metric.compute_loss(result)
            if loss < self._best_loss and is_feasible(result, self.constraints):
                self._best_loss, self._count_since_best = loss, 0
            elif result["status"] == "ok" and math.isfinite(self._best_loss):
                self._count_since_best += 1
        target, max_count = self.settings.target, self.settings.no_improvement
        if target is not None and self._best_loss <= self.metric.sign * target:
            return "target"
        return "no_improvement" if max_count and self._count_since_best >= max_count else None
