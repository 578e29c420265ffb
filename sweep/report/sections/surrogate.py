"""The sections on hyperparameter importance and on the surrogate's error."""

from dataclasses import replace

import numpy as np

from surrogate.analysis.holdout import MIN_TRIALS, try_analysis
from surrogate.analysis.importance import Importance
from surrogate.analysis.reliability import SUFFICIENT_ERROR_RATIO, ErrorCurve, Forecast
from surrogate.verdict import has_signal
from sweep.report.panels import Panel, ReportTable, Section, build_panel
from sweep.report.plots import search, surrogate
from sweep.report.plots.canvas import Canvas
from sweep.report.sections.maps import CONSTRAINTS_CAVEAT, PRUNING_CAVEAT
from sweep.reporting.analysis.dropout import (
    DropoutBand,
    compute_dropout_band,
    find_width_and_dropout_axes,
    get_width_and_dropout_names,
    has_analysis_settings,
)
from sweep.reporting.analysis.findings import Findings
from sweep.reporting.analysis.searched import SearchedTrials
from sweep.reporting.formatting import format_value
from sweep.reporting.phrases import format_count


def build_importance_section(canvas: Canvas, findings: Findings) -> Section:
    """Build the section on which hyperparameters matter."""
    searched = canvas.searched
    names = get_width_and_dropout_names(searched.run)
    signal_warning = _describe_missing_signal(searched)

    def fill_dropout_panel(panel: Panel, band: DropoutBand) -> Panel:
        dropout_trough = band.trough
        caption = (
            f"The line is the dropout for which the surrogate predicts the best"
            f" {searched.metric.label}. In the band, its prediction is within"
            f" {format_value(dropout_trough.tolerance, 2)} of that, which is {band.basis}."
        )
        if len(canvas.scales) > 2:
            caption += f" The other hyperparameters are those of the {searched.anchor_name}."
        units, dropout = (canvas.scales[j] for j in find_width_and_dropout_axes(searched.run))
        columns = [
            units.locate_positions(dropout_trough.along),
            *map(
                dropout.locate_positions,
                (dropout_trough.best, dropout_trough.low, dropout_trough.high),
            ),
        ]
        numbers = ReportTable([*names, "low", "high"], np.transpose(columns).tolist())
        figure = surrogate.plot_best_dropout(canvas, dropout_trough)
        return replace(panel, caption=caption, figure=figure, numbers=numbers)

    def fill_importance_panel(panel: Panel, importances: list[Importance]) -> Panel:
        caption = (
            "The surrogate's variance, shared out. It may have fitted only noise, so do not rank"
            " the hyperparameters by this."
            if signal_warning
            else f"Over the whole space, {importances[0].name} has a part in "
            f"{importances[0].total:.0%} of"
            " the surrogate's variance. An interaction counts for each hyperparameter in it."
        )
        header = ["hyperparameter", "alone", "with interactions"]
        return replace(
            panel,
            caption=caption,
            figure=surrogate.plot_importances(importances, has_signal=not signal_warning),
            numbers=ReportTable(
                header, [[item.name, item.first_order, item.total] for item in importances]
            ),
        )

    # The warning is in the titles too, so that it survives when a figure is copied.
    title_suffix = " (may be only noise)" * bool(signal_warning)
    panels = [
        build_panel(
            "importance", f"Importance{title_suffix}", findings.importances, fill_importance_panel
        ),
        _build_parallel_panel(canvas),
    ]
    if has_analysis_settings(searched.run) or set(names) <= set(searched.run.space.names):
        surface = canvas.surfaces[searched.metric.column]
        band = try_analysis(compute_dropout_band, searched, surface, findings.forecast)
        title = f"The best dropout for each width{title_suffix}"
        panels.insert(0, build_panel("best_dropout", title, band, fill_dropout_panel))
    introduction = signal_warning or _describe_weak_surrogate(canvas, findings)
    if searched.constraints:
        introduction = f"{introduction} {CONSTRAINTS_CAVEAT}".lstrip()
    return Section("influence", "Which hyperparameters matter", introduction, panels)


def build_surrogate_error_section(canvas: Canvas, findings: Findings) -> Section:
    """Build the section on the surrogate's held-out error."""

    def fill_error_panel(panel: Panel, curve: ErrorCurve) -> Panel:
        caption = (
            f"The error on a held-out fifth of the survey is {format_value(curve.errors[-1], 2)}"
            f" with {format_count(curve.trials[-1], 'trial')}. "
        )
        if not curve.beats_constant:
            caption += "That is no better than guessing the median."
        elif curve.sufficient_trial_count is None:
            caption += "It has not levelled off, so more trials may sharpen the surface."
        else:
            caption += (
                f"From {curve.sufficient_trial_count:,} on it is within "
                f"{SUFFICIENT_ERROR_RATIO - 1:.0%} of that."
            )
        caption += " Bars are standard errors."
        return replace(panel, caption=caption, figure=surrogate.plot_error_curve(curve))

    def fill_forecast_panel(panel: Panel, forecast: Forecast) -> Panel:
        caption = (
            f"Fitted to the first {forecast.seen:,} trials, the surrogate missed the next"
            f" {len(forecast.actual):,} by {format_value(forecast.error, 2)} on "
            "average. Its predictions"
            f" ran {format_value(abs(forecast.bias), 2)} too "
            f"{'high' if forecast.bias > 0 else 'low'}."
        )
        return replace(
            panel,
            caption=caption,
            figure=surrogate.plot_forecast(canvas.searched, forecast),
        )

    metric = canvas.searched.metric
    panels = [
        build_panel(
            "error_curve",
            "How many trials are enough",
            findings.survey.errors[metric.column],
            fill_error_panel,
        ),
        build_panel(
            "forecast", "Predictions against later trials", findings.forecast, fill_forecast_panel
        ),
    ]
    introduction = f"Errors are in {metric.label}, on trials that the surrogate had not seen."
    if canvas.searched.pruned.any():
        introduction += f" {PRUNING_CAVEAT}"
    return Section("trust", "The surrogate's error", introduction, panels)


def _describe_missing_signal(searched: SearchedTrials) -> str:
    """Return why the importances may be noise, or "" if the trials show a signal."""
    run, metric = searched.run, searched.metric
    if run.summary:
        signal = run.summary["signal"]
    else:
        rows = np.flatnonzero(~searched.pruned)
        losses = (metric.sign * metric.values[rows]).tolist()
        signal = has_signal(run.space, [searched.configs[row] for row in rows], losses)
    if signal is None:
        return "There are too few trials to tell whether any hyperparameter matters beyond noise."
    return "" if signal else "These trials do not show any hyperparameter to matter beyond noise."


def _describe_weak_surrogate(canvas: Canvas, findings: Findings) -> str:
    searched = canvas.searched
    curve = findings.survey.errors[searched.metric.column]
    if isinstance(curve, ErrorCurve) and not curve.beats_constant:
        return "The surrogate predicts no better than a guess here, so what follows may be noise."
    if (
        exploratory_count := int((searched.survey | ~searched.is_from_this_run).sum())
    ) < MIN_TRIALS:
        return (
            f"With {format_count(exploratory_count, 'trial')} spread over the whole space, this "
            "is rough."
        )
    return ""


def _build_parallel_panel(canvas: Canvas) -> Panel:
    longest = max((len(name[:18]) for name in canvas.searched.run.space.names), default=0)
    width = max(96, 8 * longest) * (len(canvas.scales) + 1)
    panel = Panel("parallel", "Parallel coordinates", wide=True, min_width=width)
    if not canvas.scales or canvas.searched.metric.scored.sum() < 2:
        return replace(panel, left_out="It needs two scored trials that differ.")
    caption = "A line is a trial, and the bluest are best."
    hint = "Drag along an axis to keep only that range."
    return replace(
        panel, caption=caption, hint=hint, figure=search.plot_parallel_coordinates(canvas)
    )
