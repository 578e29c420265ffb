"""Sliders that query the surrogate at any configuration. `assets/sliders.js` renders them."""

from typing import Any

import numpy as np
from dash import html

from surrogate.analysis.holdout import AnalysisNotApplicableError
from sweep.dashboard import components
from sweep.report.panels import ReportTable
from sweep.report.plots.canvas import Canvas
from sweep.reporting.formatting import format_config, format_hyperparameter, format_value

_MAX_SLIDER_STOPS = 201


def describe_sliders(canvas: Canvas) -> list[dict[str, Any]]:
    """Return each axis's slider. Stops are distinct values, so an arrow key always changes it."""
    sliders = []
    for scale, best in zip(canvas.scales, canvas.anchor, strict=True):
        axis, stops = scale.axis, scale.compute_grid(_MAX_SLIDER_STOPS)
        *labels, best_label = (
            format_hyperparameter(value, 4) for value in axis.decode(np.append(stops, best))
        )
        start = {"stop": int(np.abs(stops - best).argmin()), "label": best_label}
        sliders.append(
            {"name": axis.name, "stops": stops.tolist(), "labels": labels, "start": start}
        )
    return sliders


def resolve_point(canvas: Canvas, slider_positions: dict[str, float]) -> np.ndarray:
    """Return the best configuration's point in the unit cube, with the moved sliders applied."""
    space = canvas.searched.run.space
    point = [
        slider_positions.get(name, best)
        for name, best in zip(space.names, canvas.anchor, strict=True)
    ]
    return space.snap_points(np.array([point], float))[0]


def render_prediction(canvas: Canvas, point: np.ndarray) -> list[Any]:
    """Render the surrogate's predictions at `point` and at the best configuration."""
    searched, rows, points = canvas.searched, [], np.array([point, canvas.anchor])
    for metric_column in searched.metric_columns:
        surface = canvas.surfaces[metric_column.column]
        if isinstance(surface, AnalysisNotApplicableError):
            return [components.render_note(f"There is no surrogate yet. {surface}")]
        members, (predicted, best) = surface.predict_members(points)[:, 0], surface.predict(points)
        spread = f"{format_value(members.min(), 4)} to {format_value(members.max(), 4)}"
        rows.append([metric_column.label, predicted, spread, best])
    header = ["", "Predicted", "Its networks' range"]
    header.append("At the start" if searched.best is None else "At the best")
    return [
        html.P(format_config(searched.run.space.decode(point[None])[0]), className="asked"),
        components.render_table(ReportTable(header, rows)),
    ]
