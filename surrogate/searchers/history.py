"""An immutable view of a search's trials, which another thread can read while the search runs."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from surrogate.models.curves import estimate_final_losses

Loss = float | Sequence[float]  # one for each objective


@dataclass(frozen=True)
class Observations:
    """The rows that a surrogate is fitted to. A row of NaN losses is a failure."""

    trials: np.ndarray  # [row]
    points: np.ndarray  # [row, axis]
    losses: np.ndarray  # [row, objective]: final, or estimated from a partial curve
    variances: np.ndarray  # [row, objective]: 0 for a final loss

    def select_rows(self, rows: np.ndarray) -> "Observations":
        """Return the rows that an index array or a mask selects."""
        return Observations(*(array[rows] for array in vars(self).values()))


@dataclass(frozen=True)
class History:
    """Every trial so far, by trial number."""

    points: np.ndarray  # [trial, axis], pending trials included
    losses: Sequence[Loss | None]  # None while pending
    curves: Mapping[int, Sequence[Loss]]  # the loss at each level, for the trials that reported
    pruned_trials: Set[int]
    objective_count: int
    violations: Mapping[int, Sequence[float]]  # the constraints' values, for finished trials

    def find_infeasible_trials(self) -> list[int]:
        """Return the trials that violated a constraint, or completed without its value."""
        return [
            trial
            for trial, values in self.violations.items()
            if any(v > 0 or (np.isnan(v) and trial not in self.pruned_trials) for v in values)
        ]

    def compute_observations(self) -> Observations:
        """Return a row for each trial that has a result or a partial curve."""
        trials, finished_losses = stack_losses(self.losses, self.objective_count)
        losses = np.full((len(self.losses), self.objective_count), np.nan)
        losses[trials] = finished_losses
        variances = np.zeros_like(losses)
        partial_trials = [
            trial
            for trial in self.curves
            if self.losses[trial] is None
            or (trial in self.pruned_trials and np.isfinite(losses[trial, 0]))
        ]
        if partial_trials:
            losses[partial_trials] = np.nan
            curves = self._stack_curves()
            # A trial that failed, or whose curve has diverged, is a failure whatever its start.
            is_failed = np.isnan(losses[:, 0])
            last_levels = [len(self.curves[trial]) - 1 for trial in partial_trials]
            is_failed[partial_trials] = np.isnan(curves[partial_trials, last_levels, 0])
            curves[is_failed] = np.nan
            for j in range(self.objective_count):
                losses[:, j], variances[:, j] = estimate_final_losses(curves[..., j], losses[:, j])
            trials = np.union1d(trials, partial_trials)
        return Observations(trials, self.points[trials], losses[trials], variances[trials])

    def _stack_curves(self) -> np.ndarray:
        """Return [trial, level, objective], NaN where a level is not reached or not finite."""
        lengths = np.array([len(curve) for curve in self.curves.values()])
        trials = np.repeat(list(self.curves), lengths)
        levels = np.arange(len(trials)) - np.repeat(lengths.cumsum() - lengths, lengths)
        losses = [loss for curve in self.curves.values() for loss in curve]
        curves = np.full((len(self.losses), lengths.max(), self.objective_count), np.nan)
        curves[trials, levels] = stack_losses(losses, self.objective_count)[1]
        return curves


def stack_losses(
    losses: Sequence[Loss | None], objective_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the finished trials' numbers and losses [row, objective], all NaN for a failure."""
    trials = np.flatnonzero([loss is not None for loss in losses])
    rows = [loss for loss in losses if loss is not None]
    if objective_count > 1:  # a single NaN stands for a failure on every objective
        rows = [row if isinstance(row, tuple) else (np.nan,) * objective_count for row in rows]
    stacked = np.array(rows, float).reshape(len(trials), objective_count)
    stacked[~np.isfinite(stacked).all(axis=1)] = np.nan
    return trials, stacked
