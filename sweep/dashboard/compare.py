"""The Compare tab."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

from surrogate.analysis.holdout import AnalysisNotApplicableError, try_analysis
from sweep.report.header import format_progress, get_objective_name
from sweep.report.panels import Panel, ReportTable, Section
from sweep.report.plots import maps, style
from sweep.report.plots.canvas import Canvas
from sweep.report.plots.search import build_best_so_far_trace
from sweep.report.plots.surrogate import build_trough_trace
from sweep.report.sections.maps import choose_default_axes
from sweep.reporting.analysis.dropout import compute_best_dropout
from sweep.reporting.analysis.searched import get_nested
from sweep.reporting.answer import BASELINES
from sweep.reporting.formatting import (
    MISSING,
    capitalize_first,
    format_cell,
    format_config,
    format_value,
    get_metric_label,
)
from sweep.storage.run import Run

LegendStyles = dict[str, tuple[str, str]]  # each run's legend label and color


def build_comparison(canvases: dict[str, Canvas]) -> list[Section]:
    """Return the sections that compare the runs in `canvases`, which is keyed by run name."""
    if not canvases:
        return []
    legend = map(style.escape_text, style.truncate_uniquely(list(canvases)))
    legend_styles = dict(zip(canvases, zip(legend, cycle(style.SERIES)), strict=False))
    scored = {name: canvas for name, canvas in canvases.items() if canvas.searched.has_score}
    figures = [
        *_build_progress_panels(scored, legend_styles),
        *_build_dropout_panels(scored, legend_styles),
    ]
    summary_panels = [_build_results_panel(canvases), *figures, *_build_settings_panels(canvases)]
    sections = [Section("together", "Side by side", "", summary_panels)]
    if map_panels := [
        _build_map_panel(name, canvas) for name, canvas in scored.items() if canvas.scales
    ]:
        introduction = "Each has its own colour scale. Pale parts are far from any trial."
        sections.append(Section("maps", "Surfaces", introduction, map_panels))
    return sections


def _build_results_panel(canvases: dict[str, Canvas]) -> Panel:
    baselines = [kind for kind in BASELINES if kind != "constant"]
    rows = []
    for name, canvas in canvases.items():
        searched, run = canvas.searched, canvas.searched.run
        best, ensemble = searched.best, get_nested(run.summary, "ensemble")
        score = get_nested(ensemble or get_nested(run.summary, "best"), "score")
        if score is None and best is not None:
            score = searched.metric.values[best]
        model = (
            MISSING
            if best is None
            else "An ensemble"
            if ensemble
            else format_config(searched.anchor)
        )
        tests = [("test",), *(("baselines", kind) for kind in baselines)]
        scores = [score, *(get_nested(run.summary, *keys, run.metric.name) for keys in tests)]
        # Every score carries its metric's name, since a column may hold several metrics.
        metric = get_metric_label(run.metric.name, run.task)
        cells = [None if value is None else f"{metric} {format_cell(value)}" for value in scores]
        rows.append([name, get_objective_name(run), format_progress(run), model, *cells])
    header = ["Run", "Tuned on", "Trials", "Best", "Validation", "Test"]
    header += [f"{capitalize_first(BASELINES[kind])}, test" for kind in baselines]
    caption = "An unfinished run shows its best single trial. Scores compare only on the same data."
    return Panel(
        "runs",
        "Results",
        caption,
        table=ReportTable(header, rows, text_column_count=4),
        wide=True,
        min_width=860,
    )


def _build_settings_panels(canvases: dict[str, Canvas]) -> list[Panel]:
    if len(canvases) < 2:
        return []
    flat_settings = [_flatten_settings(canvas.searched.run) for canvas in canvases.values()]
    rows = [
        [key, *values]
        for key in sorted({key for settings in flat_settings for key in settings})
        if key != "out" and len(set(values := [item.get(key) for item in flat_settings])) > 1
    ]
    panel = Panel("settings", "Settings that differ", "None do.", wide=True)
    if not rows:
        return [panel]
    table = ReportTable(["Setting", *canvases], rows, text_column_count=1 + len(canvases))
    return [Panel(panel.key, panel.title, table=table, wide=True)]


def _flatten_settings(run: Run) -> dict[str, str]:
    placeholders = {"trials": "as many as fit"} if run.is_open_ended else {}
    return dict(_iter_leaf_settings(run.settings | placeholders))


def _iter_leaf_settings(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the key and the formatted value of each setting. A space's entry is one setting."""
    for key, value in settings.items():
        if isinstance(value, dict) and prefix != "space.":
            yield from _iter_leaf_settings(value, f"{prefix}{key}.")
        elif isinstance(value, dict):
            yield (
                f"{prefix}{key}",
                ", ".join(f"{k}: {format_value(v, 12)}" for k, v in value.items()),
            )
        elif value not in (None, []):
            yield f"{prefix}{key}", format_value(value, 12)


def _get_score_unit_key(run: Run) -> Any:
    """Return what determines the unit of a run's score besides its metric, or None."""
    if run.task == "custom":
        return get_nested(run.settings, "model", "function")
    if run.task == "regression":
        return tuple(get_nested(run.settings, "dataset", key) for key in ("name", "path", "target"))
    return None


def _build_progress_panels(canvases: dict[str, Canvas], legend_styles: LegendStyles) -> list[Panel]:
    """Return a best-so-far panel for each group of runs with the same metric and unit."""
    lines: dict[tuple[str, Any], list[style.Figure]] = {}
    for name, canvas in canvases.items():
        quantity = canvas.searched.metric.label, _get_score_unit_key(canvas.searched.run)
        lines.setdefault(quantity, []).append(
            build_best_so_far_trace(canvas.searched, *legend_styles[name])
        )
    counts = {"type": "log", "dtick": 1}
    return [
        Panel(
            "progress",
            f"Best {label} so far",
            "The best single score after each trial.",
            style.build_figure(
                traces, xaxis=style.build_axis("trials", **counts), yaxis=style.build_axis(label)
            ),
        )
        for (label, _), traces in lines.items()
    ]


def _build_dropout_panels(canvases: dict[str, Canvas], legend_styles: LegendStyles) -> list[Panel]:
    traces = []
    for name, canvas in canvases.items():
        surface = canvas.surfaces[canvas.searched.metric.column]
        if not isinstance(
            trough := try_analysis(compute_best_dropout, canvas.searched, surface),
            AnalysisNotApplicableError,
        ):
            traces.append(build_trough_trace(canvas, trough, *legend_styles[name]))
    if not traces:
        return []
    widths = style.build_axis("width", type="log", tickvals=[2**k for k in range(16)])
    dropout = style.build_axis("dropout", range=[0, 1])
    figure = style.build_figure(traces, xaxis=widths, yaxis=dropout)
    caption = "The dropout for which each run's surrogate predicts the best score."
    return [Panel("troughs", "The best dropout for each width", caption, figure)]


def _build_map_panel(name: str, canvas: Canvas) -> Panel:
    metric = canvas.searched.metric
    if len(canvas.scales) == 1:
        return Panel(name, name, metric.label, maps.plot_profile(canvas, metric))
    figure = maps.plot_contour_map(canvas, metric, *choose_default_axes(canvas), rounds=False)
    return Panel(name, name, metric.label, figure)
