"""A backend without processes, and a whole search on it."""

import math
import random
from concurrent.futures import Executor, Future
from functools import cache

from sweep.backends.backend import Backend
from sweep.config.run_config import build_run_config
from sweep.evaluation.conclusion import build_conclusion
from sweep.events import TrialReported, TrialsCompleted, TrialStarted
from sweep.storage.journal import Journal
from sweep.trial import TrialResult
from sweep.tuning.search import SearchRunner
from sweep.tuning.time_budget import TimeBudget
from sweep.tuning.tuner import Tuner

_build_cached_config = cache(build_run_config)  # Hydra takes longer than a simulated search


class Interrupted(Exception):
    pass


class InlineExecutor(Executor):
    def submit(self, function, *arguments, **keywords):
        future = Future()
        future.set_result(function(*arguments, **keywords))
        return future


class SimulatedBackend(Backend):
    """Each poll advances one random worker's trial by a step.

    `score` gives a trial's metrics at each step. A trial of one step only returns.
    """

    def __init__(self, score, worker_count=4, stop_after=None, pruner=None, seed=0):
        self.score, self.worker_count, self.pruner = score, worker_count, pruner
        self.stop_after, self.rng = stop_after, random.Random(seed)
        self.queue, self.running, self.completed = [], [], []
        self.idle_counts = []  # of the workers, at each poll

    def get_capacity(self, round_size):
        return max(self.worker_count - len(self.running) - len(self.queue), 0)

    def submit_batch(self, batch):
        trials = [trial for trial in batch.trials if trial.number not in batch.completed]
        self.queue += [self.iter_events(trial, batch) for trial in trials]

    def poll_events(self, timeout):
        if len(self.completed) == self.stop_after:
            raise Interrupted
        while self.queue and len(self.running) < self.worker_count:
            self.running.append(self.queue.pop())
        self.idle_counts.append(self.worker_count - len(self.running))
        if not self.running:
            return []
        event = next(events := self.rng.choice(self.running))
        if isinstance(event, TrialsCompleted):
            self.running.remove(events)
            self.completed.append(event.results[0].trial)
        return [event]

    def iter_events(self, trial, batch):
        number, curve, status = trial.number, self.score(trial), "ok"
        last_report, step = batch.last_reports.get(number), len(curve)
        yield TrialStarted(number)
        first_step = max(last_report.step, 1) if last_report else 1
        for step in range(first_step, len(curve) + 1) if len(curve) > 1 else ():
            is_judged = self.pruner and not batch.is_final and self.pruner.is_decision_step(step)
            is_pruned = is_judged and self.pruner.should_prune(
                number, step, curve[step - 1]["val_loss"]
            )
            if not last_report or step > last_report.step:
                yield TrialReported(number, step, float(step), curve[step - 1])
            if is_pruned:
                status = "pruned"
                break
        metrics = curve[step - 1] | ({"reports": step} if len(curve) > 1 else {})
        fields = (status, metrics) if math.isfinite(metrics["val_loss"]) else ("diverged",)
        yield TrialsCompleted([TrialResult(number, *fields)])


def run_search(journal_path, overrides, backend):
    """Return the history, and the search's sections of the summary."""
    run_config, journal = _build_cached_config(tuple(overrides)), Journal(journal_path)
    settings = run_config.settings
    arguments = (run_config.space, run_config.objectives, settings.seed, settings.synchronous)
    tuner = Tuner(
        journal,
        backend,
        *arguments,
        pruner=backend.pruner,
        executor=InlineExecutor(),
        constraints=run_config.constraints,
        stop=settings.stop,
    )
    search = SearchRunner(run_config, tuner, TimeBudget(0))
    search.run_phases()
    sections = build_conclusion(run_config, journal.history, search.run_finalists()).sections
    journal.append_record("finished")
    return journal.history, sections | {"stop_reason": search.stop_reason}
