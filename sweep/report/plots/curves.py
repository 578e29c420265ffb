"""The figures of learning curves."""

from typing import Any

import numpy as np
import pandas as pd

from sweep.report.plots import style
from sweep.report.plots.scales import choose_value_scale
from sweep.reporting.analysis.curves import CurveGroup

# The line's colour and width, and the symbol at the curve's last report.
_GROUP_STYLES = {
    "pruned": ("rgba(125,135,152,0.8)", 1, "x"),
    "completed": ("rgba(66,116,230,0.6)", 1.2, "circle"),
    "running": (style.ORANGE, 2, "triangle-right"),
    "winner": (style.RED, 2.5, "star"),
}


def plot_curve_groups(groups: list[CurveGroup], metric_label: str) -> style.Figure:
    """Plot the metric against the step, with one legend entry for each group."""
    line_traces, marker_traces = zip(*map(_build_group_traces, groups), strict=True)
    traces = [*line_traces, *marker_traces]  # no line hides the point where a trial was pruned
    scores = np.concatenate([trace["y"] for trace in traces])
    last_step = max(np.nanmax(trace["x"], initial=1) for trace in traces)
    return style.build_figure(
        traces,
        xaxis=style.build_axis("step (report)", dtick=1 if last_step <= 10 else None),
        yaxis=style.build_axis(metric_label, **choose_value_scale(scores)),
    )


def plot_trial_curve(
    curves: dict[str, pd.Series], step_label: str, visible_count: int
) -> style.Figure:
    """Plot one trial's metrics. Those after `visible_count` are hidden until clicked."""
    traces = [
        style.build_line_trace(
            style.format_label(label), curve.index.to_numpy(), curve.to_numpy(float), color
        )
        | {
            "mode": "lines+markers" if len(curve) <= 30 else "lines",
            "visible": index < visible_count or "legendonly",
        }
        for index, ((label, curve), color) in enumerate(
            zip(curves.items(), style.SERIES, strict=False)
        )
    ]
    last_step = max(curve.index[-1] for curve in curves.values())
    xaxis = style.build_axis(step_label, dtick=1 if last_step <= 10 else None)
    return style.build_figure(traces, xaxis=xaxis, yaxis=style.build_axis(""))


def _build_group_traces(group: CurveGroup) -> list[dict[str, Any]]:
    """Return one trace for all of the group's lines, split by NaN, and one for their ends."""
    color, width, symbol = _GROUP_STYLES[group.name]
    # Rows of (step, score, trial).
    curves = [
        np.column_stack([curve.index, curve, np.full(len(curve), trial)])
        for trial, curve in group.curves.items()
    ]
    separator = np.full((1, 3), np.nan)
    lines = np.concatenate([part for curve in curves for part in (curve, separator)])
    bounds = np.concatenate([curve[-1:] for curve in curves])
    shared = {
        "type": "scatter",
        "name": group.name.capitalize(),
        "legendgroup": group.name,
        "meta": style.OPENS_TRIAL,
        "hovertemplate": f"<b>Trial %{{customdata:d}}</b> ({group.name})<br>"
        "step %{x:,d}: %{y:.4~g}<extra></extra>",
    }
    marker = {"color": color, "symbol": symbol, "size": 4 + 2.5 * width}
    styles: tuple[dict[str, Any], ...] = (
        {"mode": "lines", "line": {"color": color, "width": width}, "showlegend": False},
        {"mode": "markers", "marker": marker},
    )
    return [
        shared | trace_style | {"x": points[:, 0], "y": points[:, 1], "customdata": points[:, 2]}
        for trace_style, points in zip(styles, (lines, bounds), strict=True)
    ]
