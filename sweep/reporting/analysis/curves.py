"""Selects a bounded sample of a function's learning curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from surrogate.space.axis import is_same_value
from sweep.reporting.analysis.searched import SearchedTrials

MAX_CURVES_PER_GROUP = 80
MAX_POINTS_PER_CURVE = 200
_BEST_CURVE_COUNT = 10  # of the completed trials, always in the sample


@dataclass(frozen=True)
class CurveGroup:
    """The sampled learning curves of the trials that share an outcome.

    Attributes:
        name: "pruned", "completed", "running" or "winner".
        trial_count: The number of trials in the group, sampled or not.
        curves: For each sampled trial, its metric by step.
    """

    name: str
    trial_count: int
    curves: dict[int, pd.Series]


def sample_curves(searched: SearchedTrials) -> list[CurveGroup]:
    """Return the non-empty groups of curves; none unless a trial has reported twice."""
    run = searched.run
    if run.task != "custom":
        return []
    trials_by_group = _group_trials(searched)
    sampled = {name: trials[:MAX_CURVES_PER_GROUP] for name, trials in trials_by_group.items()}
    reports = run.read_reports({trial for trials in sampled.values() for trial in trials})
    if run.metric.column not in reports or not (reports["step"] > 1).any():
        return []
    scores = pd.to_numeric(reports[run.metric.column], errors="coerce").set_axis(reports["step"])
    curves = {
        trial: sample_points(curve.dropna(), MAX_POINTS_PER_CURVE)
        for trial, curve in scores.groupby(reports["trial"].to_numpy())
    }
    groups = [
        CurveGroup(name, len(trials_by_group[name]), {t: curves[t] for t in trials if t in curves})
        for name, trials in sampled.items()
    ]
    return [group for group in groups if group.curves]


def _group_trials(searched: SearchedTrials) -> dict[str, list[int]]:
    """Return each group's trial numbers, in order of their priority for the sample."""
    run = searched.run
    has_winner_config = [is_same_value(config, searched.winner) for config in searched.run_configs]
    is_completed = run.trials["status"] == "ok"
    is_winner = is_completed & np.array(has_winner_config, bool)
    completed = run.trials[is_completed & ~is_winner]
    best = completed.sort_values(run.metric.column, ascending=run.metric.sign > 0)["trial"]
    pruned = run.trials.loc[run.trials["status"] == "pruned", "trial"]
    return {
        "pruned": _shuffle_stably(pruned.tolist()),
        "completed": best.tolist()[:_BEST_CURVE_COUNT]
        + _shuffle_stably(best.tolist()[_BEST_CURVE_COUNT:]),
        "running": list(run.running),
        "winner": run.trials.loc[is_winner, "trial"].tolist(),
    }


def _shuffle_stably(trials: list[int]) -> list[int]:
    """Order trials by a hash of their numbers, so that a live sample changes only gradually."""
    return sorted(trials, key=lambda trial: (trial + 1) * 2654435761 % 2**32)


def sample_points(curve: pd.Series, max_count: int) -> pd.Series:
    """Return up to `max_count` evenly spaced points of `curve`, with its first and last."""
    point_count = min(len(curve), max_count)
    return curve.iloc[np.linspace(0, len(curve) - 1, point_count).round().astype(int)]
