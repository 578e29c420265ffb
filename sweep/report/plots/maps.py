"""The trials and the surrogate over one or two axes: a profile, a map, a 3-D scene."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from surrogate.analysis.surface import build_slice_grid
from sweep.report.plots import style
from sweep.report.plots.canvas import Canvas, format_config_hover
from sweep.report.plots.rounds import add_rounds
from sweep.report.plots.scales import PlotScale, choose_value_scale
from sweep.report.plots.style import Figure
from sweep.reporting.analysis.searched import MetricColumn
from sweep.reporting.formatting import capitalize_first

MIN_FADE_DISTANCE, MAX_FADE_DISTANCE = (
    0.11,
    0.3,
)  # distances from the nearest trial, as fractions of an axis
FADE_TRACE_NAME = "Far from any trial"


def plot_profile(canvas: Canvas, metric_column: MetricColumn) -> Figure:
    """Plot the trials and the surrogate over a space's only axis."""
    values = canvas.get_values(metric_column)
    traces = _build_trial_traces(canvas, metric_column, canvas.coordinates[0], values, size=6)
    if (predicted := canvas.predict_slice(metric_column, 0)) is not None:
        curve = style.build_line_trace(
            "Surrogate", canvas.get_grid_coordinates(0), predicted, style.RED
        )
        traces.append(curve if canvas.scales[0].axis.is_ordered else curve | {"mode": "markers"})
    return style.build_figure(
        traces,
        xaxis=canvas.scales[0].layout,
        yaxis=style.build_axis(metric_column.label, **choose_value_scale(values)),
    )


def plot_contour_map(
    canvas: Canvas, metric_column: MetricColumn, x: int, y: int, rounds: bool = True
) -> Figure:
    """Plot the trials, the surrogate and, if `rounds`, the zoom's rounds on axes `x` and `y`."""
    values, color_scale = (
        canvas.get_values(metric_column),
        canvas.color_scales[metric_column.column],
    )
    scored = np.isfinite(values)
    x_values, y_values = canvas.coordinates[x], canvas.coordinates[y]
    traces = []
    if (predicted := canvas.predict_slice(metric_column, y, x)) is not None:
        traces.append(
            _build_prediction_trace(
                canvas, metric_column, x, y, color_scale.normalize_scores(predicted), predicted
            )
        )
        traces += _build_fade_traces(canvas, x, y)
    size, outline = _get_marker_size(len(values)), _get_marker_outline(len(values))
    traces += _build_trial_traces(
        canvas, metric_column, x_values, y_values, size=size, line=outline
    )
    if predicted is None:
        traces[0]["marker"]["showscale"] = True
    if (pruned := canvas.searched.pruned[canvas.rows]).any():
        marker = {"symbol": "triangle-down", "color": "white", "size": size}
        marker["line"] = {"color": style.MUTED, "width": 0.6}
        traces.append(
            style.build_marker_trace(
                "Pruned", x_values[pruned], y_values[pruned], canvas.hover[pruned], **marker
            )
        )
    if (unscored := ~scored & ~pruned).any():
        cross = {"symbol": "x", "color": "white", "size": 7, "line": {"width": 1}}
        traces.append(
            style.build_marker_trace(
                "No score", x_values[unscored], y_values[unscored], canvas.hover[unscored], **cross
            )
        )
    figure = style.build_figure(
        traces,
        xaxis=canvas.scales[x].x_layout | {"showgrid": predicted is None},
        yaxis=canvas.scales[y].layout | {"showgrid": predicted is None},
        coloraxis=color_scale.layout,
        margin=style.MARGIN | {"r": 76},
    )
    if rounds:
        add_rounds(figure, canvas, x, y, size)
    if canvas.searched.best is not None:
        traces.append(build_best_marker(canvas, x, y))
    return figure


def build_best_marker(canvas: Canvas, x: int, y: int) -> dict[str, Any]:
    """Return the trace that marks the winner, or the best trial so far."""
    searched = canvas.searched
    is_provisional = searched.winner is None and searched.best is not None
    name = "Best so far" if is_provisional else capitalize_first(searched.anchor_name)
    x_values, y_values = (canvas.scales[j].locate_configs([searched.anchor]) for j in (x, y))
    hover = [f"<b>{name}</b><br>{format_config_hover(searched.anchor)}"]
    star = {"symbol": "star", "size": 16, "line": {"color": style.TEXT_COLOR, "width": 1.2}}
    return style.build_marker_trace(name, x_values, y_values, hover, color="white", **star) | {
        "cliponaxis": False
    }


def plot_3d_surface(
    canvas: Canvas, metric_column: MetricColumn, x: int, y: int, surface: np.ndarray | None
) -> Figure:
    """Plot the trials in 3-D, with `surface`, indexed [y, x] on the canvas's grids."""
    values, color_scale = (
        canvas.get_values(metric_column),
        canvas.color_scales[metric_column.column],
    )
    traces: list[dict[str, Any]] = [
        {
            "type": "scatter3d",
            "mode": "markers",
            "name": "Trials",
            "x": canvas.coordinates[x],
            "y": canvas.coordinates[y],
            "z": values,
            "text": canvas.hover,
            "hoverinfo": "text",
            "marker": color_scale.build_marker_style(values)
            | {"size": _get_marker_size(len(values)) / 2},
        }
    ]
    if surface is not None:
        traces.append(
            {
                "type": "surface",
                "name": "Surface",
                "x": canvas.get_grid_coordinates(x),
                "y": canvas.get_grid_coordinates(y),
                "z": surface,
                "surfacecolor": color_scale.normalize_scores(surface),
                "coloraxis": "coloraxis",
                "showlegend": True,
                "hovertemplate": _build_hover_template(canvas, metric_column, x, y, "z"),
                "lighting": {"ambient": 0.85, "diffuse": 0.35, "specular": 0.05},
                "contours": {side: {"highlight": False} for side in "xyz"},
            }
        )
    return style.build_figure(
        traces,
        scene={
            "xaxis": _build_3d_axis(canvas.scales[x]),
            "yaxis": _build_3d_axis(canvas.scales[y]),
            "zaxis": _build_3d_axis_style(metric_column.label.removeprefix("validation "))
            | choose_value_scale(values, max_tick_count=5),
            "aspectmode": "manual",
            "aspectratio": {"x": 1, "y": 1, "z": 0.62},
            "camera": {"eye": {"x": -1.29, "y": -1.14, "z": 0.88}, "center": {"z": -0.18}},
        },
        coloraxis=color_scale.layout | {"showscale": False},
        margin={"l": 0, "r": 0, "t": 24, "b": 0},
    )


def _build_trial_traces(
    canvas: Canvas, metric_column: MetricColumn, x: np.ndarray, y: np.ndarray, **marker: Any
) -> list[dict[str, Any]]:
    """Return the scored trials' markers, with the infeasible ones in a trace of their own."""
    values, color_scale = (
        canvas.get_values(metric_column),
        canvas.color_scales[metric_column.column],
    )
    infeasible = canvas.searched.infeasible[canvas.rows]
    groups = [("Trial", np.isfinite(values) & ~infeasible, "circle")]
    groups += [("Infeasible", np.isfinite(values) & infeasible, "diamond")] * bool(infeasible.any())
    return [
        style.build_marker_trace(
            name,
            x[mask],
            y[mask],
            canvas.hover[mask],
            symbol=symbol,
            **color_scale.build_marker_style(values[mask]) | marker,
        )
        for name, mask, symbol in groups
    ]


def _build_prediction_trace(
    canvas: Canvas,
    metric_column: MetricColumn,
    x: int,
    y: int,
    color_values: np.ndarray,
    value: np.ndarray,
) -> dict[str, Any]:
    trace = {
        "x": canvas.get_grid_coordinates(x),
        "y": canvas.get_grid_coordinates(y),
        "z": color_values,
        "customdata": value,
        "coloraxis": "coloraxis",
        "showlegend": False,
        "hovertemplate": _build_hover_template(canvas, metric_column, x, y, "customdata"),
    }
    if not _are_continuous(canvas, x, y):
        return trace | {"type": "heatmap"}
    levels = {"start": 0, "end": 1, "size": 1 / 16, "coloring": "heatmap"}
    lines = {"color": "rgba(255,255,255,0.25)", "width": 0.6}
    return trace | {"type": "contour", "contours": levels, "line": lines}


def _build_hover_template(
    canvas: Canvas, metric_column: MetricColumn, x: int, y: int, field: str
) -> str:
    """Return the hover template of a surface whose predictions are in `field`."""
    lines = []
    for side, j in (("x", x), ("y", y)):
        axis = canvas.scales[j].axis
        digits = ":,.0f" if axis.kind == "int" else ":.3~g" if axis.kind == "float" else ""
        lines.append(f"{axis.name} %{{{side}{digits}}}")
    label = style.format_label(metric_column.label).replace("%", "&#37;")
    return "<br>".join([*lines, f"predicted {label} %{{{field}:,.4~r}}<extra></extra>"])


def _build_fade_traces(canvas: Canvas, x: int, y: int) -> list[dict[str, Any]]:
    """Return an overlay that fades the parts of the map that are far from every trial."""
    is_plotted = np.isfinite(canvas.coordinates[x] + canvas.coordinates[y])
    trials = canvas.searched.points[canvas.rows[is_plotted]][:, [y, x]]
    grid = build_slice_grid(np.zeros(2), {0: canvas.grids[y], 1: canvas.grids[x]})
    distance = np.minimum(KDTree(trials).query(grid)[0], 1).reshape(len(canvas.grids[y]), -1)
    if distance.max() <= MIN_FADE_DISTANCE:
        return []
    fade_trace = {
        "type": "heatmap",
        "name": FADE_TRACE_NAME,
        "z": distance,
        "zmin": MIN_FADE_DISTANCE,
        "zmax": MAX_FADE_DISTANCE,
    }
    fade_trace |= {
        "x": canvas.get_grid_coordinates(x),
        "y": canvas.get_grid_coordinates(y),
        "hoverinfo": "skip",
    }
    fade_colors = [[0, "rgba(255,255,255,0)"], [1, "rgba(255,255,255,0.65)"]]
    # A contour, because Plotly draws heatmaps underneath contours.
    if _are_continuous(canvas, x, y):
        levels = {
            "start": MIN_FADE_DISTANCE,
            "end": MAX_FADE_DISTANCE,
            "size": (MAX_FADE_DISTANCE - MIN_FADE_DISTANCE) / 8,
            "coloring": "heatmap",
        }
        fade_trace |= {"type": "contour", "contours": levels, "line": {"width": 0}}
    return [fade_trace | {"colorscale": fade_colors, "showscale": False, "showlegend": False}]


def _are_continuous(canvas: Canvas, *axes: int) -> bool:
    """Return whether all `axes` are ordered, so that contours can interpolate along them."""
    return all(canvas.scales[j].axis.is_ordered and len(canvas.grids[j]) > 1 for j in axes)


def _get_marker_size(trial_count: int) -> float:
    return 7 if trial_count <= 150 else 5.5 if trial_count <= 700 else 3.6


def _get_marker_outline(trial_count: int) -> dict[str, Any]:
    """Return the outline that separates a marker from a surface of nearly its color."""
    if trial_count <= 700:
        return {"color": "rgba(28,36,51,0.7)", "width": 0.8}
    return {"color": "rgba(255,255,255,0.55)", "width": 0.6}


def _build_3d_axis_style(title: str) -> dict[str, Any]:
    return {
        "title": {"text": style.escape_3d_text(style.truncate_middle(title)), "font": {"size": 12}},
        "color": style.GRAY,
        "tickfont": {"size": 10},
        "gridcolor": "#a5adbb",
        "showbackground": False,
        "zeroline": False,
        "showspikes": False,
    }


def _build_3d_axis(scale: PlotScale) -> dict[str, Any]:
    coordinates, labels = scale.ticks
    ticks = {
        "tickvals": coordinates,
        "ticktext": [style.escape_3d_text(label) for label in style.truncate_uniquely(labels, 12)],
    }
    return _build_3d_axis_style(scale.axis.name) | ticks | {"type": scale.layout["type"]}
