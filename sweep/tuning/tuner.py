"""The loop of every search: fill the free workers, poll the backend, and record what happened."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

from surrogate.pruning import AshaPruner
from sweep.backends.backend import Backend, TrialBatch
from sweep.config.schema import StopSettings
from sweep.config.space import Hyperparameters
from sweep.events import TrialReported, TrialsCompleted, TrialsSkipped, TrialStarted
from sweep.metrics.constraints import Constraint
from sweep.metrics.metric import Metric
from sweep.storage.history import FINAL
from sweep.storage.journal import Journal
from sweep.trial import Config, Trial, derive_seed
from sweep.tuning.callback import TunerCallback
from sweep.tuning.observer import Observer
from sweep.tuning.phases import Phase
from sweep.tuning.resume import SearcherRestorer
from sweep.tuning.searcher import SearcherAdapter
from sweep.tuning.stoppers import StopRules

_POLL_SECONDS = 0.1
_POLL_SECONDS_WHILE_FITTING = 0.005


@dataclass(frozen=True)
class Deadlines:
    """Monotonic times, and a duration, as in `TrialBatch`."""

    deadline: float = math.inf
    max_trial_seconds: float = math.inf
    first_result_deadline: float = math.inf


@dataclass
class _PendingBatch:
    batch: TrialBatch
    remaining: dict[int, Trial]
    is_retry: bool


@dataclass
class Tuner:
    """Runs the phases of a search on a backend, continuing from what the journal holds.

    Attributes:
        is_synchronous: Propose a round only when the last has ended, and tell its results in trial
            order. The trials then depend neither on the workers nor on interruptions.
        pruner: Is told the reports. The backend's scheduler asks it which trials to prune.
        executor: Where an asynchronous searcher fits its surrogate.
    """

    journal: Journal
    backend: Backend
    space: Hyperparameters
    objectives: Sequence[Metric]
    seed: int
    is_synchronous: bool
    callback: TunerCallback = field(default_factory=TunerCallback)
    pruner: AshaPruner | None = None
    executor: Executor | None = None
    constraints: Sequence[Constraint] = ()
    stop: StopSettings = field(default_factory=StopSettings)

    def __post_init__(self) -> None:
        self._history = self.journal.history
        self._observer = Observer(
            self.journal, self.objectives, self.constraints, self.pruner, self.is_synchronous
        )
        self._stop_rules = StopRules(
            self.stop, self.objectives[0], self.constraints, self.is_synchronous
        )
        self._restorer = SearcherRestorer(self.journal, self._observer, self.space, self.seed)
        self._pending: dict[int, _PendingBatch] = {}  # by trial number
        self._is_out_of_time = False
        self._last_result_time = time.monotonic()

    def get_stop_reason(self) -> str | None:
        """Return the rule in `stop` that the search's results meet, if any."""
        return self._stop_rules.get_stop_reason(self._history)

    def run_phase(self, phase: Phase, deadlines: Deadlines) -> None:
        """Run trials until the phase has its count, its searcher has no more, or time is up."""
        # A searcher without a round size decides by itself when it needs results.
        has_barrier = self.is_synchronous or phase.round_size is None
        if has_barrier:
            searcher, trials = self._restorer.replay_rounds(phase)
        else:
            searcher, trials = self._restorer.build_searcher(phase, self.executor)
        if not searcher.accepts_observations:
            self.callback.on_observations_rejected(phase)
        self._is_out_of_time, self._last_result_time = False, time.monotonic()
        self._submit_trials(trials, deadlines)
        while self._pending or self._can_propose(searcher, deadlines):
            count = self._get_batch_size(phase) or searcher.remaining_count
            if not has_barrier:
                count = self.backend.get_capacity(count)
            elif self._pending:
                count = 0
            timeout = _POLL_SECONDS
            if count and self._can_propose(searcher, deadlines):
                if has_barrier:
                    self._observer.tell_round(searcher, trials)
                trials = self._propose_trials(phase, searcher, count, has_barrier)
                self._submit_trials(trials, deadlines)
                if len(trials) < count and searcher.fits_in_background:
                    timeout = _POLL_SECONDS_WHILE_FITTING
                elif not self._pending:
                    return
            self._poll_backend(timeout, None if has_barrier else searcher)

    def run_final_round(self, configs: Sequence[Config], deadlines: Deadlines) -> None:
        """Run a trial on a fresh seed for each of `configs`, or resume the stored final round."""
        if self._history.final_round is None:
            self._record_proposal(configs, len(self._history.rounds), FINAL, FINAL)
        self._last_result_time = time.monotonic()
        self._submit_trials(self._history.rounds[-1].trials, deadlines, is_final=True)
        while self._pending:
            self._poll_backend(_POLL_SECONDS, searcher=None)

    def _poll_backend(self, timeout: float, searcher: SearcherAdapter | None) -> None:
        """Record the backend's events, and tell them to `searcher` if there is one."""
        events = self.backend.poll_events(timeout)
        for event in events:
            match event:
                case TrialStarted():
                    self.journal.append_record(
                        "started", trial=event.trial, time=round(time.time(), 3)
                    )
                case TrialReported():
                    fields = {key: value for key, value in vars(event).items() if value is not None}
                    self.journal.append_record("reported", **fields)
                    loss = self._observer.add_report(event)
                    if searcher:
                        searcher.tell_report(event.trial, event.step, loss)
                case TrialsCompleted():
                    self._record_results(event)
                    for result in event.results:
                        trial = self._finish_trial(result.trial)
                        if searcher:
                            searcher.tell_result(trial.number, self._observer.observe_trial(trial))
                case TrialsSkipped():
                    for number in event.trials:
                        self._finish_trial(number)
        self.callback.on_poll(events, len(self._pending))

    def _can_propose(self, searcher: SearcherAdapter, deadlines: Deadlines) -> bool:
        is_late = time.monotonic() > deadlines.deadline and bool(self._history.results)
        is_stopped = is_late or self._is_out_of_time or self.get_stop_reason()
        return searcher.remaining_count > 0 and not is_stopped

    def _get_batch_size(self, phase: Phase) -> int:
        """Late in a timed run, one round teaches little, and larger batches pack better."""
        growth = min(self._history.result_counts[phase.name] // 80, 4) * phase.has_growing_batches
        return (phase.round_size or 0) * (1 + growth)

    def _propose_trials(
        self, phase: Phase, searcher: SearcherAdapter, count: int, has_barrier: bool
    ) -> list[Trial]:
        history, trials = self._history, []
        configs = searcher.suggest_configs(range(history.next_trial, history.next_trial + count))
        if configs:
            round_number, stage = len(history.rounds), searcher.stage
            region = searcher.region if stage == "zoom" else None
            # The report shows asynchronous proposals in rounds too.
            if not has_barrier and round_number > history.goal_start:
                last = history.rounds[-1]
                has_room = len(last.trials) < (phase.round_size or 0)
                if has_room and (last.phase, last.stage) == (phase.name, stage):
                    round_number, region = last.number, None
            trials = self._record_proposal(
                configs, round_number, phase.name, stage, region, phase.has_shared_seed
            )
        # Without pending trials, a searcher that has nothing to propose has nothing to wait for.
        if searcher.is_exhausted or not (configs or self._pending or searcher.fits_in_background):
            total = history.result_counts[phase.name] + len(self._pending) + len(trials)
            self.journal.append_record("exhausted", phase=phase.name, trials=total)
        return trials

    def _record_proposal(
        self,
        configs: Sequence[Config],
        round_number: int,
        phase: str,
        stage: str,
        region: object = None,
        has_shared_seed: bool = False,
    ) -> list[Trial]:
        trials = [
            {
                "number": number,
                "seed": self.seed if has_shared_seed else derive_seed(self.seed, number),
                "config": self.space.build_config(config),
            }
            for number, config in enumerate(configs, self._history.next_trial)
        ]
        self.journal.append_record(
            "proposed", round=round_number, phase=phase, stage=stage, region=region, trials=trials
        )
        return self._history.rounds[-1].trials[-len(trials) :]

    def _submit_trials(
        self, trials: Sequence[Trial], deadlines: Deadlines, is_final: bool = False
    ) -> None:
        if not trials:
            return
        history = self._history
        self._observer.update_pruner(before=trials[0].number)
        if history.results:
            deadlines = replace(deadlines, first_result_deadline=deadlines.deadline)
        batch = TrialBatch(
            trials,
            completed={trial.number for trial in trials if trial.number in history.results},
            known_shapes=history.get_shapes_before(history.rounds[-1].number),
            is_final=is_final,
            last_reports=history.last_reports,
            **vars(deadlines),
        )
        self._submit_batch(batch, is_retry=False)

    def _submit_batch(self, batch: TrialBatch, is_retry: bool) -> None:
        if remaining := {t.number: t for t in batch.trials if t.number not in batch.completed}:
            self._pending |= dict.fromkeys(remaining, _PendingBatch(batch, remaining, is_retry))
            self.backend.submit_batch(batch)

    def _record_results(self, event: TrialsCompleted) -> None:
        records = [self.callback.store_result(result) for result in event.results]
        now = time.monotonic()
        seconds, self._last_result_time = round(now - self._last_result_time, 4), now
        fields = {"shape": event.shape, "node": event.node, "span": event.span and vars(event.span)}
        self.journal.append_record("completed", results=records, seconds=seconds, **fields)
        for result in event.results:
            self._observer.add_result(result.trial)

    def _finish_trial(self, number: int) -> Trial:
        pending = self._pending.pop(number)
        trial = pending.remaining.pop(number)
        if not pending.remaining:
            self._finish_batch(pending.batch, pending.is_retry)
        return trial

    def _finish_batch(self, batch: TrialBatch, is_retry: bool) -> None:
        results = self._history.results
        if not (results or self._pending or is_retry):
            # The cheapest trial may take the finalists' time, since any result is better than none.
            batch = replace(batch, deadline=batch.first_result_deadline, max_trial_seconds=0.0)
            self._submit_batch(batch, is_retry=True)
            return
        self._is_out_of_time |= not any(trial.number in results for trial in batch.trials)
        self.callback.on_batch_end()
