"""Select the finalists by the surrogate's mean, and the winner by its mean over fresh seeds."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from surrogate.pareto import front
from surrogate.space.space import Space
from surrogate.verdict import rank
from sweep.metrics.constraints import Constraint, is_feasible
from sweep.metrics.metric import Metric
from sweep.storage.history import Round, Row
from sweep.trial import Config, Trial

FINALIST_SEED_COUNT = 5
# The minimum distance in the unit cube at which two finalists count as different.
_MIN_DISTANCE = 0.03


@dataclass(frozen=True)
class Candidate:
    """A configuration and its finished trials: a finalist's fresh seeds, or its one trial."""

    config: Config
    rows: tuple[Row, ...]

    @property
    def is_disqualified(self) -> bool:
        return not self.rows or any(row["status"] != "ok" for row in self.rows)

    def is_feasible(self, constraints: Sequence[Constraint]) -> bool:
        return all(is_feasible(row, constraints) for row in self.rows)

    @property
    def first_trial(self) -> Trial:
        return Trial(self.rows[0]["trial"], self.rows[0]["seed"], self.config)

    def compute_mean(self, column: str) -> float | None:
        values = [row[column] for row in self.rows if column in row]
        return statistics.fmean(values) if values and not self.is_disqualified else None

    def compute_std(self, column: str) -> float | None:
        if self.is_disqualified or len(self.rows) < 2:
            return None
        return statistics.stdev(row[column] for row in self.rows)


def build_candidate(rows: Sequence[Row], names: Iterable[str]) -> Candidate:
    """Return the candidate of `rows`, which share the values of the hyperparameters `names`."""
    return Candidate({name: rows[0][name] for name in names if name in rows[0]}, tuple(rows))


def rank_rows(rows: Sequence[Row], space: Space, metric: Metric, seed: int) -> list[Row]:
    """Return the usable trials, best first by the surrogate's mean."""
    return [
        rows[i] for i in rank(space, rows, [metric.compute_search_loss(row) for row in rows], seed)
    ]


def select_feasible_rows(
    rows: Sequence[Row], space: Space, constraints: Sequence[Constraint]
) -> list[Row]:
    """Keep the configurations that meet the constraints in all of their trials in `rows`."""
    return exclude_configs(rows, [row for row in rows if not is_feasible(row, constraints)], space)


def exclude_configs(rows: Sequence[Row], excluded: Sequence[Row], space: Space) -> list[Row]:
    """Drop each row that has the configuration of a row in `excluded`."""
    if not (rows and excluded):
        return list(rows)
    keys = {point.tobytes() for point in space.encode(excluded)}
    points = space.encode(rows)
    return [row for row, point in zip(rows, points, strict=True) if point.tobytes() not in keys]


def select_front_rows(rows: Sequence[Row], space: Space, objectives: Sequence[Metric]) -> list[Row]:
    """Order the front's trials: its two ends, then each time the farthest from those chosen."""
    front_indices = front(
        space, rows, [[metric.compute_loss(row) for metric in objectives] for row in rows]
    )
    order: list[int] = []
    gaps = np.full(len(front_indices), math.inf)
    for _ in front_indices:
        order.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.abs(np.arange(len(front_indices)) - order[-1]))
    return [rows[front_indices[index]] for index in order]


def select_distinct_rows(best_first: Sequence[Row], space: Space, count: int) -> list[Row]:
    points = space.encode(best_first)
    chosen: list[int] = []
    for min_distance in (_MIN_DISTANCE, 0.0):
        for i, point in enumerate(points):
            if len(chosen) >= count:
                break
            if all(np.abs(point - points[j]).max(initial=0) > min_distance for j in chosen):
                chosen.append(i)
    return [best_first[i] for i in sorted(chosen)]


def group_finalists(final_round: Round, rows: Sequence[Row]) -> list[Candidate]:
    by_trial = {row["trial"]: row for row in rows}
    grouped: dict[str, tuple[Config, list[Row]]] = {}
    for trial in final_round.trials:
        _, config_rows = grouped.setdefault(repr(trial.config), (trial.config, []))
        config_rows += [by_trial[trial.number]] if trial.number in by_trial else []
    return [Candidate(config, tuple(config_rows)) for config, config_rows in grouped.values()]


def select_winner(finalists: Sequence[Candidate], objectives: Sequence[Metric]) -> Candidate | None:
    """Only the finalists with the most seeds compete, since a mean of fewer is noisier."""
    qualified = [finalist for finalist in finalists if not finalist.is_disqualified]
    return min(
        qualified,
        key=lambda finalist: (
            -len(finalist.rows),
            *(math.fsum(map(metric.compute_loss, finalist.rows)) for metric in objectives),
        ),
        default=None,
    )
