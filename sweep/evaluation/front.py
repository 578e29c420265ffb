"""The Pareto front of a multi-objective run, and the candidate that `export` selects."""

from collections.abc import Sequence
from statistics import fmean

from surrogate.pareto import front
from surrogate.space.axis import is_same_value
from sweep.config.run_config import RunConfig
from sweep.errors import InputError
from sweep.metrics.metric import Metric
from sweep.storage.history import Row, RunHistory, exclude_pruned
from sweep.tuning.finalists import Candidate, build_candidate, exclude_configs, select_feasible_rows


def find_pareto_front(
    run_config: RunConfig, history: RunHistory, winner: Candidate | None
) -> list[Candidate]:
    """Return the feasible front, sorted by the first objective; empty for a single objective.

    A finalist counts by its fresh seeds alone. `winner`, the best of those, is always on the front,
    because a single score that beats its mean is most likely noise.
    """
    if not run_config.objectives[1:]:
        return []
    space, objectives = run_config.space.varying, run_config.objectives
    final_rows = history.get_final_rows()
    rows = exclude_pruned(history.get_search_rows() + history.earlier)
    rows = final_rows + exclude_configs(list(filter(space.contains, rows)), final_rows, space)
    rows = select_feasible_rows(rows, space, run_config.constraints)
    while True:
        losses = [[metric.compute_loss(row) for metric in objectives] for row in rows]
        points = [_group_repeats(rows[i], rows, run_config) for i in front(space, rows, losses)]
        dominant = [p.rows[0] for p in points if winner and _is_dominated(winner, p, objectives)]
        if not dominant:
            return points
        rows = exclude_configs(rows, dominant, space)


def _is_dominated(winner: Candidate, other: Candidate, objectives: Sequence[Metric]) -> bool:
    return other.rows[0] not in winner.rows and all(
        fmean(map(metric.compute_loss, other.rows)) <= fmean(map(metric.compute_loss, winner.rows))
        for metric in objectives
    )


def find_export_candidate(run_config: RunConfig, history: RunHistory) -> Candidate | None:
    """Return the configuration of the trial that `export` names, with that trial first."""
    if (trial := run_config.settings.export) is None:
        return None
    if not (history.finished or "export" in history.goal):
        raise InputError("export needs a finished run; run the command without it first")
    rows = history.get_search_rows() + history.get_final_rows() + history.earlier
    if (row := next((row for row in rows if row["trial"] == trial), None)) is None:
        raise InputError(f"export: this run has no finished trial {trial}")
    candidate = _group_repeats(row, rows, run_config)
    if candidate.is_disqualified:
        raise InputError(f"export: trial {trial}, or a repeat of it, diverged or failed")
    return candidate


def _group_repeats(row: Row, rows: list[Row], run_config: RunConfig) -> Candidate:
    values = run_config.space.build_config(row)
    repeats = [
        other
        for other in rows
        if other is not row and is_same_value(run_config.space.build_config(other), values)
    ]
    return build_candidate([row, *repeats], run_config.entries)
