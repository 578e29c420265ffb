"""The timeline of trials by worker."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sweep.report.plots import style
from sweep.reporting.analysis.timeline import assign_slots, remove_idle_intervals
from sweep.reporting.formatting import format_value
from sweep.reporting.phrases import format_list

# By precedence, for a pack whose trials differ in status.
_STATUS_STYLES = {
    "ok": ("Completed", style.BLUE),
    "pruned": ("Pruned", style.GRAY),
    "diverged": ("Diverged", style.PURPLE),
    "failed": ("Failed", style.RED),
    "running": ("Running", style.ORANGE),
}
_MAX_ROW_LABELS = 20
_MAX_OUTLINED_BARS = 600  # an outline would hide a thinner bar


def plot_timeline(spans: pd.DataFrame, statuses: Mapping[int, str]) -> style.Figure:
    """Plot a bar for each row of `spans`. `statuses` lacks only superseded finalists."""
    workers = spans["worker"].cat.remove_unused_categories()
    starts, ends = spans["start"].to_numpy(), spans["end"].to_numpy()
    times, removed_times = remove_idle_intervals(starts, ends)
    unit, unit_seconds = _choose_time_unit((times + ends - starts).max())
    row_height = min(0.8, 0.25 * len(workers.cat.categories))
    centers, heights = np.zeros((2, len(spans)))
    for row, indices in spans.groupby(workers.cat.codes).indices.items():
        slots = assign_slots(starts[indices], ends[indices])
        heights[indices] = height = row_height / (slots.max() + 1)
        centers[indices] = row - row_height / 2 + (slots + 0.5) * height
    precedence = list(_STATUS_STYLES)
    bar_statuses = spans["trials"].map(
        lambda trials: min((statuses.get(trial, "ok") for trial in trials), key=precedence.index)
    )
    hover = np.array(list(map(_format_hover, spans["trials"], workers, ends - starts)), object)
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "base": times[mask] / unit_seconds,
            "x": (ends - starts)[mask] / unit_seconds,
            "y": centers[mask],
            "width": heights[mask],
            "marker": {"color": color, "line": _get_outline(status, len(spans))},
            "hovertext": hover[mask],
            "hoverinfo": "text",
            "customdata": spans["trials"][mask].str[0].to_numpy(),
            "meta": style.OPENS_TRIAL,
        }
        for status, (name, color) in _STATUS_STYLES.items()
        if (mask := (bar_statuses == status).to_numpy()).any()
    ]
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1}
    line["line"] = {"color": style.MUTED, "dash": "dot", "width": 1}
    yaxis = style.build_category_axis(list(workers.cat.categories))
    for key in ("tickvals", "ticktext"):
        yaxis[key] = yaxis[key][:: 1 + (len(yaxis[key]) - 1) // _MAX_ROW_LABELS]
    return style.build_figure(
        traces,
        barmode="overlay",
        xaxis=style.build_axis(unit),
        yaxis=yaxis,
        shapes=[line | {"x0": x, "x1": x} for x in (removed_times / unit_seconds).tolist()],
    )


def _choose_time_unit(seconds: float) -> tuple[str, int]:
    return (
        ("seconds", 1) if seconds < 300 else ("minutes", 60) if seconds < 18e3 else ("hours", 3600)
    )


def _get_outline(status: str, bar_count: int) -> dict[str, object]:
    if status == "failed":  # most failures are too quick to be visible otherwise
        return {"color": style.RED, "width": 1.5}
    return {"color": "white", "width": 0.6 * (bar_count <= _MAX_OUTLINED_BARS)}


def _format_hover(trials: list[int], worker: str, seconds: float) -> str:
    numbers = format_list(list(map(str, trials)), 5)
    return f"<b>Trial{'s' * (len(trials) > 1)} {numbers}</b><br>{worker}, {format_value(seconds)} s"
