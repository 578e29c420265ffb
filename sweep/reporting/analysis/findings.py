"""Runs every analysis that applies to a run. They read the search's trials and nothing else."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from surrogate.analysis.holdout import MIN_TRIALS, AnalysisNotApplicableError, try_analysis
from surrogate.analysis.importance import Importance, compute_importances
from surrogate.analysis.reliability import (
    ErrorCurve,
    Forecast,
    compute_error_curve,
    compute_forecast,
)
from sweep.process.threads import limit_to_one_thread
from sweep.reporting.analysis.replication import (
    SUMMARY_KEYS,
    Replication,
    get_paper_columns,
    replicate_paper,
)
from sweep.reporting.analysis.searched import (
    MetricColumn,
    SearchedTrials,
    Surfaces,
    collect_searched_trials,
    fit_surfaces,
)
from sweep.reporting.analysis.subprocesses import run_in_subprocesses
from sweep.storage.run import Run

_SURROGATE_SUMMARY_KEYS = (
    "surrogate_cost_mae",
    "surrogate_accuracy_mae",
    "enough_trials",
    "forecast_mae",
)


@dataclass(frozen=True)
class SurveyFindings:
    """The slow analyses, which depend only on the survey's trials."""

    rows: np.ndarray
    replication: Replication | None  # None outside the paper's space
    errors: dict[
        str, ErrorCurve | AnalysisNotApplicableError
    ]  # by column; only the metric's has several sizes


@dataclass(frozen=True)
class Findings:
    """Every analysis of a run. Each is a result, or the reason for its omission."""

    searched: SearchedTrials
    surfaces: Surfaces
    survey: SurveyFindings
    forecast: Forecast | AnalysisNotApplicableError
    importances: list[Importance] | AnalysisNotApplicableError


def analyze_survey(run: Run) -> SurveyFindings:
    """Run the survey's analyses in subprocesses, so that they do not slow the zoom."""
    searched = collect_searched_trials(run)
    results = run_in_subprocesses(
        partial(_run_paper_analyses, searched), partial(_compute_error_curves, searched)
    )
    return SurveyFindings(np.flatnonzero(searched.survey), *results)


def analyze_run(run: Run, survey: SurveyFindings | None = None) -> Findings:
    """Run every analysis. An earlier `survey` result is reused if the survey has not grown."""
    return analyze_trials(collect_searched_trials(run), survey)


def analyze_trials(
    searched: SearchedTrials, survey: SurveyFindings | None = None, surfaces: Surfaces | None = None
) -> Findings:
    """Run every analysis, as `analyze_run` does, and reuse `surfaces` if they are given."""
    rows = np.flatnonzero(searched.survey)
    if survey is None or not np.array_equal(survey.rows, rows):
        survey = SurveyFindings(
            rows, _run_paper_analyses(searched), _compute_error_curves(searched)
        )
    with limit_to_one_thread():
        surfaces = surfaces or fit_surfaces(searched)
        surface = surfaces[searched.metric.column]
        importance_results = (
            surface
            if isinstance(surface, AnalysisNotApplicableError)
            else try_analysis(compute_importances, surface)
        )
        return Findings(
            searched,
            surfaces,
            survey,
            try_analysis(_compute_forecast, searched),
            importance_results,
        )


def build_paper_summary(findings: Findings | None) -> dict[str, Any]:
    """Return the `paper` section of summary.json, with None for each omitted analysis."""
    entries: dict[str, Any] = dict.fromkeys((*SUMMARY_KEYS, *_SURROGATE_SUMMARY_KEYS, "importance"))
    if findings is None:
        return entries
    survey = findings.survey
    entries |= survey.replication.build_summary() if survey.replication else {"trials": 0}
    curves = {c: curve for c, curve in survey.errors.items() if isinstance(curve, ErrorCurve)}
    for term, metric_column in get_paper_columns(findings.searched).items():
        if curve := curves.get(metric_column.column):
            entries[f"surrogate_{term}_mae"] = float(curve.errors[-1])
    if curve := curves.get(findings.searched.metric.column):
        entries["enough_trials"] = curve.sufficient_trial_count
    if not isinstance(findings.forecast, AnalysisNotApplicableError):
        entries["forecast_mae"] = findings.forecast.error
    if not isinstance(findings.importances, AnalysisNotApplicableError):
        entries["importance"] = {
            importance.name: importance.total for importance in findings.importances
        }
    return entries


def _run_paper_analyses(searched: SearchedTrials) -> Replication | None:
    with limit_to_one_thread():
        return replicate_paper(searched)


def _compute_error_curves(
    searched: SearchedTrials,
) -> dict[str, ErrorCurve | AnalysisNotApplicableError]:
    with limit_to_one_thread():
        return {
            m.column: try_analysis(_compute_error_curve, searched, m)
            for m in searched.metric_columns
        }


def _compute_error_curve(searched: SearchedTrials, metric_column: MetricColumn) -> ErrorCurve:
    sizes = 7 if metric_column is searched.metric else 1
    metric_column = searched.estimate_pruned_scores(metric_column)
    rows = searched.survey & metric_column.scored
    space, points = searched.run.space, searched.points[rows]
    return compute_error_curve(space, points, metric_column.values[rows], metric_column.sign, sizes)


def _compute_forecast(searched: SearchedTrials) -> Forecast:
    """Predict the zoom's trials from a large survey, or else the last third from the rest."""
    metric = searched.estimate_pruned_scores(searched.metric)
    values = metric.values[metric.scored]
    zoom_rows = np.flatnonzero((searched.is_from_this_run & ~searched.survey)[metric.scored])
    has_large_survey = len(zoom_rows) >= 5 and zoom_rows[0] >= MIN_TRIALS
    fitted_count = int(zoom_rows[0]) if has_large_survey else 2 * len(values) // 3
    return compute_forecast(
        searched.run.space, searched.points[metric.scored], values, fitted_count, metric.sign
    )
