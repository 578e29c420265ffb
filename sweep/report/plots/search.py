"""Figures of the search: its progress, its finalists, and score against model size."""

from typing import Any

import numpy as np
import pandas as pd

from surrogate.pareto import undominated
from sweep.report.plots import style
from sweep.report.plots.canvas import Canvas, format_trial_hovers
from sweep.report.plots.scales import PlotScale, choose_value_scale
from sweep.report.plots.style import Figure
from sweep.reporting.analysis.searched import MetricColumn, SearchedTrials, get_nested

# Plotly draws the highest color value on top, so the best trials get that end.
LIGHT_TO_DARK = [[0, "#eceef3"], [0.55, "#d9dee8"], [0.8, "#8fb0ee"], [1, "#12338a"]]


def build_best_so_far_trace(searched: SearchedTrials, name: str, color: str) -> dict[str, Any]:
    """Return the step line of the best feasible score after each trial."""
    metric = searched.metric
    losses = np.where(searched.candidates, metric.sign * metric.values, np.nan)
    best = metric.sign * np.fmin.accumulate(losses)
    corners = np.isfinite(best) & (best != np.append(np.nan, best[:-1]))
    corners[-1:] = True
    return style.build_line_trace(
        name, np.flatnonzero(corners) + 1, best[corners], color, shape="hv"
    )


def plot_best_so_far(canvas: Canvas) -> Figure:
    """Plot each trial's score in order, with the best score so far."""
    searched, metric = canvas.searched, canvas.searched.metric
    values, in_run, survey = canvas.get_values(metric), searched.is_from_this_run, searched.survey
    groups = (("Warm start", ~in_run, "#a9c6d8"), ("Survey", survey, style.LIGHT_GRAY))
    traces = [
        style.build_marker_trace(
            name, canvas.rows[mask] + 1, values[mask], canvas.hover[mask], color=color, size=4
        )
        for name, rows, color in (*groups, ("Zoom", in_run & ~survey, style.RED))
        if (mask := (rows & ~searched.infeasible)[canvas.rows]).any()
    ]
    traces += _build_infeasible_traces(canvas, canvas.rows + 1, values)
    if searched.best is not None:
        traces.append(build_best_so_far_trace(searched, "Best so far", style.BLUE))
    mean = get_nested(searched.run.summary, "best", "score")
    if mean is not None and get_nested(searched.run.summary, "finalists"):
        bounds = [1, len(in_run)]
        traces.append(
            style.build_line_trace(
                "Winner, retrained", bounds, [mean] * 2, style.TEXT_COLOR, dash="dot"
            )
        )
    yaxis = style.build_axis(
        metric.label, **_compute_score_range(searched, [] if mean is None else [mean])
    )
    xaxis = style.build_axis("trials", dtick=1 if len(in_run) <= 10 else None)
    return style.build_figure(traces, xaxis=xaxis, yaxis=yaxis)


def plot_size_front(canvas: Canvas, sizes: np.ndarray) -> Figure:
    """Plot the score against the parameter count `sizes`, with their Pareto front."""
    searched, metric = canvas.searched, canvas.searched.metric
    known = np.flatnonzero(searched.candidates & np.isfinite(sizes))
    rows = known[undominated(np.column_stack([sizes, metric.sign * metric.values])[known])]
    x, y = sizes[rows], metric.values[rows]
    steps = style.build_line_trace("Front", x, y, style.BLUE, shape="hv")
    del steps["hovertemplate"]
    steps |= {
        "mode": "lines+markers",
        "text": format_trial_hovers(searched, rows),
        "hoverinfo": "text",
    }
    return style.build_figure(
        [*_build_trial_traces(canvas, sizes[canvas.rows], canvas.get_values(metric), 4), steps],
        xaxis=style.build_axis(
            "parameters",
            **choose_value_scale(sizes, max_tick_count=5) | {"ticktext": None, "tickformat": "~s"},
        ),
        yaxis=style.build_axis(metric.label, **_compute_score_range(searched, y.tolist())),
    )


def plot_pareto_front(
    canvas: Canvas,
    x_column: MetricColumn,
    y_column: MetricColumn,
    front: np.ndarray,
    hover: list[str],
) -> Figure:
    """Plot two objectives. `front` has a row of (x, y) for each point of the front."""
    x, y = canvas.get_values(x_column), canvas.get_values(y_column)
    return style.build_figure(
        [
            *_build_trial_traces(canvas, x, y, 5),
            style.build_marker_trace(
                "On the front", front[:, 0], front[:, 1], hover, color=style.BLUE, size=9
            ),
        ],
        xaxis=style.build_axis(x_column.label, **choose_value_scale(x)),
        yaxis=style.build_axis(y_column.label, **choose_value_scale(y)),
    )


def plot_finalist_curves(
    curves: pd.DataFrame, finalists: dict[str, list[int]], loss: str
) -> Figure:
    """Plot mean learning curves. `finalists` maps each label to the trials to average."""
    traces = []
    for k, (name, trials) in enumerate(finalists.items()):
        finalist_curves = curves[curves["trial"].isin(trials)].replace([np.inf, -np.inf], np.nan)
        mean = finalist_curves.groupby("epoch")[["val_loss", "train_loss"]].mean()
        color, epochs = style.SERIES[k % len(style.SERIES)], mean.index.to_numpy(float)
        validation, training = mean.to_numpy(float).T
        traces += [
            style.build_line_trace(name, epochs, validation, color) | {"legendgroup": name},
            style.build_line_trace(
                f"{name}, training", epochs, training, color, dash="dot", width=1.2
            )
            | {"legendgroup": name, "showlegend": False},
        ]
    losses = np.concatenate([trace["y"] for trace in traces])
    traces.append(
        style.build_line_trace("On the training rows", [None], [None], style.MUTED, dash="dot")
    )
    yaxis = style.build_axis(loss, **choose_value_scale(losses))
    return style.build_figure(traces, xaxis=style.build_axis("epoch"), yaxis=yaxis)


def plot_parallel_coordinates(canvas: Canvas) -> Figure:
    """Plot each trial as a line through its hyperparameters and its score."""
    metric = canvas.searched.metric
    color_scale, values = canvas.color_scales[metric.column], canvas.get_values(metric)
    scored = np.isfinite(values)
    names = style.truncate_uniquely(canvas.searched.run.space.names, 18)
    dimensions = [
        _build_dimension(scale, coordinates[scored]) | {"label": style.escape_text(name)}
        for name, scale, coordinates in zip(names, canvas.scales, canvas.coordinates, strict=True)
    ]
    color_values, bar = color_scale.normalize_scores(values[scored]), color_scale.layout["colorbar"]
    dimensions.append(
        {"label": style.format_label(metric.label), "values": color_values, "range": [0, 1]}
        | {key: bar[key] for key in ("tickvals", "ticktext")}
    )
    trace = {
        "type": "parcoords",
        "dimensions": dimensions,
        "line": {"color": 1 - color_values, "colorscale": LIGHT_TO_DARK, "cmin": 0, "cmax": 1},
        "labelfont": {"size": 12, "color": style.TEXT_COLOR},
        "tickfont": {"size": 11, "color": style.TEXT_COLOR},
        "rangefont": {"color": "rgba(0,0,0,0)", "size": 1},
    }
    left = max(64, 12 + 7 * max(map(len, dimensions[0]["ticktext"])))
    return style.build_figure([trace], margin={"l": left, "r": 64, "t": 48, "b": 16})


def _build_trial_traces(
    canvas: Canvas, x: np.ndarray, y: np.ndarray, size: int
) -> list[dict[str, Any]]:
    mask = ~canvas.searched.infeasible[canvas.rows]
    trace = style.build_marker_trace(
        "Trial", x[mask], y[mask], canvas.hover[mask], color=style.LIGHT_GRAY, size=size
    )
    return [trace, *_build_infeasible_traces(canvas, x, y)]


def _build_infeasible_traces(canvas: Canvas, x: np.ndarray, y: np.ndarray) -> list[dict[str, Any]]:
    if not (mask := canvas.searched.infeasible[canvas.rows]).any():
        return []
    marker = {"symbol": "x-thin-open", "color": style.ORANGE, "size": 5}
    return [style.build_marker_trace("Infeasible", x[mask], y[mask], canvas.hover[mask], **marker)]


def _build_dimension(scale: PlotScale, coordinates: np.ndarray) -> dict[str, Any]:
    """Return one parallel axis. Trials for which it is inactive pass below its values."""
    spread: Any = np.log10 if scale.log else np.array
    values, ticks, (low, high) = spread(coordinates), spread(scale.ticks[0]).tolist(), scale.limits
    # Unlike any other label, these are drawn as plain text. Two that are equal would be merged.
    labels = style.truncate_uniquely(scale.ticks[1], 14)
    if np.isnan(values).any():
        low -= 0.12 * (high - low)
        values, ticks, labels = np.nan_to_num(values, nan=low), [low, *ticks], ["(unused)", *labels]
    return {"values": values, "range": [low, high], "tickvals": ticks, "ticktext": labels}


def _compute_score_range(searched: SearchedTrials, extra_scores: list[float]) -> dict[str, Any]:
    """Return an axis range over the better half of the scores and the survey's best quarter."""
    metric = searched.metric
    costs = metric.sign * metric.values[metric.scored]
    edge = np.median(costs) if len(costs) >= 40 else costs.max()
    if len(survey_costs := metric.sign * metric.values[metric.scored & searched.survey]):
        edge = max(edge, np.quantile(survey_costs, 0.25))
    if searched.best is not None:  # infeasible trials may hold the whole of the better half
        edge = max(edge, np.median(metric.sign * metric.values[searched.candidates]))
    visible_scores = [metric.sign * costs.min(), metric.sign * edge, *extra_scores]
    margin = 0.05 * np.ptp(visible_scores)
    return (
        {"range": [float(min(visible_scores) - margin), float(max(visible_scores) + margin)]}
        if margin
        else {}
    )
