"""The style that all figures share."""

import html
from collections.abc import Sequence
from typing import Any

Figure = dict[str, Any]

TEXT_COLOR, MUTED, GRID, LIGHT_GRAY = "#1c2433", "#5b6576", "#e7eaf0", "#c3c9d4"
BLUE, RED, TEAL, ORANGE, PURPLE = "#2f5fd0", "#e0304f", "#12917c", "#e58a1f", "#9b4fc9"
LIGHT_BLUE = "#b7c8f0"
GRAY = "#7d8798"  # legible on both themes, which WebGL needs because CSS cannot recolor it
SERIES = (BLUE, ORANGE, TEAL, PURPLE, RED, "#3aa6d8", "#8a6d3b", MUTED)
# Viridis, reversed so that the best scores are brightest.
_VIRIDIS_COLORS = (
    "#fde725",
    "#a0da39",
    "#4ac16d",
    "#1fa187",
    "#277f8e",
    "#365c8d",
    "#46327e",
    "#440154",
)
BEST_TO_WORST = [[k / (len(_VIRIDIS_COLORS) - 1), shade] for k, shade in enumerate(_VIRIDIS_COLORS)]
FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif'
CONFIG = {
    "responsive": True,
    "displaylogo": False,
    "scrollZoom": False,  # the wheel scrolls the page
    "modeBarButtons": [["toImage", "resetViews"]],
}
# Fits typical labels. Plotly redraws the whole figure if it has to widen a margin.
MARGIN = {"l": 62, "r": 20, "t": 44, "b": 54}
MAX_LABEL_LENGTH = 28
ALL_STEPS_LABEL = "all"  # the slider step that shows every round
OPENS_TRIAL = "opens trial"  # the `meta` of a trace whose `customdata` is trial numbers


def escape_text(value: object) -> str:
    """Escape user text for Plotly's HTML tags and for MathJax."""
    return html.escape(str(value), quote=False).replace("$", "&#36;")


def format_label(value: object) -> str:
    """Escape `value`, truncated to the length of an axis title or a legend entry."""
    return escape_text(truncate_middle(str(value)))


def escape_3d_text(value: object) -> str:
    """Escape user text for a 3-D scene, which parses tags but does not decode entities."""
    return str(value).replace("<", "‹").replace(">", "›")


def truncate_middle(text: str, length: int = MAX_LABEL_LENGTH) -> str:
    """Truncate in the middle, since similar names often differ only at one end."""
    return text if len(text) <= length else f"{text[: (length - 1) // 2]}…{text[-(length // 2) :]}"


def truncate_uniquely(names: Sequence[str], length: int = MAX_LABEL_LENGTH) -> list[str]:
    """Truncate each name to `length`, or to the shortest length that keeps them distinct."""
    while len(set(truncated := [truncate_middle(name, length) for name in names])) < len(
        set(names)
    ):
        length += 1
    return truncated


def build_category_axis(names: Sequence[str]) -> dict[str, Any]:
    """Return the y axis of a bar chart, with the first name at the top."""
    labels = [escape_text(name) for name in truncate_uniquely(names)]
    rows = list(range(len(names)))
    return build_axis(
        "", tickvals=rows, ticktext=labels, range=[len(rows) - 0.5, -0.5], showgrid=False
    )


def build_axis(title: str, **settings: Any) -> dict[str, Any]:
    """Return a Plotly axis layout, with `settings` overriding the defaults."""
    return {
        "title": {"text": format_label(title), "standoff": 8},
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        "ticks": "outside",
        "ticklen": 4,
        "tickcolor": LIGHT_GRAY,
    } | settings


def build_figure(traces: list[dict[str, Any]], **layout: Any) -> Figure:
    """Return a Plotly figure, with `layout` overriding the defaults."""
    shared = {
        "template": {"layout": {}},
        "font": {"family": FONT, "size": 12, "color": MUTED},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": MARGIN,
        "hovermode": "closest",
        "hoverlabel": {
            "bgcolor": "white",
            "bordercolor": LIGHT_GRAY,
            "font": {"color": TEXT_COLOR},
        },
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
    }
    return {"data": traces, "layout": shared | layout}


def build_marker_trace(
    name: str, x: Any, y: Any, hover: Any = None, **marker: Any
) -> dict[str, Any]:
    """Return a marker trace, with a hover text for each point if `hover` is given."""
    # SVG, because a browser has few WebGL contexts.
    trace = {"type": "scatter", "mode": "markers", "name": name, "x": x, "y": y, "marker": marker}
    return trace | (
        {"hoverinfo": "skip"} if hover is None else {"hoverinfo": "text", "text": hover}
    )


def build_line_trace(name: str, x: Any, y: Any, color: str, **style: Any) -> dict[str, Any]:
    """Return a line trace. `style` holds Plotly's line settings."""
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": x,
        "y": y,
        "line": {"color": color, "width": 2} | style,
        "hovertemplate": "%{x:,.4~r}, %{y:.4~g}<extra>%{fullData.name}</extra>",
    }


def build_slider(prefix: str, steps: dict[str, list[Any]], active: int = 0) -> dict[str, Any]:
    """Return a slider. `steps` maps each label to the arguments of a Plotly `restyle`."""
    return {
        "active": active,
        "pad": {"t": 48, "b": 0},
        "currentvalue": {"prefix": prefix, "font": {"color": TEXT_COLOR, "size": 12}, "offset": 9},
        "font": {"color": "rgba(0,0,0,0)", "size": 1},  # hides the tick labels
        "bgcolor": GRID,
        "bordercolor": LIGHT_GRAY,
        "tickcolor": LIGHT_GRAY,
        "ticklen": 4,
        "steps": [{"label": name, "method": "restyle", "args": a} for name, a in steps.items()],
    }
