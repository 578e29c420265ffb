"""The paper's figures 5 to 8, on the plane of width and dropout."""

from typing import Any

import numpy as np

from surrogate.analysis.inverse import Inverse
from surrogate.analysis.linear import Lines
from surrogate.analysis.logistic import Boundary
from surrogate.analysis.networks import PaperNetwork
from surrogate.analysis.trough import Trough
from sweep.report.plots import style
from sweep.report.plots.canvas import Canvas, format_trial_hovers
from sweep.report.plots.maps import plot_3d_surface
from sweep.report.plots.scales import choose_value_scale
from sweep.report.plots.style import Figure
from sweep.report.plots.surrogate import build_trough_trace
from sweep.reporting.analysis.dropout import find_width_and_dropout_axes
from sweep.reporting.analysis.replication import Survey, get_paper_columns
from sweep.reporting.analysis.searched import MetricColumn
from sweep.reporting.formatting import format_value


def get_cost_label(canvas: Canvas) -> str:
    """Return the display name of what the paper's analyses minimize."""
    cost = get_paper_columns(canvas.searched)["cost"]
    return cost.label if cost.sign > 0 else f"negated {cost.label}"


def plot_linear_fits(canvas: Canvas, survey: Survey, lines: Lines) -> Figure:
    """Plot the linear fits, with a slider for the cost threshold."""
    fits = {f"best {p}%": line for p, line in lines.by_percentile.items()}
    active = len(fits) - 1
    fits |= {f"cost up to {format_value(line.threshold, 8)}": line for line in lines.by_cost}
    is_plotted, bounds = (
        _mask_plotted_trials(canvas, survey),
        np.array([survey.units.min(), survey.units.max()]),
    )
    steps: dict[str, list[Any]] = {}
    for name, line in fits.items():
        is_selected = is_plotted & (survey.cost <= line.threshold)
        state = {
            "x": [survey.units[is_selected], bounds],
            "y": [survey.dropout[is_selected], line.predict_dropout(bounds)],
        }
        steps[f"{name}, error {format_value(line.error, 2)}"] = [state, [1, 2]]
    x, y = list(steps.values())[active][0].values()
    traces = [
        _build_background_trace(canvas, survey, is_plotted),
        style.build_marker_trace("Selected", x[0], y[0], color=style.BLUE, size=4),
        style.build_line_trace("Line", x[1], y[1], style.RED, width=2.5),
    ]
    return _build_width_dropout_figure(
        canvas, traces, sliders=[style.build_slider("Threshold: ", steps, active)]
    )


def plot_logistic_boundaries(canvas: Canvas, survey: Survey, boundaries: list[Boundary]) -> Figure:
    """Plot the logistic decision boundaries, with a slider for the threshold and degree."""
    units, dropout, mesh = _build_mesh(canvas)
    is_plotted, traces = _mask_plotted_trials(canvas, survey), []
    for k, boundary in enumerate(boundaries):
        good = is_plotted & (survey.cost <= boundary.threshold)
        region = {
            "type": "contour",
            "name": "Classed as best",
            "x": units,
            "y": dropout,
            "z": boundary.predict_probability(*mesh).reshape(len(dropout), len(units)),
            # Plotly fills the side that violates a constraint.
            "contours": {"type": "constraint", "operation": "<", "value": 0.5},
            "fillcolor": "rgba(224,48,79,0.16)",
            "line": {"color": style.RED, "width": 2},
            "hoverinfo": "skip",
        }
        points = survey.units[good], survey.dropout[good]
        best = style.build_marker_trace("Among the best", *points, color=style.BLUE, size=4)
        traces += [trace | {"visible": k == len(boundaries) - 1} for trace in (region, best)]
    steps = {
        f"best {boundary.percentile}%, degree {boundary.degree}": [
            {"visible": [True] + [j // 2 == k for j in range(len(traces))]}
        ]
        for k, boundary in enumerate(boundaries)
    }
    slider = style.build_slider("Model: ", steps, len(boundaries) - 1)
    return _build_width_dropout_figure(
        canvas, [_build_background_trace(canvas, survey, is_plotted), *traces], sliders=[slider]
    )


def plot_inverse_prediction(canvas: Canvas, inverse: Inverse, trough: Trough | None) -> Figure:
    """Plot the inverse network's dropout for each width, with the surrogate's optimum."""
    traces = [
        style.build_line_trace(
            "Inverse network", inverse.units, inverse.dropout, style.RED, width=2.5
        )
    ]
    if trough:
        traces.append(build_trough_trace(canvas, trough, "Floor of the trough", style.BLUE))
    return _build_width_dropout_figure(canvas, traces)


def plot_vertical_line_test(canvas: Canvas, survey: Survey, pair: tuple[int, int]) -> Figure:
    """Plot dropout against cost for the trials within half an octave of the pair's width."""
    pair_indices = list(pair)
    octaves = np.abs(np.log2(survey.units) - np.log2(survey.units[pair_indices]).mean())
    near = np.flatnonzero(_mask_plotted_trials(canvas, survey) & (octaves <= 0.5))

    def build_trial_trace(name: str, rows: Any, **marker: Any) -> dict[str, Any]:
        hover = format_trial_hovers(canvas.searched, survey.rows[rows])
        return style.build_marker_trace(
            name, survey.cost[rows], survey.dropout[rows], hover, **marker
        )

    dropout = canvas.scales[find_width_and_dropout_axes(canvas.searched.run)[1]]
    cost = [float(survey.cost[pair_indices].mean())] * 2
    vertical_trace = style.build_line_trace(
        "", cost, list(dropout.bounds), style.RED, dash="dot", width=1.5
    )
    return style.build_figure(
        [
            build_trial_trace("Trials of about that width", near, color=style.GRAY, size=4),
            vertical_trace | {"showlegend": False},
            build_trial_trace(
                "The pair",
                pair_indices,
                color=style.RED,
                size=11,
                line={"color": "white", "width": 1},
            ),
        ],
        xaxis=style.build_axis(get_cost_label(canvas), **choose_value_scale(survey.cost[near])),
        yaxis=dropout.layout,
    )


def plot_network_surface(
    canvas: Canvas, metric_column: MetricColumn, network: PaperNetwork, sign: int
) -> Figure:
    """Plot the paper's network in 3-D. Its output times `sign` is in the metric's units."""
    units, dropout, mesh = _build_mesh(canvas)
    scores = canvas.searched.estimate_pruned_scores(metric_column).values
    # The network can predict a negative loss, which a log axis cannot show.
    surface = np.clip(sign * network.predict(*mesh), np.nanmin(scores), np.nanmax(scores))
    x, y = find_width_and_dropout_axes(canvas.searched.run)
    return plot_3d_surface(canvas, metric_column, x, y, surface.reshape(len(dropout), len(units)))


def _mask_plotted_trials(canvas: Canvas, survey: Survey) -> np.ndarray:
    return np.isin(survey.rows, canvas.rows)


def _build_background_trace(
    canvas: Canvas, survey: Survey, is_plotted: np.ndarray
) -> dict[str, Any]:
    points = survey.units[is_plotted], survey.dropout[is_plotted]
    # This trace has every trial, so the markers above it need no hover text.
    hover = canvas.hover[np.searchsorted(canvas.rows, survey.rows[is_plotted])]
    return style.build_marker_trace(
        "Other trials", *points, hover, color=style.LIGHT_GRAY, size=3.5
    )


def _build_mesh(canvas: Canvas) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    units, dropout = map(
        canvas.get_grid_coordinates, find_width_and_dropout_axes(canvas.searched.run)
    )
    return units, dropout, [side.ravel() for side in np.meshgrid(units, dropout)]


def _build_width_dropout_figure(
    canvas: Canvas, traces: list[dict[str, Any]], **layout: Any
) -> Figure:
    x, y = find_width_and_dropout_axes(canvas.searched.run)
    return style.build_figure(
        traces, xaxis=canvas.scales[x].layout, yaxis=canvas.scales[y].layout, **layout
    )
