"""Cross-validation as a backend of the tuner: a trial is a candidate, and its steps are folds."""

import math
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sweep.backends.backend import Backend, TrialBatch
from sweep.events import TrialEvent, TrialReported, TrialsCompleted
from sweep.metrics.metric import Metric
from sweep.search_cv.batches import MAX_PENDING_BATCHES, BatchQueue
from sweep.search_cv.pruner import FoldPruner
from sweep.search_cv.space import ParameterSpace
from sweep.trial import TrialResult, build_failed_result

SCORE = Metric("score", "max")
FoldResult = dict[str, Any]  # as scikit-learn's `_fit_and_score` returns it

_MAX_STEP_COUNT = 5  # with more folds, a step has several, since each decision risks an error
_MIN_SCREENED_COUNT = 16  # the pruner's first references are the best of this many first steps


@dataclass
class Candidate:
    """One trial's parameters, and the results of its first folds."""

    number: int
    parameters: dict[str, Any]
    results: list[FoldResult] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # of the objective; NaN for a failed fit
    allowed_steps: int = 1
    submitted_steps: int = 0
    finished_steps: int = 0
    is_pruned: bool = False


@dataclass
class FoldBackend(Backend):
    """Each poll submits a batch of steps, and collects the batch before it.

    No decision depends on timing, so a search repeats exactly for a given `batch_size`.

    Attributes:
        candidates: All submitted trials, in order.
        build_call: Returns the `delayed` call for a candidate and a fold index.
        get_score: Returns the objective's value in a fold's result.
        can_prune: Returns whether a candidate with this result may be pruned.
        batch_size: The number of steps in a batch.
    """

    space: ParameterSpace
    queue: BatchQueue
    build_call: Callable[[Candidate, int], Any]
    get_score: Callable[[FoldResult], float]
    can_prune: Callable[[FoldResult], bool]
    fold_count: int
    batch_size: int
    candidates: list[Candidate] = field(default_factory=list)

    def __post_init__(self) -> None:
        step_count = min(self.fold_count, _MAX_STEP_COUNT)
        self._step_folds = [a.tolist() for a in np.array_split(range(self.fold_count), step_count)]
        self._pruner = FoldPruner()
        self._active: list[Candidate] = []
        self._batches: deque[list[tuple[Candidate, int]]] = deque()  # with the step's index

    def get_capacity(self, round_size: int) -> int:
        due_count = sum(max(0, c.allowed_steps - c.submitted_steps) for c in self._active)
        return max(0, self.batch_size - due_count)

    def submit_batch(self, batch: TrialBatch) -> None:
        candidates = [Candidate(t.number, self.space.decode_config(t.config)) for t in batch.trials]
        self.candidates += candidates
        self._active += candidates

    def poll_events(self, timeout: float) -> list[TrialEvent]:
        if steps := self._select_steps():
            self._batches.append(steps)
            self.queue.submit_calls(
                [self.build_call(c, fold) for c, step in steps for fold in self._step_folds[step]]
            )
            if len(self._batches) < MAX_PENDING_BATCHES:
                return []
        events: list[TrialEvent] = []
        results = iter(self.queue.collect_results())
        for candidate, step in self._batches.popleft():
            events += self._record_step(candidate, [next(results) for _ in self._step_folds[step]])
        if ended := self._end_candidates():
            events.append(TrialsCompleted(ended))
        return events

    def _select_steps(self) -> list[tuple[Candidate, int]]:
        """Select the allowed steps. If they leave workers idle, add steps that may be needed."""
        steps: list[tuple[Candidate, int]] = []
        while len(steps) < self.batch_size:
            unfinished = [c for c in self._active if c.submitted_steps < len(self._step_folds)]
            if not unfinished:
                break
            candidate = min(unfinished, key=lambda c: max(c.submitted_steps - c.allowed_steps, -1))
            steps.append((candidate, candidate.submitted_steps))
            candidate.submitted_steps += 1
        return steps

    def _record_step(self, candidate: Candidate, results: list[FoldResult]) -> list[TrialReported]:
        candidate.results += results
        candidate.scores += map(self.get_score, results)
        candidate.finished_steps += 1
        is_finite = all(map(math.isfinite, candidate.scores))
        # A failed candidate runs on, so that all of its folds have `error_score`.
        if not (is_finite and all(map(self.can_prune, results))):
            candidate.allowed_steps = len(self._step_folds)
        if not is_finite:
            return []
        seconds = sum(result["fit_time"] + result["score_time"] for result in candidate.results)
        metrics = {SCORE.column: statistics.fmean(candidate.scores)}
        return [TrialReported(candidate.number, candidate.finished_steps, seconds, metrics)]

    def _end_candidates(self) -> list[TrialResult]:
        """Return the candidates that are complete or pruned, and allow the others' next steps."""
        ended = [c for c in self._active if len(c.scores) == self.fold_count]
        for candidate in ended:
            if all(map(math.isfinite, candidate.scores)):
                self._pruner.record_completion(candidate.scores)
        undecided = [
            c for c in self._active if c.allowed_steps <= c.finished_steps < len(self._step_folds)
        ]
        if self._pruner.missing_reference_count:
            self._promote_references(undecided)
        else:
            for candidate in undecided:
                if not self._pruner.should_prune(candidate.scores):
                    candidate.allowed_steps = candidate.finished_steps + 1
                elif candidate.submitted_steps == candidate.finished_steps:
                    candidate.is_pruned = True
                    ended.append(candidate)
        ended_numbers = {candidate.number for candidate in ended}
        self._active = [c for c in self._active if c.number not in ended_numbers]
        return list(map(_build_result, ended))

    def _promote_references(self, undecided: list[Candidate]) -> None:
        """Allow all steps of the most promising candidates. The others wait for their scores."""
        screened_count = sum(candidate.finished_steps > 0 for candidate in self._active)
        if screened_count < min(_MIN_SCREENED_COUNT, len(self._active)):
            return
        step_count, first_count = len(self._step_folds), len(self._step_folds[0])
        running_count = sum(c.finished_steps < c.allowed_steps == step_count for c in self._active)
        best_first = sorted(undecided, key=lambda c: -sum(c.scores[:first_count]))
        for candidate in best_first[: max(0, self._pruner.missing_reference_count - running_count)]:
            candidate.allowed_steps = step_count


def _build_result(candidate: Candidate) -> TrialResult:
    if not all(map(math.isfinite, candidate.scores)):
        return build_failed_result(candidate.number, "a fold has no finite score")
    metrics = {SCORE.column: statistics.fmean(candidate.scores)}
    return TrialResult(candidate.number, "pruned" if candidate.is_pruned else "ok", metrics)
