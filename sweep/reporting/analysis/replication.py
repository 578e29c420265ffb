"""The paper's own analyses of a run: survey trials only, by width and dropout."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surrogate.analysis import linear, logistic
from surrogate.analysis.holdout import AnalysisNotApplicableError, try_analysis
from surrogate.analysis.inverse import Inverse, fit_inverse
from surrogate.analysis.networks import PaperNetwork, fit_paper_network
from sweep.reporting.analysis.dropout import (
    find_width_and_dropout_axes,
    get_width_and_dropout_names,
    has_analysis_settings,
)
from sweep.reporting.analysis.searched import MetricColumn, SearchedTrials

PAPER_TERMS = ("cost", "accuracy")
SUMMARY_KEYS = (
    "trials",
    *(f"linear_mae_{p}" for p in linear.PERCENTILES),
    *(f"logistic_accuracy_{d}{at}" for d in logistic.DEGREES for at in ("", "_at_10")),
    *("inverse_mae", "cost_mae", "accuracy_mae"),
)


@dataclass(frozen=True)
class Survey:
    """The survey's scored trials, as the arrays that the paper's analyses take."""

    rows: np.ndarray  # indices into the searched trials
    units: np.ndarray
    dropout: np.ndarray
    cost: np.ndarray  # lower is better
    accuracy: np.ndarray


@dataclass(frozen=True)
class Replication:
    """The result of each of the paper's analyses, or the reason for its omission."""

    survey: Survey
    lines: linear.Lines | AnalysisNotApplicableError
    boundaries: list[logistic.Boundary] | AnalysisNotApplicableError
    inverse: Inverse | AnalysisNotApplicableError
    networks: dict[str, PaperNetwork | AnalysisNotApplicableError]  # by term

    def build_summary(self) -> dict[str, Any]:
        """Return a value for each of SUMMARY_KEYS, with None for an omitted analysis."""
        lines = (
            {} if isinstance(self.lines, AnalysisNotApplicableError) else self.lines.by_percentile
        )
        boundaries = (
            [] if isinstance(self.boundaries, AnalysisNotApplicableError) else self.boundaries
        )
        accuracy = {(b.percentile, b.degree): b.accuracy for b in boundaries}
        inverse = None if isinstance(self.inverse, AnalysisNotApplicableError) else self.inverse
        summary: dict[str, Any] = {"trials": len(self.survey.rows)}
        for p in linear.PERCENTILES:
            summary[f"linear_mae_{p}"] = lines[p].error if p in lines else None
        for degree in logistic.DEGREES:
            summary[f"logistic_accuracy_{degree}"] = accuracy.get((25, degree))
            summary[f"logistic_accuracy_{degree}_at_10"] = accuracy.get((10, degree))
        summary["inverse_mae"] = inverse.error if inverse else None
        for term, network in self.networks.items():
            error = None if isinstance(network, AnalysisNotApplicableError) else network.error
            summary[f"{term}_mae"] = error
        return summary


def get_paper_columns(searched: SearchedTrials) -> dict[str, MetricColumn]:
    """Return the column for each of PAPER_TERMS. Without a loss, the cost is the run's metric."""
    loss = searched.read_metric_column("val_loss", 1)
    return {
        "cost": loss if loss.scored.any() else searched.metric,
        "accuracy": searched.read_metric_column("val_accuracy", -1),
    }


def replicate_paper(searched: SearchedTrials) -> Replication | None:
    """Run the paper's analyses if `analysis` is set or only `units` and `dropout` vary."""
    run = searched.run
    if not has_analysis_settings(run) and set(run.space.names) != {"units", "dropout"}:
        return None
    survey = try_analysis(_extract_survey, searched)
    if isinstance(survey, AnalysisNotApplicableError):
        empty_survey = Survey(*np.empty((5, 0)))
        return Replication(empty_survey, survey, survey, survey, dict.fromkeys(PAPER_TERMS, survey))
    inputs = survey.units, survey.dropout
    inverse: Inverse | AnalysisNotApplicableError
    accuracy: PaperNetwork | AnalysisNotApplicableError
    if np.isfinite(survey.accuracy).all():
        inverse = try_analysis(fit_inverse, *inputs, survey.cost, survey.accuracy)
        accuracy = try_analysis(fit_paper_network, *inputs, survey.accuracy)
    else:
        inverse = accuracy = AnalysisNotApplicableError(
            "It needs each trial's accuracy, which this run lacks."
        )
    return Replication(
        survey,
        try_analysis(linear.fit_lines, *inputs, survey.cost),
        try_analysis(logistic.fit_boundaries, *inputs, survey.cost),
        inverse,
        {"cost": try_analysis(fit_paper_network, *inputs, survey.cost), "accuracy": accuracy},
    )


def _extract_survey(searched: SearchedTrials) -> Survey:
    find_width_and_dropout_axes(searched.run)
    names = get_width_and_dropout_names(searched.run)
    cost, accuracy = map(searched.estimate_pruned_scores, get_paper_columns(searched).values())
    is_active = np.array([config.keys() >= set(names) for config in searched.configs], bool)
    rows = np.flatnonzero(searched.survey & cost.scored & is_active)
    units, dropout = (
        np.array([searched.configs[row][name] for row in rows], float) for name in names
    )
    return Survey(rows, units, dropout, cost.sign * cost.values[rows], accuracy.values[rows])
