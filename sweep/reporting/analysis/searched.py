"""A run's trials as points in its space, and the surrogates fitted to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from surrogate.analysis.holdout import AnalysisNotApplicableError, try_analysis
from surrogate.analysis.surface import Surface, fit_surface
from surrogate.models.curves import LEVEL_STEPS, estimate_final_losses
from surrogate.space.space import Config
from sweep.metrics.constraints import is_feasible, parse_constraint
from sweep.reporting.formatting import get_column_label
from sweep.storage.run import Run

_MAX_REFERENCE_CURVES = 500  # of completed trials, from which pruned ones are extrapolated


@dataclass(frozen=True)
class MetricColumn:
    """One metric's value for each searched trial; NaN unless the trial completed with a score."""

    column: str
    label: str
    sign: int  # 1 if lower is better
    values: np.ndarray

    @property
    def scored(self) -> np.ndarray:
        """The mask of the trials that have a score."""
        return np.isfinite(self.values)


@dataclass(frozen=True)
class SearchedTrials:
    """The search's trials in order, after those of a warm start that lie in this space.

    The finalists' retrainings are not among them.
    """

    run: Run
    table: pd.DataFrame
    configs: list[Config]
    points: np.ndarray
    is_from_this_run: np.ndarray  # False for the warm start's trials
    metric_columns: list[
        MetricColumn
    ]  # the run's metric, then loss or accuracy if that was recorded

    @property
    def metric(self) -> MetricColumn:
        """The metric that the run optimizes."""
        return self.metric_columns[0]

    @property
    def survey(self) -> np.ndarray:
        """The mask of this run's survey trials."""
        return self.is_from_this_run & (self.table["stage"] == "survey").to_numpy()

    @property
    def pruned(self) -> np.ndarray:
        """The mask of the pruned trials, whose last report is not a final score."""
        return (self.table["status"] == "pruned").to_numpy()

    @property
    def constraints(self) -> list[str]:
        """The run's constraints, as the user wrote them."""
        return self.run.settings.get("constraints") or []

    @cached_property
    def candidates(self) -> np.ndarray:
        """The mask of the trials that may be called best: those with a feasible, final score."""
        return self.metric.scored & self.get_candidate_mask(self.table)

    @property
    def infeasible(self) -> np.ndarray:
        """The mask of the scored trials that are not known to meet the constraints."""
        return self.metric.scored & ~self.candidates

    @property
    def has_score(self) -> bool:
        """Whether any trial has a final score, feasible or not."""
        return bool(self.metric.scored.any())

    @property
    def best(self) -> int | None:
        """The index of the best single feasible score; None if a finished run has no winner."""
        if not self.candidates.any() or get_nested(self.run.summary, "nearest"):
            return None
        losses = self.metric.sign * self.metric.values
        return int(np.where(self.candidates, losses, np.inf).argmin())

    @property
    def winner(self) -> Config | None:
        """The varying hyperparameters of a finished run's winner."""
        config = get_nested(self.run.summary, "best", "config")
        return self.run.space.drop_inactive_values(config) if config else None

    @property
    def anchor(self) -> Config:
        """The configuration through which a space of many axes is sliced."""
        if self.winner is not None:
            return self.winner
        if self.best is not None:
            return self.configs[self.best]
        if config := get_nested(self.run.summary, "nearest", "config"):
            return self.run.space.drop_inactive_values(config)
        return self.run.space.decode(np.full((1, len(self.run.space.axes)), 0.5))[0]

    @property
    def anchor_name(self) -> str:
        """The display name of `anchor`."""
        if get_nested(self.run.summary, "nearest"):
            return "least infeasible trial"
        if self.winner is None:
            return "center of the space" if self.best is None else "best trial"
        if get_nested(self.run.summary, "best", "chosen"):
            return "chosen configuration"
        return "best single network" if get_nested(self.run.summary, "ensemble") else "winner"

    @cached_property
    def run_configs(self) -> list[Config]:
        """The configuration of each row of `run.trials`: with finalists, without the warm start."""
        return _read_configs(self.run, self.run.trials)

    @property
    def anchor_point(self) -> np.ndarray:
        """`anchor` in the unit cube."""
        return self.run.space.encode([self.anchor])[0]

    def get_candidate_mask(self, trials: pd.DataFrame) -> np.ndarray:
        """Return the mask of the rows of `trials` that completed and meet any constraints."""
        is_completed = (trials["status"] == "ok").to_numpy()
        if not self.constraints:
            return is_completed
        return (
            is_completed & trials.reindex(columns=["feasible"])["feasible"].isin([True]).to_numpy()
        )

    def read_metric_column(self, column: str, sign: int) -> MetricColumn:
        """Return a column of the trials. `sign` is 1 if lower is better, and -1 otherwise."""
        return _read_metric_column(self.run, self.table, column, sign)

    def estimate_pruned_scores(self, metric_column: MetricColumn) -> MetricColumn:
        """Return the column with the search's estimate of each pruned trial's final score.

        Pruning removes the poor regions' scores, so a fit to the rest would rate those as good.
        No estimate is better than the best completed trial's score.
        """
        column, sign = metric_column.column, metric_column.sign
        if not (self.pruned.any() and metric_column.scored.any() and column in self._level_reports):
            return metric_column
        scores = pd.to_numeric(self._level_reports[column], errors="coerce").astype(float)
        trials = self.table["trial"].where(self.is_from_this_run)
        curves = sign * scores.unstack().reindex(trials).to_numpy()
        losses = sign * metric_column.values
        estimates = np.maximum(estimate_final_losses(curves, losses)[0], np.nanmin(losses))
        return replace(metric_column, values=sign * np.where(self.pruned, estimates, losses))

    @cached_property
    def _level_reports(self) -> pd.DataFrame:
        """The reports at LEVEL_STEPS, by trial and step, of pruned and some completed trials."""
        trials = self.table["trial"]
        completed = trials[self.is_from_this_run & self.metric.scored]
        sample = completed.iloc[:: 1 + len(completed) // _MAX_REFERENCE_CURVES]
        reports = self.run.read_reports([*trials[self.is_from_this_run & self.pruned], *sample])
        return reports[reports["step"].isin(LEVEL_STEPS)].set_index(["trial", "step"])


Surfaces = dict[str, Surface | AnalysisNotApplicableError]


def collect_searched_trials(run: Run) -> SearchedTrials:
    """Collect the search's trials, and the warm start's trials that are inside the space."""
    run_trials, earlier = (frame[frame["stage"] != "final"] for frame in (run.trials, run.earlier))
    inside = [run.space.contains(config) for config in _read_configs(run, earlier)]
    earlier = earlier[np.array(inside, bool)]
    if constraints := list(map(parse_constraint, run.settings.get("constraints") or ())):
        # The warm start's run may have had other constraints.
        feasible = [is_feasible(row, constraints) for row in earlier.to_dict("records")]
        earlier = earlier.assign(feasible=np.array(feasible, bool))
    table = pd.concat(
        [earlier.sort_values("trial"), run_trials.sort_values("trial")], ignore_index=True
    )
    metric_columns = [_read_metric_column(run, table, run.metric.column, run.metric.sign)]
    other = ("val_accuracy", -1) if run.metric.column == "val_loss" else ("val_loss", 1)
    if (second := _read_metric_column(run, table, *other)).scored.any():
        metric_columns.append(second)
    configs = _read_configs(run, table)
    is_from_this_run = np.arange(len(table)) >= len(earlier)
    return SearchedTrials(
        run, table, configs, run.space.encode(configs), is_from_this_run, metric_columns
    )


def fit_surfaces(searched: SearchedTrials) -> Surfaces:
    """Fit a surrogate to each metric, and return them by column name."""
    # Divergence is a property of a configuration, but a failure may not be.
    trained = searched.table["status"].isin(["ok", "diverged"]).to_numpy()
    space, surfaces = searched.run.space, {}
    for m in map(searched.estimate_pruned_scores, searched.metric_columns):
        rows = trained | m.scored
        points, values = searched.points[rows], m.values[rows]
        surfaces[m.column] = try_analysis(fit_surface, space, points, values, m.sign)
    return surfaces


def get_nested(tree: Any, *keys: str) -> Any:
    """Return the entry of nested dictionaries at `keys`, or None if any level is missing."""
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _read_metric_column(run: Run, trials: pd.DataFrame, column: str, sign: int) -> MetricColumn:
    label = get_column_label(column, run.task)
    if column not in trials:
        return MetricColumn(column, label, sign, np.full(len(trials), np.nan))
    values = trials[column].to_numpy(float, na_value=np.nan)
    scored = (trials["status"] == "ok").to_numpy() & np.isfinite(values)
    return MetricColumn(column, label, sign, np.where(scored, values, np.nan))


def _read_configs(run: Run, trials: pd.DataFrame) -> list[Config]:
    """Return each row's configuration, undoing pandas's NaN for None and floats for integers."""
    columns = {}
    for axis in run.space.axes:
        if axis.name in trials:
            column = trials[axis.name]
            cells = column.astype(object).where(column.notna(), None).tolist()
            needs_type_restored = axis.kind != "float" and column.dtype.kind == "f"
            columns[axis.name] = [
                axis.find_nearest_value(cell)
                if needs_type_restored and axis.contains(cell)
                else cell
                for cell in cells
            ]
    rows = ({name: column[i] for name, column in columns.items()} for i in range(len(trials)))
    return [run.space.drop_inactive_values(row) for row in rows]
