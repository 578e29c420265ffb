"""The scheduler and the callback that connect a function's Tune trials to a run."""

from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

from surrogate.pruning import AshaPruner
from sweep.backends.function.trainable import AWAITS_DECISION, EVENT, SILENT_SECONDS
from sweep.events import TrialEvent, TrialReported, TrialsCompleted, TrialStarted
from sweep.metrics.metric import Metric
from sweep.trial import build_failed_result


class PruningScheduler(FIFOScheduler):
    """Stops the trials that `pruner` rejects. The tuner tells `pruner` the reports."""

    def __init__(self, pruner: AshaPruner, metric: Metric) -> None:
        super().__init__()
        self._pruner, self._objective = pruner, metric

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict) -> str:
        if result.get(AWAITS_DECISION) and self.should_prune(result[EVENT]):
            return self.STOP
        return self.CONTINUE

    def should_prune(self, report: TrialReported) -> bool:
        loss = self._objective.compute_loss({**report.metrics, "status": "ok"})
        is_decision_step = self._pruner.is_decision_step(report.step)
        return is_decision_step and self._pruner.should_prune(report.trial, report.step, loss)

    def find_decision_step(self, after: int) -> int:
        """Return the first step after `after` at which a trial may be pruned."""
        step = after + 1
        while not self._pruner.is_decision_step(step):
            step += 1
        return step


class JournalCallback(tune.Callback):
    """Turns Tune's notifications into the journal's events. A Tune trial's id is its number.

    Attributes:
        events: Those that the tuner has yet to record.
        silent_seconds: For each trial that seems to hang, the time since its last report.
    """

    def __init__(self, get_error_text: Callable[[TuneTrial], str]) -> None:
        self._get_error_text = get_error_text
        self.events: list[TrialEvent] = []
        self.silent_seconds: dict[int, float] = {}

    def on_trial_start(self, *, trial: TuneTrial, **_: Any) -> None:  # type: ignore[override]
        self.events.append(TrialStarted(int(trial.trial_id)))

    def on_trial_result(self, *, trial: TuneTrial, result: dict[str, Any], **_: Any) -> None:  # type: ignore[override]
        if EVENT in result:
            self.events.append(result[EVENT])
            self.silent_seconds.pop(int(trial.trial_id), None)
        else:
            self.silent_seconds[int(trial.trial_id)] = result[SILENT_SECONDS]

    def on_trial_error(self, *, trial: TuneTrial, **_: Any) -> None:  # type: ignore[override]
        number = int(trial.trial_id)
        self.events.append(
            TrialsCompleted([build_failed_result(number, self._get_error_text(trial))])
        )
        self.silent_seconds.pop(number, None)
