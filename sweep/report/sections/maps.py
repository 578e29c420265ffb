"""The section on the surrogate's surfaces, over the axes that the user selects."""

from surrogate.analysis.holdout import AnalysisNotApplicableError
from surrogate.analysis.importance import Importance
from sweep.report.panels import Panel, Section
from sweep.report.plots import maps
from sweep.report.plots.canvas import Canvas
from sweep.reporting.analysis.dropout import get_width_and_dropout_names
from sweep.reporting.analysis.searched import MetricColumn, get_nested
from sweep.reporting.formatting import capitalize_first

PRUNING_CAVEAT = "A pruned trial counts with a final score that is estimated from its curve."
CONSTRAINTS_CAVEAT = "Colors and predictions show the score alone, whatever the constraints."


def rank_axes(
    canvas: Canvas, importances: list[Importance] | AnalysisNotApplicableError | None = None
) -> list[int]:
    """Return the axes' indices by importance, or with width and dropout first if that is noise."""
    run = canvas.searched.run
    names = run.space.names
    by_importance = [item.name for item in importances] if isinstance(importances, list) else []
    ranked = by_importance * bool(get_nested(run.summary, "signal"))
    ranked += get_width_and_dropout_names(run)
    ranked = [name for name in dict.fromkeys([*ranked, *by_importance, *names]) if name in names]
    # A slice along a hyperparameter that is inactive for the winner would be blank.
    ranked.sort(key=lambda name: name not in canvas.searched.anchor)
    return [names.index(name) for name in ranked]


def choose_default_axes(
    canvas: Canvas, importances: list[Importance] | AnalysisNotApplicableError | None = None
) -> tuple[int, int]:
    """Return the indices of the two axes that a surface is first drawn on, as (x, y)."""
    ranked = rank_axes(canvas, importances)
    if len(ranked) < 2:
        return 0, 0
    x, y = sorted(ranked[:2], key=lambda index: (not canvas.scales[index].is_width, index))
    return x, y


def build_surface_section(canvas: Canvas, x: int, y: int) -> Section:
    """Build the section with each metric's surface over axes `x` and `y`."""
    searched, title = canvas.searched, "The surface"
    if not canvas.scales or not searched.has_score:
        reason = "No trial has a score." if canvas.scales else "No hyperparameter varies."
        return Section("surface", title, "", [Panel("surface", title, left_out=reason)])
    panels = [
        panel for m in searched.metric_columns for panel in _build_metric_panels(canvas, m, x, y)
    ]
    introduction = "Each dot is a trial, and yellow is best."
    if isinstance(surface := canvas.surfaces[searched.metric.column], AnalysisNotApplicableError):
        panels.append(Panel("surrogate", "The surrogate", left_out=str(surface)))
    else:
        introduction += " The surrogate, a small network fitted to the dots, fills in the rest."
        if len(canvas.scales) > 2:
            introduction += (
                f" It is sliced through the {searched.anchor_name}. The dots differ on the other"
                " axes too, so they need not lie on the slice."
            )
    if searched.pruned.any():
        introduction += f" {PRUNING_CAVEAT}"
    if searched.constraints:
        introduction += f" {CONSTRAINTS_CAVEAT}"
    if searched.run.space.conditions:
        introduction += " Nothing is drawn where an axis's hyperparameter does not apply."
    if len(canvas.rows) < len(searched.table):
        introduction += f" Figures show {len(canvas.rows):,} of the {len(searched.table):,} trials."
    return Section("surface", title, introduction, panels)


def _build_metric_panels(
    canvas: Canvas, metric_column: MetricColumn, x: int, y: int
) -> list[Panel]:
    is_metric = metric_column is canvas.searched.metric
    key = "metric" if is_metric else metric_column.column.removeprefix("val_")
    name = (
        metric_column.label
        if metric_column.label == metric_column.column
        else capitalize_first(metric_column.label)
    )
    if len(canvas.scales) == 1:
        return [Panel(f"{key}_profile", name, figure=maps.plot_profile(canvas, metric_column))]
    scene = maps.plot_3d_surface(
        canvas, metric_column, x, y, canvas.predict_slice(metric_column, y, x)
    )
    map_figure = maps.plot_contour_map(canvas, metric_column, x, y, rounds=is_metric)
    caption = "Most shades go to the best scores."
    if has_slider := "sliders" in map_figure["layout"]:
        caption += " Red rings and boxes mark where the zoom looked."
    if len(canvas.scales) > 2 or any(
        trace.get("name") == maps.FADE_TRACE_NAME for trace in map_figure["data"]
    ):
        caption += " Where it is pale, no trial is near and the surrogate guesses."
    return [
        Panel(f"{key}_3d", name, figure=scene, hint="Drag to turn it."),
        Panel(
            f"{key}_map",
            f"{name}, from above",
            caption,
            map_figure,
            hint="The slider steps through its rounds." * has_slider,
        ),
    ]
