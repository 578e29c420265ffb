"""The zoom on a map: its regions and its trials, with a slider that steps through the rounds."""

from typing import Any

import numpy as np

from sweep.report.plots import style
from sweep.report.plots.canvas import Canvas
from sweep.report.plots.scales import PlotScale

MAX_SLIDER_STEPS = 60  # beyond this, a step of the slider holds several rounds
# For each corner of a region's outline: 0 for the lower bound, 1 for the upper.
_CORNERS = {"x": (0, 1, 1, 0, 0), "y": (0, 0, 1, 1, 0)}


def add_rounds(figure: style.Figure, canvas: Canvas, x: int, y: int, size: float) -> None:
    """Add the zoom's regions, trials and slider to a map whose markers have the size `size`."""
    x_steps, y_steps = _compute_slider_steps(canvas, x, "x"), _compute_slider_steps(canvas, y, "y")
    if not x_steps:
        return
    (box_x, trial_x, _), (box_y, trial_y, _) = (
        x_steps[style.ALL_STEPS_LABEL],
        y_steps[style.ALL_STEPS_LABEL],
    )
    traces = figure["data"]
    trace_indices = [len(traces) + k for k in range(3)]
    ring = {"symbol": "circle-open", "size": size + 3, "line": {"width": 1}}
    traces += [
        style.build_line_trace("Region", box_x, box_y, "rgba(224,48,79,0.6)", width=1.2)
        | {"hoverinfo": "skip", "hovertemplate": ""},
        style.build_marker_trace("Zoom trial", trial_x, trial_y, color=style.RED, **ring),
        style.build_marker_trace(
            "Centre", [], [], color=style.TEXT_COLOR, symbol="cross-thin-open", size=9
        ),
    ]
    steps = {name: [{"x": x_steps[name], "y": y_steps[name]}, trace_indices] for name in x_steps}
    figure["layout"]["margin"] |= {"b": 126}
    figure["layout"]["sliders"] = [style.build_slider("Zoom round: ", steps)]


def _compute_slider_steps(canvas: Canvas, axis: int, side: str) -> dict[str, list[Any]]:
    """Return one axis's coordinates for each slider step: region outlines, trials and centers.

    The result is cached in `canvas.steps`, for every map with this axis on this side.
    """
    if (axis, side) in canvas.steps:
        return canvas.steps[axis, side]
    searched, scale = canvas.searched, canvas.scales[axis]
    is_zoom_trial = (searched.is_from_this_run & ~searched.survey)[canvas.rows]
    rounds = searched.table["round"].to_numpy()[canvas.rows]
    regions = {region["round"]: region for region in searched.run.regions}
    # A round that the time limit cut off has a region but no finished trial.
    all_round_numbers = sorted(
        set(searched.table.loc[searched.is_from_this_run & ~searched.survey, "round"])
    )

    def build_step(round_numbers: list[int], include_centers: bool = True) -> list[Any]:
        explored = [regions[n] for n in round_numbers if n in regions]
        outline: list[float | None] = []
        for region in explored:
            bounds = _get_region_extent(scale, region["bounds"])
            outline += [*(bounds[k] for k in _CORNERS[side]), None]
        centers = [center for region in explored for center in region["centres"] if include_centers]
        return [
            outline,
            canvas.coordinates[axis][is_zoom_trial & np.isin(rounds, round_numbers)],
            scale.locate_configs(centers),
        ]

    steps = {}
    if all_round_numbers:
        steps[style.ALL_STEPS_LABEL] = build_step(all_round_numbers, include_centers=False)
        for group in np.array_split(
            all_round_numbers, min(len(all_round_numbers), MAX_SLIDER_STEPS)
        ):
            name = f"{group[0]}" + f" to {group[-1]}" * (len(group) > 1)
            steps[name] = build_step(group.tolist())
    canvas.steps[axis, side] = steps
    return steps


def _get_region_extent(scale: PlotScale, bounds: dict[str, list[Any]]) -> tuple[float, float]:
    coordinates = (
        scale.locate_values(bounds[scale.axis.name])
        if bounds.get(scale.axis.name)
        else scale.bounds
    )
    margin = 0 if scale.axis.is_ordered else 0.42
    return float(f"{min(coordinates) - margin:.6g}"), float(f"{max(coordinates) + margin:.6g}")
