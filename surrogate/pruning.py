"""Asynchronous successive halving (ASHA), calibrated on how the best trials started."""

import bisect
import math
from collections import Counter
from dataclasses import dataclass, field

from surrogate.searchers.search import require_count

MAX_STEP = 2**48
MAX_LEADER_COUNT = 2
TRIALS_PER_LEADER = 3
CUTOFF_EXPONENT = 0.33  # as a search converges, a fixed fraction would pass trials that cannot win
FIRST_CONTROL_TRIAL = 16  # then 32, 64 and so on; several earlier ones finish for lack of evidence
FAST_IMPROVEMENT_QUANTILE = 0.95
LAST_STEP_FRACTION = 0.1  # of the trials that completed at or after a step, those that ended at it


@dataclass
class _Rung:
    """The losses at one step, or at the end of the completed trials."""

    loss_by_trial: dict[int, float] = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)  # sorted
    improvements: list[float] = field(default_factory=list)  # since the previous rung, sorted
    best: list[tuple[float, int]] = field(default_factory=list)  # (loss, trial), sorted

    def add_loss(self, trial: int, loss: float) -> None:
        self.loss_by_trial[trial] = loss
        bisect.insort(self.losses, loss)
        if math.isfinite(loss):
            bisect.insort(self.best, (loss, trial))
            del self.best[MAX_LEADER_COUNT:]


class AshaPruner:
    """Decides which trials to stop early. Lower losses are better, and NaN is the worst.

    The rungs are the steps `round(grace_period * reduction_factor ** (k / 2))`. At most the best
    `1 / reduction_factor` of the trials pass a rung by their rank. A trial also passes if it is
    no worse there than a leader, one of the trials that proved best later, so a rung prunes only
    as far as it has predicted later results. No trial is pruned at its first report, which shows
    no slope. `trial` is the trial's number in the run, and steps count from 1.

    Args:
        grace_period: The first step at which a trial can be pruned.
        reduction_factor: At least 2. A larger one prunes more trials, at fewer rungs.

    Raises:
        ValueError: If an argument is not an integer in its range.
    """

    def __init__(self, grace_period: int = 1, reduction_factor: int = 3) -> None:
        self.grace_period = require_count("grace_period", grace_period)
        self.reduction_factor = require_count("reduction_factor", reduction_factor, least=2)
        exponents = range(int(2 * math.log(MAX_STEP, reduction_factor)) + 1)
        steps = sorted({round(grace_period * reduction_factor ** (k / 2)) for k in exponents})
        self._previous_steps = dict(zip(steps, [0, *steps], strict=False))
        self._rungs: dict[int, _Rung] = {}
        self._final = _Rung()
        self._latest_losses: dict[int, float] = {}
        self._completion_counts: Counter[int] = Counter()

    def is_decision_step(self, step: int) -> bool:
        """Return whether `should_prune` can be true at `step`."""
        return step > 1 and step in self._previous_steps

    def record_report(self, trial: int, step: int, loss: float) -> None:
        """Record a report. If a restarted trial repeats a rung, its first loss there counts."""
        self._latest_losses[trial] = loss = _replace_non_finite(loss)
        if step not in self._previous_steps:
            return
        rung = self._rungs.setdefault(step, _Rung())
        if trial not in rung.loss_by_trial:
            rung.add_loss(trial, loss)
            if math.isfinite(improvement := self._compute_improvement(trial, step, loss)):
                bisect.insort(rung.improvements, improvement)

    def record_completion(self, trial: int, step_count: int) -> None:
        """Record that `trial` ended by itself after `step_count` reports."""
        self._completion_counts[step_count] += 1
        if trial in self._latest_losses:
            self._final.add_loss(trial, self._latest_losses.pop(trial))

    def should_prune(self, trial: int, step: int, loss: float) -> bool:
        """Return whether to stop `trial` at this report, which must not be recorded yet."""
        rung, loss = self._rungs.get(step), _replace_non_finite(loss)
        if rung is None or not self.is_decision_step(step):
            return False
        if not (leader_losses := self._get_leader_losses(step)):
            return False
        count = len(rung.losses)
        cutoff_rank = min(count // self.reduction_factor, int(count**CUTOFF_EXPONENT))
        cutoff = max(rung.losses[cutoff_rank], *leader_losses)
        if loss <= cutoff or self._is_last_step(step):
            return False
        # Control trials always finish, so that the evidence includes bad starts.
        is_control = trial >= FIRST_CONTROL_TRIAL and trial.bit_count() == 1
        is_exempt = is_control or self._is_improving_fast(trial, step, loss)
        return not (is_exempt and math.isfinite(loss))

    def _get_leader_losses(self, step: int) -> list[float]:
        """Return the losses at `step` of the trials that did best after it."""
        loss_by_trial = self._rungs[step].loss_by_trial
        entries = [e for later, rung in self._rungs.items() if later > step for e in rung.best]
        if max(self._completion_counts, default=0) > step:
            entries += self._final.best
        leaders = list(dict.fromkeys(t for _, t in sorted(entries) if t in loss_by_trial))
        del leaders[max(1, min(MAX_LEADER_COUNT, len(loss_by_trial) // TRIALS_PER_LEADER)) :]
        # Where curves rise again, as in overfitting, the best final loss is not the lowest.
        if leaders and len(self._final.losses) >= TRIALS_PER_LEADER:
            leaders += [trial for _, trial in self._final.best[:1] if trial in loss_by_trial]
        return [loss_by_trial[trial] for trial in leaders]

    def _is_last_step(self, step: int) -> bool:
        counts = self._completion_counts
        reached_count = sum(count for length, count in counts.items() if length >= step)
        return counts[step] > LAST_STEP_FRACTION * reached_count

    def _is_improving_fast(self, trial: int, step: int, loss: float) -> bool:
        """Return whether the loss falls faster than nearly all others, like a slow starter's."""
        if not (improvements := self._rungs[step].improvements):
            return False
        threshold = improvements[int(FAST_IMPROVEMENT_QUANTILE * len(improvements))]
        improvement = self._compute_improvement(trial, step, loss)
        return improvement > max(threshold, 0) and not math.isclose(improvement, threshold)

    def _compute_improvement(self, trial: int, step: int, loss: float) -> float:
        """Return the decrease of the loss since the previous rung, or NaN if there is none."""
        previous = self._rungs.get(self._previous_steps[step])
        return previous.loss_by_trial.get(trial, math.nan) - loss if previous else math.nan


def _replace_non_finite(loss: float) -> float:
    return loss if math.isfinite(loss) else math.inf
