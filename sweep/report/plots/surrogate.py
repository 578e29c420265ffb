"""Figures of the surrogate's predictions and of its error."""

from typing import Any

import numpy as np

from surrogate.analysis.importance import Importance
from surrogate.analysis.reliability import ErrorCurve, Forecast
from surrogate.analysis.trough import Trough
from sweep.report.plots import style
from sweep.report.plots.canvas import MAX_POINTS, Canvas, format_trial_hovers
from sweep.report.plots.maps import build_best_marker
from sweep.report.plots.scales import choose_value_scale
from sweep.report.plots.style import Figure
from sweep.reporting.analysis.dropout import find_width_and_dropout_axes
from sweep.reporting.analysis.searched import SearchedTrials
from sweep.reporting.formatting import format_value


def build_trough_trace(canvas: Canvas, trough: Trough, name: str, color: str) -> dict[str, Any]:
    """Return the line of the best dropout for each width."""
    units, dropout = (canvas.scales[j] for j in find_width_and_dropout_axes(canvas.searched.run))
    return style.build_line_trace(
        name,
        units.locate_positions(trough.along),
        dropout.locate_positions(trough.best),
        color,
        width=2.5,
    ) | {
        "customdata": trough.value,
        "hovertemplate": f"{units.axis.name} %{{x}}<br>{dropout.axis.name} %{{y:.2f}}<br>"
        "predicted %{customdata:.4~g}<extra></extra>",
    }


def plot_best_dropout(canvas: Canvas, trough: Trough) -> Figure:
    """Plot the best dropout for each width, with its tolerance band."""
    x, y = find_width_and_dropout_axes(canvas.searched.run)
    units, dropout = canvas.scales[x].locate_positions(trough.along), canvas.scales[y]
    outline = dropout.locate_positions(np.concatenate([trough.low, trough.high[::-1]]))
    band = style.build_line_trace(
        "May be as good", np.append(units, units[::-1]), outline, "", width=0
    )
    band |= {"fill": "toself", "fillcolor": "rgba(47,95,208,0.16)", "line": {"width": 0}}
    band |= {"hoverinfo": "skip", "hovertemplate": ""}
    metric = canvas.searched.metric
    costs = metric.sign * canvas.get_values(metric)
    candidates = canvas.searched.candidates
    threshold = np.quantile(metric.sign * metric.values[candidates], 0.1) if candidates.any() else 0
    best = candidates[canvas.rows] & (costs <= threshold)
    points = canvas.coordinates[x][best], canvas.coordinates[y][best]
    trials = style.build_marker_trace(
        "Best 10% of trials", *points, canvas.hover[best], color=style.GRAY, size=4
    )
    return style.build_figure(
        [
            band,
            trials,
            build_best_marker(canvas, x, y),
            build_trough_trace(canvas, trough, "Best dropout", style.BLUE),
        ],
        xaxis=canvas.scales[x].layout,
        yaxis=dropout.layout,
    )


def plot_importances(importances: list[Importance], has_signal: bool) -> Figure:
    """Plot the Sobol indices, in gray unless `has_signal`."""
    light_color, dark_color = (
        (style.LIGHT_BLUE, style.BLUE) if has_signal else (style.GRID, style.LIGHT_GRAY)
    )
    rows = list(range(len(importances)))

    def build_bar_trace(name: str, widths: list[float], color: str) -> dict[str, Any]:
        return {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": widths,
            "y": rows,
            "width": min(0.6, 0.18 * len(importances)),
            "marker": {"color": color},
            "hovertemplate": "%{y}: %{x:.0%}<extra></extra>",
        }

    return style.build_figure(
        [
            build_bar_trace(
                "With interactions", [importance.total for importance in importances], light_color
            ),
            build_bar_trace(
                "Alone", [importance.first_order for importance in importances], dark_color
            ),
        ],
        barmode="overlay",
        xaxis=style.build_axis("share of the variance", tickformat=".0%", range=[0, 1.02]),
        yaxis=style.build_category_axis([importance.name for importance in importances]),
    )


def plot_error_curve(curve: ErrorCurve) -> Figure:
    """Plot the surrogate's held-out error against the number of trials fitted."""
    errors = style.build_line_trace("Surrogate", curve.trials, curve.errors, style.BLUE) | {
        "mode": "lines+markers",
        "error_y": {"array": curve.standard_errors, "thickness": 1, "width": 3},
    }
    flat = curve.trials[[0, -1]], [curve.constant_error] * 2
    ticks = {"tickvals": curve.trials.tolist(), "ticktext": [format_value(n) for n in curve.trials]}
    return style.build_figure(
        [
            errors,
            style.build_line_trace(
                "Guessing the median", *flat, style.MUTED, dash="dot", width=1.5
            ),
        ],
        xaxis=style.build_axis("trials fitted", type="log", **ticks),
        yaxis=style.build_axis("mean absolute error", rangemode="tozero"),
    )


def plot_forecast(searched: SearchedTrials, forecast: Forecast) -> Figure:
    """Plot later trials' scores against the surrogate's earlier predictions."""
    predicted, actual = forecast.predicted[-MAX_POINTS:], forecast.actual[-MAX_POINTS:]
    all_scores = np.concatenate([predicted, actual])
    bounds = [float(all_scores.min()), float(all_scores.max())]
    rows = np.flatnonzero(searched.estimate_pruned_scores(searched.metric).scored)[-len(actual) :]
    hover = [
        f"{trial}<br>predicted {format_value(value, 4)}"
        for trial, value in zip(format_trial_hovers(searched, rows), predicted, strict=True)
    ]
    trials = style.build_marker_trace(
        "Later trial", predicted, actual, hover, color=style.BLUE, opacity=0.6
    )
    return style.build_figure(
        [
            trials,
            style.build_line_trace(
                "A perfect prediction", bounds, bounds, style.MUTED, dash="dot", width=1.5
            ),
        ],
        xaxis=style.build_axis("predicted beforehand", **choose_value_scale(all_scores)),
        yaxis=style.build_axis("scored", **choose_value_scale(all_scores)),
    )
