"""Select the winner, and build the search's sections of the summary."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from surrogate.space.axis import is_same_value
from surrogate.verdict import detect_signal
from sweep.config.run_config import RunConfig
from sweep.errors import RunError
from sweep.evaluation.front import find_pareto_front
from sweep.metrics.constraints import Constraint
from sweep.storage.history import Row, RunHistory, exclude_pruned
from sweep.trial import METRIC_COLUMNS
from sweep.tuning.finalists import (
    Candidate,
    build_candidate,
    group_finalists,
    select_feasible_rows,
    select_winner,
)

# Only the surrogate's top trials compete; otherwise noise would select the smallest model.
_TOP_FRACTION = 0.1
_STAGES = ("survey", "zoom", "final")
_STATUSES = ("ok", "pruned", "diverged", "failed")
_LOWER_LIMITS = {"dropout": 0, "input_dropout": 0, "weight_decay": 0, "depth": 1, "units": 1}


@dataclass(frozen=True)
class Conclusion:
    exported: Candidate  # the winner or, if there is none, the trial that is nearest to feasible
    sections: dict[str, Any]


def build_conclusion(
    run_config: RunConfig,
    history: RunHistory,
    best_first: Sequence[Row],
    chosen: Candidate | None = None,
) -> Conclusion:
    """Select the winner. `chosen`, the trial that `export` names, replaces it."""
    metric, space = run_config.metric, run_config.space.varying
    final = history.final_round
    finalists = group_finalists(final, history.get_final_rows()) if final else []
    constraints = run_config.constraints
    rejected_rows = [row for f in finalists if not f.is_feasible(constraints) for row in f.rows]
    best_first = select_feasible_rows([*best_first, *rejected_rows], space, constraints)
    top_candidates = [
        build_candidate([row], run_config.entries)
        for row in best_first[: max(1, int(len(best_first) * _TOP_FRACTION))]
    ]
    if any(f.rows for f in finalists) and all(f.is_disqualified for f in finalists):
        raise RunError(
            "every finalist diverged or failed on a fresh seed; raise finalists to try others, "
            "or lower space.learning_rate"
        )
    feasible_finalists = [f for f in finalists if f.is_feasible(constraints)]
    winner = select_winner(feasible_finalists, run_config.objectives)
    front = find_pareto_front(run_config, history, winner)
    winner = chosen or winner or next(iter(front or top_candidates), None)
    search_rows = exclude_pruned(history.earlier + history.get_search_rows())
    exported = winner or build_candidate(
        [_find_nearest_to_feasible(search_rows + history.get_final_rows(), constraints)],
        run_config.entries,
    )
    rows = history.get_search_rows() + history.get_final_rows()
    counts = Counter(row["stage"] for row in rows) + Counter(row["status"] for row in rows)
    retrained = [finalist.config for finalist in finalists if finalist.rows]
    competitors = feasible_finalists + [
        candidate
        for candidate in top_candidates
        if not any(is_same_value(candidate.config, c) for c in retrained)
    ]
    repeats = [[metric.compute_loss(row) for row in candidate.rows] for candidate in finalists]
    planned = len(rows) if run_config.settings.is_open_ended else history.planned_count
    objectives = [
        {"name": m.name, "column": m.column, "mode": m.mode} for m in run_config.objectives
    ]
    points = [
        _describe_candidate(candidate, run_config)
        | {"earlier": candidate.rows[0] in history.earlier}
        for candidate in front
    ]
    sections = {
        "metric": objectives[0],
        "objectives": objectives,
        "trials": {key: counts[key] for key in (*_STAGES, *_STATUSES)}
        | {"planned": planned, "earlier": len(history.earlier)},
        "first_error": next((row["error"] for row in rows if "error" in row), None),
        "constraints": run_config.settings.constraints,
        "stop": vars(run_config.settings.stop),
        "best": winner
        and _describe_candidate(winner, run_config)
        | {"retrained": winner in finalists, "chosen": chosen is not None},
        "front": points or None,
        "finalists": [
            _describe_candidate(candidate, run_config)
            | {"out": candidate.is_disqualified or candidate not in feasible_finalists}
            for candidate in finalists
        ],
        "smallest": None
        if front or chosen or not winner
        else _find_smallest_equivalent(winner, competitors, run_config),
        "signal": detect_signal(
            space, search_rows, [metric.compute_loss(row) for row in search_rows], repeats
        ),
        "varying": list(space.names),
        # An ensemble gains little from a better single network.
        "widen": []
        if run_config.settings.ensemble or chosen or not winner
        else _find_bounds_to_widen(winner, run_config),
    }
    if not winner:
        sections |= {"files": None, "files_folder": None}
        sections["nearest"] = _describe_candidate(exported, run_config)
    return Conclusion(exported, sections)


def _find_nearest_to_feasible(rows: Sequence[Row], constraints: Sequence[Constraint]) -> Row:
    """Return the infeasible trial with the least violation, relative to each bound."""

    def compute_excess(row: Row) -> float:
        violations = [c.compute_violation(row) / max(abs(c.bound), 1e-9) for c in constraints]
        return sum(math.inf if math.isnan(value) else max(value, 0) for value in violations)

    completed = [row for row in rows if row["status"] == "ok"]
    return min(completed, key=lambda row: compute_excess(row) or math.inf)


def _describe_candidate(candidate: Candidate, run_config: RunConfig) -> dict[str, Any]:
    column = run_config.metric.column
    return {
        "config": {k: candidate.config[k] for k in run_config.entries if k in candidate.config},
        "parameters": candidate.rows[0].get("parameters") if candidate.rows else None,
        "score": candidate.compute_mean(column),
        "score_sd": candidate.compute_std(column),
        "scores": {
            metric.name: candidate.compute_mean(metric.column) for metric in run_config.objectives
        },
        **{name: candidate.compute_mean(name) for name in METRIC_COLUMNS},
        "trials": [row["trial"] for row in candidate.rows],
    }


def _find_smallest_equivalent(
    winner: Candidate, competitors: Sequence[Candidate], run_config: RunConfig
) -> Any:
    """Describe the smallest candidate that scores within one standard deviation of `winner`."""
    metric = run_config.metric
    standard_deviation = winner.compute_std(metric.column)
    if standard_deviation is None or "parameters" not in winner.rows[0]:
        return None
    scores = [
        (candidate, candidate.compute_mean(metric.column))
        for candidate in competitors
        if not candidate.is_disqualified
    ]
    target = winner.compute_mean(metric.column)
    assert target is not None
    equivalents = [
        candidate
        for candidate, s in scores
        if s is not None and metric.sign * (s - target) <= standard_deviation
    ]
    smallest = min(
        [winner, *equivalents],
        key=lambda candidate: candidate.rows[0].get("parameters", float("inf")),
    )
    return _describe_candidate(smallest, run_config)


def _find_bounds_to_widen(winner: Candidate, run_config: RunConfig) -> list[dict[str, Any]]:
    axes = {axis.name: axis for axis in run_config.space.varying.axes}
    widen = []
    for name, side in run_config.space.varying.find_bounds_reached(winner.config):
        bound, base = getattr(axes[name], side), name.rstrip("0123456789").rstrip("_")
        limit = (
            _LOWER_LIMITS.get(base) if side == "low" else 1 if base.endswith("dropout") else None
        )
        if bound != limit:
            widen.append({"key": f"space.{name}.{side}", "bound": bound})
    return widen
