"""Turn reports and results into the losses that the searcher and the pruner learn from."""

from array import array
from collections.abc import Iterable, Sequence

from surrogate.pruning import AshaPruner
from sweep.events import TrialReported
from sweep.metrics.constraints import Constraint, is_feasible
from sweep.metrics.metric import Metric
from sweep.storage.history import Row
from sweep.storage.journal import Journal, iter_reports
from sweep.trial import Config, Trial
from sweep.tuning.searcher import Observation, SearcherAdapter


class Observer:
    """Keeps each trial's loss curve, in eight bytes for a report, and updates the pruner.

    With `is_synchronous`, the pruner learns only in `update_pruner`, so that its decisions within
    a round do not depend on the order in which the trials report. With `constraints`, it learns
    a curve only when the trial has ended, so that an infeasible trial sets no cutoff.
    """

    def __init__(
        self,
        journal: Journal,
        objectives: Sequence[Metric],
        constraints: Sequence[Constraint],
        pruner: AshaPruner | None,
        is_synchronous: bool,
    ) -> None:
        self._history, self.objectives = journal.history, objectives
        self.constraints = constraints
        self._pruner, self._is_synchronous = pruner, is_synchronous
        self._curves: dict[int, array[float]] = {}
        for report in iter_reports(journal.path):
            self._store_loss(report)
        self._untold_trials = set(self._curves)
        if not is_synchronous:
            self.update_pruner(self._history.next_trial)

    def add_report(self, report: TrialReported) -> float:
        """Record a report, and return its loss."""
        loss = self._store_loss(report)
        if self._is_synchronous or self.constraints:
            self._untold_trials.add(report.trial)
        elif self._pruner:
            self._pruner.record_report(report.trial, report.step, loss)
        return loss

    def add_result(self, trial: int) -> None:
        """Take note of a result that is in the journal."""
        if self._is_synchronous:
            return
        if trial in self._untold_trials:
            self._tell_curve(trial)
        else:
            self._record_completion(trial)

    def update_pruner(self, before: int) -> None:
        """Tell the pruner the remaining curves of the trials with a number below `before`."""
        for trial in sorted(trial for trial in self._untold_trials if trial < before):
            if trial in self._history.results or not self.constraints:
                self._tell_curve(trial)

    def observe_trial(self, trial: Trial) -> Observation:
        """A trial without a result, which was skipped, counts as failed."""
        result = self._history.results.get(trial.number, {"status": "failed"})
        return self.observe_result(trial.config, result, self._curves.get(trial.number, ()))

    def observe_result(self, config: Config, row: Row, curve: Sequence[float] = ()) -> Observation:
        is_pruned = row["status"] == "pruned"
        scored = row | {"status": "ok"} if is_pruned else row
        return Observation(
            config,
            [metric.compute_search_loss(scored) for metric in self.objectives],
            curve,
            is_pruned,
            [constraint.compute_violation(row) for constraint in self.constraints],
        )

    def tell_round(self, searcher: SearcherAdapter, trials: Iterable[Trial]) -> None:
        """Tell the searcher the reports and the results of a round that has ended."""
        for trial in trials:
            observation = self.observe_trial(trial)
            for step, loss in enumerate(observation.curve, 1):
                searcher.tell_report(trial.number, step, loss)
            searcher.tell_result(trial.number, observation)

    def _tell_curve(self, trial: int) -> None:
        self._untold_trials.remove(trial)
        result = self._history.results.get(trial, {})
        is_told = result.get("status") == "pruned" or is_feasible(result, self.constraints)
        if self._pruner and is_told:
            for step, loss in enumerate(self._curves[trial], 1):
                self._pruner.record_report(trial, step, loss)
            self._record_completion(trial)

    def _store_loss(self, report: TrialReported) -> float:
        loss = self.objectives[0].compute_loss({**report.metrics, "status": "ok"})
        curve = self._curves.setdefault(report.trial, array("d"))
        del curve[report.step - 1 :]  # of an attempt that has been restarted
        curve.append(loss)
        return loss

    def _record_completion(self, trial: int) -> None:
        is_complete = self._history.results.get(trial, {}).get("status") == "ok"
        if self._pruner and is_complete and trial in self._curves:
            self._pruner.record_completion(trial, len(self._curves[trial]))
