"""The exported model on the test rows. Each figure draws one entry of the summary's diagnostics."""

from typing import Any

import numpy as np

from sweep.report.plots import style
from sweep.report.plots.style import Figure

MAX_BARS = 15
_FRACTION_AXIS = {"range": [-0.02, 1.02]}


def plot_confusion_matrix(classes: list[str], counts: np.ndarray) -> Figure:
    """Plot the counts, colored by the fraction of each true class so that rare classes show."""
    totals = counts.sum(axis=1, keepdims=True)
    indices = list(range(len(classes)))
    labels = [style.escape_text(name) for name in style.truncate_uniquely(classes, 14)]
    trace = {
        "type": "heatmap",
        "x": indices,
        "y": indices,
        "z": counts / np.where(totals > 0, totals, 1),
        "zmin": 0,
        "zmax": 1,
        "text": np.array([[f"{count:,.0f}" for count in row] for row in counts], object),
        "texttemplate": "%{text}" if len(classes) <= 12 else "",
        "textfont": {"size": 14 if len(classes) <= 6 else 10},
        "colorscale": [[0, "#f3f6fc"], [1, "#12338a"]],
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "true %{y}, predicted %{x}<br>%{text} rows, %{z:.0%} of the true class"
        "<extra></extra>",
    }
    ticks = {"tickvals": indices, "ticktext": labels, "showgrid": False}
    return style.build_figure(
        [trace],
        xaxis=style.build_axis("predicted class", **ticks),
        yaxis=style.build_axis("true class", autorange="reversed", **ticks),
        margin=style.MARGIN | {"t": 12},
    )


def plot_precision_recall(curves: list[dict[str, Any]], test: dict[str, Any]) -> Figure:
    """Plot each class's curve and, for two classes, the point at the model's threshold."""
    threshold_point = test.get("recall"), test.get("precision")
    has_threshold_point = len(curves) == 1 and None not in threshold_point
    names, traces = style.truncate_uniquely([curve["class"] for curve in curves]), []
    for name, curve, color in zip(names, curves, style.SERIES, strict=False):
        points = list(zip(curve["recall"], curve["precision"], strict=True))
        if has_threshold_point:  # the stored curve is a sample, which may miss this point
            points.append((round(test["recall"], 5), test["precision"]))
            points.sort(key=lambda point: point[0])
        recall, precision = map(list, zip(*points, strict=True))
        traces.append(style.build_line_trace(style.escape_text(name), recall, precision, color))
    if len(curves) == 1:
        traces.append(_build_reference_line("Guessing", [0, 1], [curves[0]["share"]] * 2))
    if has_threshold_point:
        point = [test["recall"]], [test["precision"]]
        hover = [f"recall {test['recall']:.3f}<br>precision {test['precision']:.3f}"]
        traces.append(
            style.build_marker_trace("At its threshold", *point, hover, color=style.RED, size=10)
        )
    return style.build_figure(
        traces,
        xaxis=style.build_axis("recall", **_FRACTION_AXIS),
        yaxis=style.build_axis("precision", **_FRACTION_AXIS),
    )


def plot_calibration(bins: dict[str, Any]) -> Figure:
    """Plot the observed frequency against the predicted probability."""
    curve = style.build_line_trace("The model", bins["predicted"], bins["observed"], style.BLUE) | {
        "mode": "lines+markers",
        "customdata": bins["rows"],
        "hovertemplate": "predicted %{x:.3f}<br>observed %{y:.3f}<br>%{customdata:,.0f} rows"
        "<extra></extra>",
    }
    return style.build_figure(
        [curve, _build_reference_line("Perfect calibration", [0, 1], [0, 1])],
        xaxis=style.build_axis("predicted probability", **_FRACTION_AXIS),
        yaxis=style.build_axis("observed share", **_FRACTION_AXIS),
    )


def plot_predictions(true: list[float], predicted: list[float]) -> Figure:
    """Plot a regression's predictions against the true values."""
    bounds = [min(*true, *predicted), max(*true, *predicted)]
    rows = style.build_marker_trace(
        "Test row", true, predicted, color=style.BLUE, opacity=0.5, size=6
    )
    del rows["hoverinfo"]
    rows["hovertemplate"] = "true %{x:,.6~g}<br>predicted %{y:,.6~g}<extra></extra>"
    return style.build_figure(
        [rows, _build_reference_line("A perfect prediction", bounds, bounds)],
        xaxis=style.build_axis("true value"),
        yaxis=style.build_axis("predicted value"),
    )


def plot_column_importance(columns: list[dict[str, Any]], loss: str) -> Figure:
    """Plot permutation importances. A bar is light unless its interval is above 0."""
    columns = columns[:MAX_BARS]
    increases = np.array([column["increase"] for column in columns])
    low, high = np.array([column["interval"] or [np.nan] * 2 for column in columns]).T
    rows = list(range(len(columns)))
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": increases,
        "y": rows,
        "width": min(0.7, 0.18 * len(columns)),
        "marker": {"color": [style.BLUE if end > 0 else style.LIGHT_BLUE for end in low]},
        "error_x": {
            "array": high - increases,
            "arrayminus": increases - low,
            "thickness": 1,
            "width": 2,
        },
        "hovertemplate": "%{y}: %{x:,.3~g}<extra></extra>",
    }
    return style.build_figure(
        [bars],
        xaxis=style.build_axis(
            f"rise in test {loss}", zeroline=True, zerolinecolor=style.LIGHT_GRAY
        ),
        yaxis=style.build_category_axis([column["name"] for column in columns]),
        showlegend=False,
        margin=style.MARGIN | {"t": 12},
    )


def _build_reference_line(name: str, x: list[float], y: list[float]) -> dict[str, Any]:
    return style.build_line_trace(name, x, y, style.MUTED, dash="dot", width=1.5)
