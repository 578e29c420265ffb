"""The section on the search: progress, learning curves, finalists, timeline and failures."""

from dataclasses import replace

import numpy as np

from surrogate.space.axis import is_same_value
from sweep.report.panels import Panel, ReportTable, Section
from sweep.report.plots import search
from sweep.report.plots.canvas import MAX_POINTS, Canvas
from sweep.report.plots.curves import plot_curve_groups
from sweep.report.plots.style import truncate_middle
from sweep.report.plots.timeline import plot_timeline
from sweep.reporting.analysis.curves import MAX_CURVES_PER_GROUP, sample_curves
from sweep.reporting.analysis.failures import group_failures
from sweep.reporting.analysis.searched import SearchedTrials, get_nested
from sweep.reporting.analysis.timeline import MAX_IDLE_SECONDS, build_spans_table
from sweep.reporting.formatting import get_metric_label
from sweep.reporting.phrases import format_count, format_list
from sweep.storage.run import Run

NO_SCORE = "No trial has a score."
_MAX_FAILURE_REASONS = 10


def build_search_section(canvas: Canvas) -> Section:
    """Build the section."""
    introduction, panels = "", [build_progress_panel(canvas), _build_size_front_panel(canvas)]
    if curves_panel := build_curves_panel(canvas.searched):
        panels.insert(1, curves_panel)
    run = canvas.searched.run
    if get_nested(run.summary, "finalists"):
        introduction = (
            "The best single score is partly luck, so finalists are retrained on fresh seeds and"
            " judged by their mean."
        )
    if not get_nested(run.summary, "ensemble"):
        panels.append(_build_finalists_panel(canvas))
    panels += build_execution_panels(run)
    return Section("search", "The search", introduction, panels)


def build_execution_panels(run: Run) -> list[Panel]:
    """Return the timeline if the run recorded times, and the failures if it has any."""
    panels = [_build_timeline_panel(run)] if run.spans or run.running else []
    if (run.trials["status"] == "failed").any():
        panels.append(_build_failures_panel(run))
    return panels


def build_progress_panel(canvas: Canvas) -> Panel:
    """Build the panel of the best score so far."""
    panel = Panel("best_so_far", "Best so far")
    if not canvas.searched.has_score:
        return replace(panel, left_out=NO_SCORE)
    caption, hint = "Trials in the order proposed.", "Double-click to show any poorer ones."
    if canvas.searched.pruned.any():
        caption += " Pruned trials have no final score, and are not drawn."
    return replace(panel, caption=caption, hint=hint, figure=search.plot_best_so_far(canvas))


def build_curves_panel(searched: SearchedTrials) -> Panel | None:
    """Return the learning curves of a function's trials, or None if it reported none."""
    if not (groups := sample_curves(searched)):
        return None
    caption = "Each line is one trial's reports, with a marker at the last."
    samples = [
        f"{len(group.curves):,} of the {group.trial_count:,} {group.name} trials"
        for group in groups
        if group.trial_count > MAX_CURVES_PER_GROUP
    ]
    if samples:
        caption += f" This is a sample: {' and '.join(samples)}."
    figure = plot_curve_groups(groups, searched.metric.label)
    hint = "Click a line to open its trial, or the legend to hide a group."
    return Panel("curves", "Learning curves", caption, figure, hint=hint)


def _build_timeline_panel(run: Run) -> Panel:
    all_spans = build_spans_table(run)
    # A sample would show busy workers as idle.
    spans = all_spans.tail(MAX_POINTS)
    statuses = dict(zip(run.trials["trial"], run.trials["status"], strict=True))
    figure = plot_timeline(spans, statuses | dict.fromkeys(run.running, "running"))
    if run.task == "custom":
        caption, hint = "Each bar is a trial's last attempt.", "Click one to open it."
    else:
        caption = "Each bar is a pack of networks, and a worker may train several at once."
        hint = "Click one to open its first trial."
    if len(spans) < len(all_spans):
        caption += f" These are the latest {len(spans):,} of {len(all_spans):,}."
    if missing_count := (~run.trials["trial"].isin(all_spans["trials"].explode())).sum():
        caption += f" No times are recorded for {format_count(missing_count, 'trial')}."
    if figure["layout"]["shapes"]:
        caption += f" A dotted line replaces a pause of over {MAX_IDLE_SECONDS} s."
    numbers = all_spans.explode("trials").rename(columns={"trials": "trial"})
    table = ReportTable(list(numbers.columns), numbers.to_numpy().tolist())
    return Panel("timeline", "Trials by worker", caption, figure, None, table, hint, wide=True)


def _build_failures_panel(run: Run) -> Panel:
    rows = [
        [truncate_middle(reason, 300), format_list(list(map(str, trials)), 8), len(trials)]
        for reason, trials in group_failures(run)
    ]
    caption = "Grouped by the exception's line, whatever its numbers."
    if len(rows) > _MAX_FAILURE_REASONS:
        caption += f" These are the {_MAX_FAILURE_REASONS} commonest of {len(rows):,} reasons."
    header = ["Reason", "Trials", "Count"]
    table = ReportTable(header, rows[:_MAX_FAILURE_REASONS], text_column_count=2)
    return Panel(
        "failures",
        "Failed trials",
        caption,
        table=table,
        numbers=ReportTable(header, rows),
        wide=True,
    )


def _build_size_front_panel(canvas: Canvas) -> Panel:
    searched, panel = canvas.searched, Panel("front", "What size buys")
    feasible = "feasible " * bool(searched.constraints)
    sizes = searched.table["parameters"].to_numpy(float, na_value=np.nan)
    if not searched.has_score:
        return replace(panel, left_out=NO_SCORE)
    if len(np.unique(sizes[searched.candidates & np.isfinite(sizes)])) < 2:
        return replace(panel, left_out=f"It needs {feasible}models of at least two known sizes.")
    caption = f"Each trial on the front scored better than every smaller {feasible}model."
    return replace(panel, caption=caption, figure=search.plot_size_front(canvas, sizes))


def _build_finalists_panel(canvas: Canvas) -> Panel:
    run, panel = canvas.searched.run, Panel("finalists", "The finalists", wide=True)
    if not (finalists := get_nested(run.summary, "finalists")):
        reason = "The run retrained none." if run.summary else "The run has not finished."
        return replace(panel, left_out=reason)
    rows, trials = [], {}
    ranked = sorted(finalists, key=lambda f: (f["out"], run.metric.sign * (f["score"] or 0)))
    for number, finalist in enumerate(ranked, 1):
        config = run.space.drop_inactive_values(finalist["config"])
        name = f"#{number}" + (" winner" if is_same_value(config, canvas.searched.winner) else "")
        score = "out" if finalist["out"] else finalist["score"]
        trial_numbers = ", ".join(map(str, finalist["trials"]))
        rows.append(
            [name, config, trial_numbers, finalist["parameters"], score, finalist["score_sd"]]
        )
        if len(run.curves) and run.curves["trial"].isin(finalist["trials"]).any():
            trials[name] = finalist["trials"]
    label = canvas.searched.metric.label
    caption = f"The table gives the mean {label} over fresh seeds, and its standard deviation."
    if trials:
        caption = f"Mean learning curves: solid on validation rows, dotted in training. {caption}"
    if len({len(finalist["trials"]) for finalist in finalists if not finalist["out"]}) > 1:
        caption += " Time ran out, so only the finalists with the most seeds could win."
    if any(finalist["out"] for finalist in finalists):
        caption += " A finalist is out if any seed gave no score"
        caption += " or was infeasible." if canvas.searched.constraints else "."
    return replace(
        panel,
        caption=caption,
        figure=search.plot_finalist_curves(run.curves, trials, get_metric_label("loss", run.task))
        if trials
        else None,
        table=ReportTable(
            ["Finalist", "Configuration", "Trials", "Parameters", "Mean", "SD"],
            rows,
            text_column_count=3,
        ),
    )
