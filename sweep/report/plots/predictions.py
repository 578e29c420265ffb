"""Figures of the prediction intervals' coverage, and of the columns' contributions."""

from typing import Any

import numpy as np

from sweep.report.plots import style
from sweep.report.plots.style import Figure

COVERAGE_SUBSETS = ("All test rows", "Narrowest third", "Middle third", "Widest third")
_JITTER = 0.25  # of the distance between two columns' rows


def plot_coverage(levels: list[dict[str, Any]]) -> Figure:
    """Plot the observed coverage against the requested one."""
    requested = [entry["level"] for entry in levels]
    subsets = zip(*([entry, *entry["thirds"]] for entry in levels), strict=True)
    traces = [
        style.build_line_trace(name, requested, [each["covered"] for each in subset], color)
        | {"mode": "lines+markers", "opacity": 1 if name == COVERAGE_SUBSETS[0] else 0.5}
        for name, subset, color in zip(COVERAGE_SUBSETS, subsets, style.SERIES, strict=False)
    ]
    ideal = style.build_line_trace("", [0.45, 1], [0.45, 1], style.MUTED, dash="dot", width=1.5)
    return style.build_figure(
        [*traces, ideal | {"showlegend": False}],
        xaxis=style.build_axis("requested coverage", tickformat=".0%"),
        yaxis=style.build_axis("rows inside the interval", tickformat=".0%"),
    )


def plot_contributions(columns: list[dict[str, Any]], output_name: str) -> Figure:
    """Plot a point for each row and column, colored by the rank of the row's value."""
    jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(columns[0]["values"]))
    traces = []
    for index, column in enumerate(columns):
        colors = {"color": column["ranks"], "coloraxis": "coloraxis"} if column["ranks"] else {}
        marker = {"color": style.MUTED, "size": 6, "opacity": 0.75} | colors
        hover = [f"{value:+,g}" for value in column["values"]]
        traces.append(
            style.build_marker_trace("", column["values"], index + jitter, hover, **marker)
        )
    return style.build_figure(
        traces,
        xaxis=style.build_axis(
            f"effect on the {output_name}", zeroline=True, zerolinecolor=style.LIGHT_GRAY
        ),
        yaxis=style.build_category_axis([column["name"] for column in columns]),
        coloraxis={
            "colorscale": [[0, style.BLUE], [1, style.RED]],
            "cmin": 0,
            "cmax": 1,
            "colorbar": {"tickvals": [0, 1], "ticktext": ["low", "high"], "thickness": 10},
        },
        showlegend=False,
        margin=style.MARGIN | {"t": 12},
    )
